"""Carry the landmarks of one template, or of several, onto raw meshes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.checks import require_count, require_instance
from anamode.core.errors import AnamodeError, about
from anamode.core.mesh import Mesh, lengths
from anamode.core.mesh.cleaning import Surface, clean_surface
from anamode.core.mesh.closest import Locator
from anamode.core.shape.correspondence.assessment import TOO_PLAIN, is_too_plain
from anamode.core.shape.correspondence.cohort import posed_fit, warp_cohort
from anamode.core.shape.correspondence.fit import Fit, Progress, attempt, each_subject, no_progress
from anamode.core.shape.correspondence.landmark_sets import (
    assess_template,
    in_order_of,
    require_alike,
)
from anamode.core.shape.correspondence.patch_matching import CELL, Relief, refine
from anamode.core.shape.correspondence.pieces import joined_fit, pair_pieces
from anamode.core.shape.correspondence.subject import Subject
from anamode.core.shape.correspondence.template import Part, prepare_template
from anamode.core.shape.correspondence.warp import Warp
from anamode.core.shape.landmarks import Landmarks

# A landmark is missing if it lies this far beyond the subject's cut or hole, in template sizes.
BEYOND_RIM = 0.01
MEDIAN_ROUNDS = 30


@dataclass(frozen=True)
class Transfer(Fit):
    """A fit that has `landmarks` in place of a mesh.

    `disagreement` is the RMS distance of the templates' own answers from their median.
    """

    landmarks: Landmarks | None = None
    disagreement: float = float("nan")

    def measures(self) -> dict[str, object]:
        missing = self.landmarks and int(np.count_nonzero(~self.landmarks.observed))
        return {"missing": missing, "disagreement": self.disagreement, **self.margins()}


def transfer_landmarks(
    meshes: Iterable[Mesh],
    templates: Sequence[tuple[Mesh, Landmarks]],
    *,
    mirror: bool = False,
    seed: int = 0,
    progress: Progress = no_progress,
    finished: Callable[[int, Transfer], object] = lambda *_: None,
) -> list[Transfer]:
    """Place the landmarks of `templates` on each raw mesh, which may be in any pose and units.

    Several templates give the median. Each point lies on its mesh, or is missing if the mesh lacks
    that part. A subject that can't be fitted raises no error: its result has a `failure`. The other
    arguments are those of `correspond`.
    """
    require_count("seed", seed, 0)
    if not templates:
        raise AnamodeError("`templates` needs a mesh with its landmarks.")
    reference, sources = templates[0][1], list[_Source]()
    for number, (mesh, landmarks) in enumerate(templates, 1):
        require_instance("a template", mesh, Mesh, "read_mesh")
        require_instance("its landmarks", landmarks, Landmarks, "read_landmarks")
        with about(landmarks.name or f"template {number}"):
            sources.append(_Source(mesh, landmarks, reference, mirror, seed))
            first, last = sources[0].template, sources[-1].template
            require_alike(last.landmarks, first.landmarks, reference.labels, first.size)

    def transfer(mesh: Mesh) -> Transfer:
        surface = clean_surface(mesh.placed_in(""))
        answers = [attempt(source.carry, surface) for source in sources]
        result = _median(answers, surface)
        assert result.landmarks
        named = replace(result.landmarks, labels=reference.labels)
        return replace(result, landmarks=named.placed_in(mesh.space))

    return each_subject(transfer, meshes, Transfer, progress, finished)


class _Source:
    """One template, and its relief."""

    def __init__(
        self, mesh: Mesh, landmarks: Landmarks, reference: Landmarks, mirror: bool, seed: int
    ) -> None:
        points = in_order_of(reference, landmarks)
        self.template = prepare_template(mesh.placed_in(""), None, seed, points)
        self._warnings = assess_template(points, reference.labels, self.template.surface)
        self._mirror, self._seed = mirror, seed
        self._reliefs = [Relief(part.surface) for part in self.template.parts]

    def carry(self, surface: Surface) -> Transfer:
        template = self.template
        points = np.full_like(template.landmarks, np.nan)
        paired = pair_pieces(template, surface, points.copy(), self._mirror, self._seed)
        fits = {}
        for number, (part, piece) in enumerate(zip(template.parts, paired.pieces, strict=True)):
            if piece:
                mirror = self._mirror and len(template.parts) == 1
                ((orientation, assessment),) = warp_cohort(
                    part.spline, [piece], mirror, slide=False
                )
                if is_too_plain(piece, orientation.warp.overlap):
                    raise AnamodeError(TOO_PLAIN)
                fits[number] = posed_fit(orientation, assessment)
                own = np.isfinite(part.spline.landmarks[:, 0])
                points[own] = _place(part, self._reliefs[number], piece, orientation.warp, own)
        fit = joined_fit(template, paired, fits)
        fit = replace(fit, warnings=self._warnings + fit.warnings)
        return Transfer(**vars(fit), landmarks=Landmarks(paired.pose.inverse()(points)))


def _place(part: Part, relief: Relief, subject: Subject, warp: Warp, own: Bools) -> Floats:
    """(k, 3): the part's `own` landmarks on its subject; NaN where it has no surface for one."""
    landmarks, surface = part.spline.landmarks[own], warp.pose.surface(subject.surface)
    if not len(landmarks):
        return landmarks
    guesses, *nudged = (
        part.spline.warp_points(landmarks + step, warp.coefficients)
        for step in (0, *(CELL * np.eye(3)))
    )
    jacobians = np.stack(nudged, axis=1) - guesses[:, None]
    locator, target = Locator(surface), Relief(surface)
    hits = locator.locate(guesses)
    is_missing = hits.beyond_rim & (lengths(hits.points - guesses) > BEYOND_RIM)
    refined = [
        refine(relief, landmark, jacobian / CELL, target, guess)
        for landmark, jacobian, guess in zip(landmarks, jacobians, guesses, strict=True)
    ]
    points = warp.pose.inverse()(locator.locate(np.array(refined)).points)
    return np.where(is_missing[:, None], np.nan, points)


