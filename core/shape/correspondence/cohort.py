"""Bring a cohort of surfaces into correspondence, in three passes.

1. Each subject is posed on the template and coarsely warped. The mean of those warps is no
   longer any one subject's shape.
2. That mean is warped finely onto each subject, and the warps slide together.
3. Each warped mesh is laid exactly on its subject's surface, and measured.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.mesh import Mesh
from anamode.core.mesh.cleaning import Surface, keep_largest_pieces
from anamode.core.mesh.closest import Locator
from anamode.core.mesh.sampling import SurfaceSamples, sample_surface
from anamode.core.shape.correspondence.assessment import (
    FOREIGN_COHORT,
    FOREIGN_SUBJECT,
    Assessment,
    assess_fit,
    assess_shapes,
    unlikeness,
)
from anamode.core.shape.correspondence.fit import Fit
from anamode.core.shape.correspondence.levels import COARSE, FINE, MEDIUM, SETTLE
from anamode.core.shape.correspondence.matching import pair_cuts
from anamode.core.shape.correspondence.orientation import Orientation, orient
from anamode.core.shape.correspondence.pose import POSE_SAMPLES
from anamode.core.shape.correspondence.sliding import slide_together
from anamode.core.shape.correspondence.surface_distance import measure
from anamode.core.shape.correspondence.surface_projection import project_onto
from anamode.core.shape.correspondence.template import Template, prepare_template
from anamode.core.shape.correspondence.warp import Warp, fit_warp, recentre
from anamode.core.workers import process_stream

# A subject that shares less of its surface with the template says nothing of the rest.
WHOLE_OVERLAP = 0.9
# If reaching a subject's cut shrinks a patch below this share of its area, the subject lacks
# that part, and the template is left to overhang. Real cohorts cut alike stay above 0.3.
CRUSHED_AREA = 0.2
# Samples take half a megabyte, and on a fine mesh are slow to draw. Those of this many subjects,
# the finest, are kept from pass to pass; the others' are drawn again.
KEPT_SAMPLES = 200
# How many subjects are compared with each other, if most of them are unlike the template.
COMPARED_SUBJECTS = 6

# Wraps the results of a pass as they arrive: (results, how many, the name of the pass).
Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]


def fit_cohort(
    subjects: Sequence[Surface],
    template: Template,
    mirror: bool = False,
    slide: bool = True,
    seed: int = 0,
    progress: Progress = lambda results, *_: results,
) -> Iterator[Fit]:
    """Yield each subject's fit in turn.

    With `mirror`, subjects may be from either side. Without `slide`, a subject's fit
    depends on the others only through their mean.
    """
    spline, fitter = template.spline, _Fitter(template, mirror, seed)
    cohort = [_Subject(keep_largest_pieces(s, template.surface.piece_count)) for s in subjects]

    def run(name: str, step: Callable[..., Any], *columns: Iterable[Any]) -> Iterable[Any]:
        rows = list(zip(cohort, *columns, strict=True))
        return progress(process_stream(lambda row: step(*row), rows), len(subjects), name)

    means: Floats = np.zeros((len(subjects), FINE.bases, 3))
    finest = sorted(range(len(cohort)), key=lambda index: -len(subjects[index].faces))
    keep = np.isin(np.arange(len(cohort)), finest[:KEPT_SAMPLES])
    orientations = []
    for index, (orientation, samples) in enumerate(run("posing", fitter.pose, means, keep)):
        orientations.append(orientation)
        cohort[index] = replace(cohort[index], samples=samples)

    # Against the cohort's mean, subjects that are all unlike the template would seem typical.
    foreign = fitter.foreign(cohort, orientations)
    trusted = _trusted(orientations, assess_shapes(spline, orientations, means, mirror, foreign))
    # A subject's own warp is left out of its mean, or it would vouch for its own pose.
    members = np.full(len(subjects), len(trusted) + 1)  # the template is one, with no warp
    for index in trusted:
        means[index], members[index] = orientations[index].warp.coefficients, len(trusted)
    means = (means.sum(axis=0) - means) / members[:, None, None]
    orientations = list(run("warping", fitter.warp, means, orientations))

    assessments = assess_shapes(spline, orientations, means, mirror, foreign)
    if slide:
        trusted = _trusted(orientations, assessments)
        warps = np.array([orientations[index].warp.coefficients for index in trusted])
        for index, slid in zip(trusted, slide_together(spline, warps), strict=True):
            own = orientations[index]
            orientations[index] = replace(own, warp=replace(own.warp, coefficients=slid))

    yield from run("fitting", fitter.finish, orientations, assessments)


def _trusted(orientations: Sequence[Orientation], assessments: Sequence[Assessment]) -> list[int]:
    """The subjects that may shape the others' fits: those that are ordinary and whole."""
    return [
        index
        for index, (own, assessment) in enumerate(zip(orientations, assessments, strict=True))
        if assessment.is_typical and own.warp.overlap > WHOLE_OVERLAP
    ]


