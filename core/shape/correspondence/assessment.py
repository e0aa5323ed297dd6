"""One subject's result, and whether it can be trusted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from anamode.core.checks import require_count
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh
from anamode.core.mesh.cleaning import Surface
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.correspondence.pose import motions
from anamode.core.shape.correspondence.posterior import MEDIUM, Posterior, Problem, fit
from anamode.core.shape.correspondence.prior import Prior
from anamode.core.shape.correspondence.projection import SurfaceDistance, is_thin_walled
from anamode.core.shape.correspondence.registration import (
    CLEAR_MARGIN,
    SURE_MARGIN,
    TIE_MARGIN,
    Registration,
)
from anamode.core.workers import process_stream

# Fits of real bones have energies up to 0.8, and those of another bone 1.9 or more. A study of many
# species is allowed 2.5 times its own median.
FOREIGN_ENERGY = 1.6
# A fit with less overlap than this is that of a part, which needs the next margin. Parts of other
# bones have up to 1.33.
PARTIAL_OVERLAP, PART_MARGIN = 0.8, 1.35
# Under this share in common, the pose rests on too little; under the next, the user is told.
MIN_COVERED, WELL_COVERED = 0.25, 0.5
# Part of a bone can slide along the whole unless this share of every motion leaves its surface.
MIN_CONSTRAINT = 0.03
# A template has no side if it lies this near its mirror image, in RMS distance over its size.
# Skulls have under 0.006, and paired bones 0.02 or more.
SYMMETRY = 0.009
# The mean distance, in subject sizes, of a fit that missed part of its subject (1.3 mm on a
# femur), beyond what the spacing of the template's vertices explains.
MAX_MEAN_DISTANCE = 0.005
# Shares of the triangles. Crevices narrower than a triangle flip up to one in five hundred, and
# the horns of a large ventricle one in a hundred.
NOTABLE_FLIPS, MAX_FLIPS = 0.004, 0.02
# Separate pieces with more than this share of the area may be anatomy.
NOTABLE_PIECES = 0.02

UNLIKE = "its shape is unlike the template's in every pose, so it may be another anatomy"
TOO_PLAIN = (
    "it is too plain a part of the template to show where it belongs, or is another anatomy; "
    "`anamode reconstruct` can often place such a part"
)

# Statements about a fit, each with whether it holds.
Findings = Mapping[str, bool | np.bool]
# Wraps the results of a pass as they arrive: (results, how many, the name of the pass).
Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]
Kind = TypeVar("Kind", bound="Fit")


def no_progress(results: Iterable[Any], *_: object) -> Iterable[Any]:
    return results


@dataclass(frozen=True)
class Options:
    """The choices that the three commands share; `correspond` explains them."""

    mirror: bool = False
    force: bool = False
    seed: int = 0
    posed: bool = False
    foreign_energy: float = FOREIGN_ENERGY

    def __post_init__(self) -> None:
        require_count("seed", self.seed, 0)


@dataclass(frozen=True)
class Fit:
    """A template as it lies on one subject, and how far it can be trusted.

    Attributes:
        mesh: The template's faces over the subject; None if it failed.
        failure: Why it failed, or "".
        warnings: What to check in a fit that did not fail.
        mirrored: Whether the subject is from the other side; None if it was never posed.
        pose_margin: How many times worse the next best pose fits.
        side_margin: The same for the other side; under one if that is better but not allowed, and
            NaN if the template is symmetric.
        energy: The misfit and bending that the template needs to reach the subject.
        distance: How the mesh lies on the subject.
        is_template: Whether this subject was chosen as the template.
    """

    mesh: Mesh | None = None
    failure: str = ""
    warnings: tuple[str, ...] = ()
    mirrored: bool | None = None
    pose_margin: float = float("nan")
    side_margin: float = float("nan")
    distance: SurfaceDistance | None = None
    is_template: bool = False
    energy: float = float("nan")

    @property
    def status(self) -> str:
        """One of "ok", "check" and "failed"."""
        return "failed" if self.failure else "check" if self.warnings else "ok"

    @property
    def note(self) -> str:
        """Why it failed, or what to check."""
        return self.failure or "; ".join(self.warnings)

    def quality(self) -> dict[str, object]:
        """Its row of the command's table. `pandas.DataFrame` takes a list of these."""
        side = {None: None, False: "same", True: "mirrored"}[self.mirrored]
        return {"status": self.status, "side": side, **self._measures(), "note": self.note}

    def _measures(self) -> dict[str, object]:
        unmeasured = dict.fromkeys(each.name for each in fields(SurfaceDistance))
        return {**(asdict(self.distance) if self.distance else unmeasured), **self._margins()}

    def _margins(self) -> dict[str, object]:
        return {name: round(getattr(self, name), 2) for name in ("pose_margin", "side_margin")}


def judged(result: Kind, faults: Findings, doubts: Findings, force: bool, where: str = "") -> Kind:
    """A fit that fails for the first of the `faults` that holds, and warns of the `doubts`.

    The faults rest on our judgement of the anatomy, so `force` makes them warnings too.
    """
    found, warnings = (
        [where + t for t, holds in each.items() if holds] for each in (faults, doubts)
    )
    if found and not force and not result.failure:
        return replace(result, failure=f"{found[0]}. To overrule this, use `force=True`.")
    return replace(result, warnings=(*result.warnings, *found[:1], *warnings))