def _median(answers: Sequence[Fit], surface: Surface) -> Transfer:
    """The geometric median, on the surface, of the answers that did not fail."""
    good = [each for each in answers if isinstance(each, Transfer) and not each.failure]
    if not good:
        raise AnamodeError(answers[0].failure)
    votes = np.array([each.landmarks.points for each in good if each.landmarks])
    is_given = np.isfinite(votes).all(axis=2)
    found = is_given.any(axis=0)
    votes, is_given = np.nan_to_num(votes[:, found]), is_given[:, found]
    weights = is_given.astype(float)
    # Weiszfeld's iteration. Unlike the median of each coordinate, it turns with the subject.
    softening = CELL * np.sqrt(surface.area) / 4
    for _ in range(MEDIAN_ROUNDS):
        centres = np.einsum("tk,tki->ki", weights / weights.sum(axis=0), votes)
        distances = lengths(votes - centres)
        weights = is_given / np.hypot(distances, softening)
    points = np.full((len(found), 3), np.nan)
    points[found] = Locator(surface).locate(centres).points if len(good) > 1 else centres

    warnings = [text for each in good for text in each.warnings]
    warnings += [
        f"template {n} is left out, since {a.failure.rstrip('.')}"
        for n, a in enumerate(answers, 1)
        if a.failure
    ]
    if not found.all():
        warnings.append(f"it has no surface for {np.count_nonzero(~found)} of the landmarks")
    return replace(
        good[0],
        warnings=tuple(dict.fromkeys(warnings)),
        landmarks=Landmarks(points),
        disagreement=float(np.sqrt(np.mean(distances[is_given] ** 2))) if len(good) > 1 else np.nan,
    )