@dataclass(frozen=True)
class _Subject:
    surface: Surface
    samples: SurfaceSamples | None = None


@dataclass(frozen=True)
class _Fitter:
    """What each pass does to one subject."""

    template: Template
    mirror: bool
    seed: int

    def _sample(self, subject: _Subject) -> SurfaceSamples:
        return subject.samples or sample_surface(subject.surface, POSE_SAMPLES, self.seed + 1)

    def _rim_pairs(self, samples: SurfaceSamples, warp: Warp) -> dict[int, int]:
        warped = self.template.spline.warp_samples(warp.coefficients)
        return pair_cuts(warped, warp.pose.samples(samples)) if warp.joins_cuts else {}

    def pose(
        self, subject: _Subject, mean: Floats, keep: bool
    ) -> tuple[Orientation, SurfaceSamples | None]:
        samples = self._sample(subject)
        return orient(self.template.spline, samples, mean, self.mirror), samples if keep else None

    def foreign(self, cohort: Sequence[_Subject], orientations: Sequence[Orientation]) -> Bools:
        """Flag the subjects that are another anatomy than the template."""
        scores = np.array([unlikeness(each) for each in orientations])
        if len(cohort) < 3 or np.median(scores) < FOREIGN_COHORT:
            return scores > FOREIGN_SUBJECT
        # The anatomy may be a variable one: see how unlike the subjects are to each other.
        first, *others = cohort[:COMPARED_SUBJECTS]
        spline = prepare_template(Mesh(first.surface.points, first.surface.faces)).spline
        unbent = np.zeros((FINE.bases, 3))
        usual = np.median(
            [unlikeness(orient(spline, self._sample(s), unbent, True)) for s in others]
        )
        # A template that is well outside the cohort's own variety fits none of it.
        return np.asarray((np.median(scores) > 2 * usual) | (scores > FOREIGN_SUBJECT + 2 * usual))

    def warp(self, subject: _Subject, mean: Floats, first: Orientation) -> Orientation:
        spline, samples = self.template.spline, self._sample(subject)
        # A pose that was ambiguous against the template may be plain against the mean.
        is_ambiguous = mean.any() and not first.is_clear
        orientation = orient(spline, samples, mean, self.mirror) if is_ambiguous else first
        warp = fit_warp(spline, samples, recentre(spline, orientation.warp, mean), mean, FINE)
        if self._rim_pairs(samples, warp) and spline.least_area(warp.coefficients) < CRUSHED_AREA:
            warp = Warp(warp.pose, mean, joins_cuts=False)
            for level in (COARSE, MEDIUM, FINE):
                warp = fit_warp(spline, samples, warp, mean, level)
        return replace(orientation, warp=warp)

    def finish(self, subject: _Subject, orientation: Orientation, assessment: Assessment) -> Fit:
        posed = Fit(
            failure=assessment.failure,
            mirrored=orientation.warp.pose.reflects,
            pose_margin=orientation.pose_margin,
            side_margin=orientation.side_margin,
        )
        if posed.failure:
            return posed
        template, spline, samples = self.template, self.template.spline, self._sample(subject)
        warp = fit_warp(spline, samples, orientation.warp, orientation.warp.coefficients, SETTLE)
        locator = Locator(warp.pose.surface(subject.surface))
        warped = spline.warp_points(template.surface.points, warp.coefficients)
        projected = project_onto(template.smoother, warped, locator, self._rim_pairs(samples, warp))

        distance = measure(projected, locator, 1 / warp.pose.scale)
        final = assess_fit(distance, samples.size, len(warped), subject.surface.dropped_share)
        points = warp.pose.inverse()(projected.surface.points[template.anchors] + template.offsets)
        mesh = Mesh(points, template.faces, mirrored=warp.pose.reflects)
        return replace(
            posed,
            mesh=None if final.failure else mesh,
            failure=final.failure,
            warnings=assessment.warnings + final.warnings,
            distance=distance,
        )
