"""Complete partial surfaces with a shape model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.checks import require_count, require_instance
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, lengths
from anamode.core.mesh.cleaning import clean_surface
from anamode.core.mesh.closest import Locator
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.correspondence.assessment import assess_pieces
from anamode.core.shape.correspondence.fit import Fit, Progress, each_subject, no_progress
from anamode.core.shape.correspondence.placement import Placer, distinct
from anamode.core.shape.correspondence.posterior import CLOSE, ROUGH, Posterior, Prior
from anamode.core.shape.correspondence.subject import NO_LANDMARKS, sample_subject
from anamode.core.shape.correspondence.surface_distance import measure
from anamode.core.shape.correspondence.template import whole_part
from anamode.core.shape.correspondence.transforms import Pose
from anamode.core.shape.model import ShapeModel
from anamode.core.shape.projection import project_one
from anamode.core.shape.screening import faces_within

# How many places are fitted roughly for each side, and how many of them all closely.
ROUGH_PLACES, CLOSE_PLACES = 12, 5
# A place whose energy is this much above the best, or this many times it, is not fitted closely.
HOPELESS_GAP, HOPELESS_RATIO = 20.0, 1.5
# Shares of the model's area.
MIN_AREA, MAX_AREA = 0.1, 4.0
# Energies are this much less telling than a Gaussian's would be.
TEMPERATURE = 2.0
# The probability of another place at which the user is told, and at which the result is refused.
NOTABLE_CHANCE, MAX_CHANCE = 0.005, 0.05
# RMS distances in model sizes (250 mm on a femur): between shapes that are in different places,
# and the deviation of a result that says nothing.
OTHER_PLACE, MAX_DEVIATION = 0.15, 0.12
# The surprise of an unusual subject, and of another anatomy. Real femurs have 0.4 to 3.
NOTABLE_SURPRISE, MAX_SURPRISE = 2.0, 5.0
NOTABLE_SCORE, MAX_SCORE = 4.5, 9.0
# An observed vertex is within the larger of this distance, and this multiple of the misfit.
REACH, REACH_MISFITS = 0.012, 8.0


@dataclass(frozen=True)
class Reconstruction(Fit):
    """A fit whose mesh has the point data `observed` and `sd`, and the model's `scores` (L,)."""

    scores: Floats | None = None

    def measures(self) -> dict[str, object]:
        if self.scores is None or not self.mesh or not self.distance:
            return {}
        return {
            **{f"mode_{number}": score for number, score in enumerate(self.scores.tolist(), 1)},
            "mahalanobis": float(np.linalg.norm(self.scores)),
            "observed": self.distance.template_covered,
            "mean_distance": self.distance.mean_distance,
            "max_sd": float(np.nanmax(self.mesh.point_data["sd"])),
        }


def reconstruct(
    model: ShapeModel,
    meshes: Iterable[Mesh],
    *,
    mirror: bool = False,
    seed: int = 0,
    progress: Progress = no_progress,
    finished: Callable[[int, Reconstruction], object] = lambda *_: None,
) -> list[Reconstruction]:
    """Fit a model to raw, partial surfaces in any pose, each on its own, and complete them.

    The surfaces must be in the model's units. One that can't be placed raises no error: its result
    has a `failure` and no mesh. The other arguments are those of `correspond`.
    """
    require_instance("model", model, ShapeModel, "fit_pca, fit_pfa or read_model")
    require_count("seed", seed, 0)
    fitter = _Fitter(model, mirror, seed)
    return each_subject(fitter.complete, meshes, Reconstruction, progress, finished)


