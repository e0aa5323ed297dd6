"""Bring a cohort of surfaces into correspondence.

A first pass poses and warps every subject. The mean of those warps, which is no longer any
one subject's shape, is then fitted to each subject again and laid on its surface.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh import Mesh
from anamode.core.shape.correspondence.cleaning import Surface
from anamode.core.shape.correspondence.closest import Locator
from anamode.core.shape.correspondence.detail import Membrane, fit_detail
from anamode.core.shape.correspondence.orientation import (
    Orientation,
    orient,
)
from anamode.core.shape.correspondence.pose import POSE_SAMPLES
from anamode.core.shape.correspondence.quality import Closeness, measure
from anamode.core.shape.correspondence.sampling import sample_surface
from anamode.core.shape.correspondence.streaming import thread_stream
from anamode.core.shape.correspondence.template import Template
from anamode.core.shape.correspondence.verdict import Verdict, judge_fit, judge_shape
from anamode.core.shape.correspondence.warp import FINE, fit_warp, pair_cuts

# A subject that shares less of its surface with the template says nothing of the mean's rest.
MEAN_OVERLAP = 0.9

# Wraps the results of a pass as they arrive: (results, how many, the name of the pass).
Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]


@dataclass(frozen=True)
class Fit:
    """One subject's result.

    Attributes:
        mesh: The template's faces on the subject, in the subject's frame; None if it failed.
        verdict: Why it failed, or what to check.
        orientation: Its pose and side, and how clearly they won.
        closeness: How the mesh lies on the subject; None if it failed before that.
    """

    mesh: Mesh | None
    verdict: Verdict
    orientation: Orientation
    closeness: Closeness | None = None


def correspond(
    subjects: Sequence[Surface],
    template: Template,
    mirror: bool = False,
    seed: int = 0,
    progress: Progress = lambda results, *_: results,
) -> Iterator[Fit]:
    """Yield each subject's fit in turn. With `mirror`, subjects may be from either side."""
    spline, unwarped = template.spline, np.zeros((FINE.bases, 3))
    membrane = Membrane(template.surface)

    def survey(subject: Surface, mean: Floats = unwarped) -> Orientation:
        samples = sample_surface(subject, POSE_SAMPLES, seed + 1)
        orientation = orient(spline, samples, mean, mirror)
        return replace(orientation, warp=fit_warp(spline, samples, orientation.warp, mean, [FINE]))

    def judge(orientation: Orientation) -> Verdict:
        warp = orientation.warp
        deviation = spline.deviation(warp.coefficients)
        return judge_shape(orientation, warp.bending(unwarped), typical_bending, deviation)

    def refit(entry: tuple[Surface, Orientation]) -> Fit:
        subject, orientation = entry
        if trusted and not orientation.is_clear:
            orientation = survey(subject, mean)
        verdict = judge(orientation)
        if verdict.failure:
            return Fit(None, verdict, orientation)
        samples = sample_surface(subject, POSE_SAMPLES, seed + 1)
        warp = spline.recentre(orientation.warp, mean)
        warp = fit_warp(spline, samples, warp, mean, [FINE])
        rim_pairs = pair_cuts(spline.warp_samples(warp.coefficients), samples.moved(warp.pose))
        locator = Locator(subject.moved(warp.pose))
        warped = spline.warp_points(template.surface.points, warp.coefficients)
        sheet = fit_detail(membrane, warped, locator, rim_pairs)
        closeness = measure(sheet, locator, 1 / warp.pose.scale)
        final = judge_fit(closeness, samples.size, len(warped), subject.dropped_share)
        points = warp.pose.inverse()(sheet.surface.points[template.anchors] + template.offsets)
        return Fit(
            None if final.failure else Mesh(points, template.faces, mirrored=warp.pose.reflects),
            replace(final, doubts=verdict.doubts + final.doubts),
            replace(orientation, warp=warp),
            closeness,
        )

    surveyed = list(progress(thread_stream(survey, subjects), len(subjects), "posing"))
    bendings = [orientation.warp.bending(unwarped) for orientation in surveyed]
    typical_bending = float(np.quantile(bendings, 0.5, method="lower"))
    trusted = [
        orientation.warp.coefficients
        for orientation in surveyed
        if orientation.is_clear
        and orientation.warp.overlap > MEAN_OVERLAP
        and judge(orientation) == Verdict()
    ]
    mean = np.mean(trusted or [unwarped], axis=0)
    fits = thread_stream(refit, zip(subjects, surveyed, strict=True))
    yield from progress(fits, len(subjects), "fitting")