def each_subject(
    step: Callable[[int], Kind],
    count: int,
    kind: type[Kind],
    progress: Progress,
    finished: Callable[[int, Kind], object],
) -> list[Kind]:
    """Fit each subject on its own. An error fails only its subject."""

    def attempt(index: int) -> Kind:
        try:
            return step(index)
        except AnamodeError as error:
            return kind(failure=str(error))

    results = []
    for index, result in enumerate(
        progress(process_stream(attempt, range(count)), count, "fitting")
    ):
        results.append(result)
        finished(index, result)
    return results


def assess_side(margin: float, mirror: bool) -> tuple[Findings, Findings]:
    """The faults and doubts of a `side_margin`."""
    other = "it is from the other side of the body than the template, so it needs `mirror=True`"
    tie = "its side is uncertain, since its mirror image fits about as well"
    better = "its mirror image fits better, so it may need `mirror=True`"
    is_better = margin < 1 / TIE_MARGIN and not mirror
    doubts = {better if is_better else tie: 1 / CLEAR_MARGIN <= margin < TIE_MARGIN}
    return {other: margin < 1 / CLEAR_MARGIN}, doubts


def assess_pose(problem: Problem, found: Registration, limit: float) -> tuple[Findings, Findings]:
    """The faults and doubts of a template's registration. `limit` is a foreign shape's energy."""
    best, margin = found.posterior, found.pose_margin
    anatomy = problem.subject.keeping(best.is_anatomy)
    can_slide = not len(problem.goals) and constraint(anatomy) < MIN_CONSTRAINT
    # An unusual bone still has one best pose; a different bone fits as badly in several.
    allowed = limit * (1 if best.is_broken else np.clip(margin, 1, SURE_MARGIN) ** 2)
    is_part = best.overlap < PARTIAL_OVERLAP
    is_unplaced = is_part and (can_slide or margin < PART_MARGIN)
    # Any closed shape has a bit that is like a bit of the template, if the rest may be a break.
    is_mostly_break = anatomy.size**2 < WELL_COVERED * problem.subject.size**2
    is_chance = is_mostly_break or (is_unplaced and best.is_broken and not can_slide)
    return {UNLIKE: best.energy > allowed or is_chance, TOO_PLAIN: is_unplaced}, {
        "its shape is unusually far from the template's": best.energy > 2 * FOREIGN_ENERGY,
        "its pose is uncertain, since another fits about as well": margin < TIE_MARGIN,
        "it is a part, and another place fits nearly as well": (is_part and margin < CLEAR_MARGIN),
    }


def assess_distance(
    distance: SurfaceDistance, subject: Surface, template: Surface, size: float
) -> tuple[Findings, Findings]:
    """The faults and doubts of how a piece of the template lies on a subject of this `size`."""
    covered, flipped = distance.template_covered, distance.flipped_triangles
    shared, flips = min(covered, distance.subject_covered), flipped / len(template.faces)
    # Thin plates and their holes differ from subject to subject, so some triangles must turn over.
    if flips > NOTABLE_FLIPS and is_thin_walled(subject):
        flips = 0
    # A chord's sag grows with the square of its length, so with 1 / V.
    allowed = (MAX_MEAN_DISTANCE + 2 / len(template.points)) * size
    faults = {
        f"it and the template have only {shared:.0%} of a surface in common, so it is a small part "
        "or another anatomy": shared < MIN_COVERED,
        f"the fit is on average {distance.mean_distance:.3g} from its surface, so it may have "
        "other parts than the template": distance.mean_distance > allowed,
        f"the template folds over it, in {flipped:,} triangles, so it may be another anatomy": (
            flips > MAX_FLIPS
        ),
    }
    return faults, {
        f"it has only {covered:.0%} of the template's surface": covered < WELL_COVERED,
        f"the template reaches only {distance.subject_covered:.0%} of its surface": (
            distance.subject_covered < WELL_COVERED
        ),
        f"its fit has {flipped:,} flipped triangles": NOTABLE_FLIPS < flips <= MAX_FLIPS,
    }


def assess_pieces(missing: float, dropped: float) -> tuple[Findings, Findings]:
    """The same for the shares of the template's area, and the subject's, that have no partner."""
    fault = f"its pieces answer to only {1 - missing:.0%} of the template's surface"
    return {fault: 1 - missing < MIN_COVERED}, {
        f"it lacks separate pieces with {missing:.0%} of the template's area": (
            missing > NOTABLE_PIECES
        ),
        f"separate pieces with {dropped:.0%} of its area are left out": dropped > NOTABLE_PIECES,
    }


def constraint(samples: SurfaceSamples) -> float:
    """The least share of any rigid motion's square that is along the normals: 0 on a cylinder."""
    rigid = motions((samples.points - samples.points.mean(axis=0)) / samples.size)[:6]
    outward, flat = np.vecdot(rigid, samples.normals), rigid.reshape(6, -1)
    return float(np.linalg.eigvals(np.linalg.solve(flat @ flat.T, outward @ outward.T)).real.min())


def side_margin_of(found: Registration, prior: Prior, mirror: bool) -> float:
    """A fit's `side_margin`; NaN if it ties because the template is its own mirror image."""
    if mirror or found.side_margin >= TIE_MARGIN:
        return found.side_margin
    pose = next(pose for _, pose in prior.search(prior.samples, 1) if pose.reflects)
    start = Posterior(pose, prior.rest, is_intact=True)
    gap = fit(Problem(prior, prior.samples, 1), start, replace(MEDIUM, bases=1)).gap
    return np.nan if gap < SYMMETRY else found.side_margin