class _Fitter:
    def __init__(self, model: ShapeModel, mirror: bool, seed: int) -> None:
        self.model, self.mirror, self.seed = model, mirror, seed
        faces = faces_within(model.faces, model.used)
        if not len(faces):
            raise AnamodeError("the model has points but no surface, so there is nothing to fit.")
        self.part = whole_part(Mesh(model.mean, faces), seed)
        _ = self.part.smoother  # factored once, before there are workers
        self.prior, self.placer = Prior(model, self.part), Placer(self.part.spline.samples)

    def complete(self, mesh: Mesh) -> Reconstruction:
        part = self.part
        subject = sample_subject(
            clean_surface(mesh.placed_in(self.model.space)), NO_LANDMARKS, self.seed
        )
        share = (subject.samples.size * part.frame.scale) ** 2
        if not MIN_AREA < share < MAX_AREA:
            raise AnamodeError(
                f"it has {share:.2g} times the model's area, where {MIN_AREA} to {MAX_AREA:g} "
                "can be placed. It is too small a part, or is not in the model's units."
            )
        found = self._posteriors(subject.samples)
        best, *rivals = [each for each in found if self.mirror or not each.pose.reflects]
        if _chances([best, found[0]])[1] > 1 - NOTABLE_CHANCE and found[0].surprise < MAX_SURPRISE:
            raise AnamodeError(
                "it is from the other side of the body than the model. Add --mirror."
            )
        shape, variances = self.prior.shape(best), self.prior.variances(best)
        elsewhere = 0.0
        for rival, chance in zip(rivals, _chances([best, *rivals])[1:], strict=True):
            squares = lengths(best.pose(rival.pose.inverse()(self.prior.shape(rival))) - shape) ** 2
            if squares.mean() > OTHER_PLACE**2:
                elsewhere += chance
            else:
                variances += chance * squares
        # The process takes a share of what the modes could make, so their coefficients are low.
        scores = project_one(self.model, part.frame.inverse()(shape)).scores
        warnings = self._assess(best, scores, elsewhere, float(np.sqrt(variances.mean())))

        locator = Locator(best.pose.surface(subject.surface))
        points, observed, projected = part.lay_on(
            shape, locator, max(REACH, REACH_MISFITS * best.misfit)
        )
        sd = np.where(self.model.used, np.sqrt(variances) / best.pose.scale, np.nan)
        data = {"observed": observed.astype(np.uint8), "sd": sd}
        result = Mesh(
            best.pose.inverse()(points),
            self.model.faces,
            self.model.space,
            best.pose.reflects,
            data,
        )
        return Reconstruction(
            result.placed_in(mesh.space),
            mirrored=best.pose.reflects,
            distance=measure(projected, locator, 1 / best.pose.scale),
            scores=scores,
            warnings=warnings + assess_pieces(0, subject.surface.dropped_share),
        )

    def _assess(
        self, best: Posterior, scores: Floats, elsewhere: float, deviation: float
    ) -> tuple[str, ...]:
        """Refuse a fit, or say what to check. `elsewhere` is the chance of another place."""
        surprise, score = best.surprise, np.abs(scores).max()
        is_surprising = surprise > NOTABLE_SURPRISE
        is_apart = best.misfit > max(self.prior.unseen / 5, 2 * CLOSE.noise)
        # An unusual bone still has one best place; a different bone fits as badly in several.
        is_foreign = is_surprising and (
            NOTABLE_CHANCE < elsewhere <= MAX_CHANCE or score > MAX_SCORE
        )
        if is_apart or is_foreign or surprise > MAX_SURPRISE:
            raise AnamodeError(
                "it is unlike every part of the model. Check that it is the same anatomy, in the "
                "same units."
            )
        if elsewhere > MAX_CHANCE or deviation > MAX_DEVIATION:
            raise AnamodeError(
                "it is too small or too plain to show where on the model it belongs."
            )
        warnings = {
            "its shape is unusual for the model": is_surprising or score > NOTABLE_SCORE,
            "its place is uncertain, since another fits nearly as well": elsewhere > NOTABLE_CHANCE,
        }
        return tuple(text for text, holds in warnings.items() if holds)

    def _posteriors(self, fragment: SurfaceSamples) -> list[Posterior]:
        """The fits at the likely places on either side, best first. One is of an allowed side."""
        rough = [
            self.prior.fit(fragment, pose, np.zeros(0), ROUGH)
            for side in (1, -1)
            for pose in self.placer.search(
                fragment, Pose(side * np.eye(3), self.part.frame.scale, np.zeros(3)), ROUGH_PLACES
            )
        ]
        close = []
        rough.sort(key=lambda each: each.energy)
        least = next(each.energy for each in rough if self.mirror or not each.pose.reflects)
        limit = max(least + HOPELESS_GAP, least * HOPELESS_RATIO)
        for reflects in (False, True):
            side = [e for e in rough if e.pose.reflects == reflects and e.energy < limit]
            count = CLOSE_PLACES if self.mirror or not reflects else 1
            for index in distinct([each.pose for each in side], fragment, count):
                close.append(
                    self.prior.fit(fragment, side[index].pose, side[index].coefficients, CLOSE)
                )
        return sorted(close, key=lambda each: each.energy)


def _chances(posteriors: Sequence[Posterior]) -> Floats:
    energies = np.array([each.energy for each in posteriors])
    odds = np.exp((energies.min() - energies) / (2 * TEMPERATURE))
    return np.asarray(odds / odds.sum())
