"""Bring a cohort of surfaces into correspondence, in three passes.

1. Each subject is posed on the template and coarsely warped. The mean of those warps is no
   longer any one subject's shape.
2. That mean is warped finely onto each subject, and the warps slide together.
3. Each warped mesh is laid exactly on its subject's surface, and measured.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.mesh import Mesh
from anamode.core.mesh.closest import Locator
from anamode.core.shape.correspondence.assessment import (
    FOREIGN_COHORT,
    FOREIGN_SUBJECT,
    Assessment,
    assess_fit,
    assess_shapes,
    unlikeness,
)
from anamode.core.shape.correspondence.fit import Fit, Progress, no_progress
from anamode.core.shape.correspondence.levels import FINE, SETTLE
from anamode.core.shape.correspondence.orientation import Orientation, orient
from anamode.core.shape.correspondence.sliding import slide_together
from anamode.core.shape.correspondence.spline import Spline
from anamode.core.shape.correspondence.subject import NO_LANDMARKS, Subject
from anamode.core.shape.correspondence.surface_distance import measure
from anamode.core.shape.correspondence.template import Part, prepare_template
from anamode.core.shape.correspondence.warp import UNBENT, fit_warp, recentre
from anamode.core.workers import process_stream

# A subject that shares less of its surface with the template does not shape the others' fits.
TRUSTED_OVERLAP = 0.7
# How many subjects are compared with each other, if most of them are unlike the template.
COMPARED_SUBJECTS = 6


def warp_cohort(
    spline: Spline,
    subjects: Sequence[Subject],
    mirror: bool,
    slide: bool,
    progress: Progress = no_progress,
) -> list[tuple[Orientation, Assessment]]:
    """The first two passes. Without `slide`, a warp depends on the others only by their mean."""
    indices = range(len(subjects))

    def run(name: str, step: Callable[[int], Orientation]) -> list[Orientation]:
        return list(progress(process_stream(step, indices), len(subjects), name))

    orientations = run("posing", lambda index: orient(spline, subjects[index], UNBENT, mirror))
    # Against the cohort's mean, subjects that are all unlike the template would seem typical.
    foreign = _foreign(subjects, orientations)
    means: Floats = np.zeros((len(subjects), FINE.bases, 3))
    trusted = _trusted(orientations, assess_shapes(spline, orientations, means, mirror, foreign))
    # A subject's own warp is left out of its mean, or it would vouch for its own pose.
    members = np.full(len(subjects), len(trusted) + 1)  # the template is one, with no warp
    for index in trusted:
        means[index], members[index] = orientations[index].warp.coefficients, len(trusted)
    means = (means.sum(axis=0) - means) / members[:, None, None]

    def warp(index: int) -> Orientation:
        subject, mean, own = subjects[index], means[index], orientations[index]
        # A pose that was ambiguous against the template may be plain against the mean.
        if mean.any() and not own.is_clear:
            own = orient(spline, subject, mean, mirror)
        start = recentre(spline, own.warp, mean)
        return replace(own, warp=fit_warp(spline, subject, start, mean, FINE))

    orientations = run("warping", warp)
    assessments = assess_shapes(spline, orientations, means, mirror, foreign)
    if slide:
        trusted = _trusted(orientations, assessments)
        warps = np.array([orientations[index].warp.coefficients for index in trusted])
        for index, slid in zip(trusted, slide_together(spline, warps), strict=True):
            own = orientations[index]
            orientations[index] = replace(own, warp=replace(own.warp, coefficients=slid))
    return list(zip(orientations, assessments, strict=True))


def fit_cohort(
    part: Part, subjects: Sequence[Subject], mirror: bool, slide: bool, progress: Progress
) -> Iterator[Fit]:
    """Yield each subject's fit in turn. Its mesh has the part's vertices, and no faces."""
    if not subjects:
        return
    spline, _ = part.spline, part.smoother  # factored once, before there are workers
    warped = warp_cohort(spline, subjects, mirror, slide, progress)

    def finish(index: int) -> Fit:
        subject, (orientation, assessment) = subjects[index], warped[index]
        posed = posed_fit(orientation, assessment)
        if posed.failure:
            return posed
        warp = fit_warp(spline, subject, orientation.warp, orientation.warp.coefficients, SETTLE)
        locator = Locator(warp.pose.surface(subject.surface))
        smooth = spline.warp_points(part.points, warp.coefficients)
        points, observed, projected = part.lay_on(smooth, locator)
        distance = measure(projected, locator, 1 / warp.pose.scale)
        final = assess_fit(distance, subject, part.surface)
        data = {"observed": observed}
        mesh = Mesh(warp.pose.inverse()(points), np.zeros((0, 3), int), point_data=data)
        return replace(
            posed,
            mesh=None if final.failure else mesh,
            failure=final.failure,
            warnings=posed.warnings + final.warnings,
            distance=distance,
        )

    yield from progress(process_stream(finish, range(len(subjects))), len(subjects), "fitting")


def posed_fit(orientation: Orientation, assessment: Assessment) -> Fit:
    """What is known of a fit before it is laid on the surface."""
    return Fit(
        failure=assessment.failure,
        warnings=assessment.warnings,
        mirrored=orientation.warp.pose.reflects,
        pose_margin=orientation.pose_margin,
        side_margin=orientation.side_margin,
    )


def _trusted(orientations: Sequence[Orientation], assessments: Sequence[Assessment]) -> list[int]:
    """The subjects that may shape the others' fits."""
    return [
        index
        for index, (own, assessment) in enumerate(zip(orientations, assessments, strict=True))
        if assessment.is_typical and own.warp.overlap > TRUSTED_OVERLAP
    ]


def _foreign(subjects: Sequence[Subject], orientations: Sequence[Orientation]) -> Bools:
    """Flag the subjects that are another anatomy than the template."""
    scores = np.array([unlikeness(each) for each in orientations])
    if len(subjects) < 3 or np.median(scores) < FOREIGN_COHORT:
        return scores > FOREIGN_SUBJECT
    # The anatomy may be a variable one: see how unlike the subjects are to each other.
    first, *others = (
        replace(each, landmarks=NO_LANDMARKS) for each in subjects[:COMPARED_SUBJECTS]
    )
    spline = prepare_template(Mesh(first.surface.points, first.surface.faces)).parts[0].spline
    usual = np.median([unlikeness(orient(spline, each, UNBENT, True)) for each in others])
    # A template that is well outside the cohort's own variety fits none of it.
    return np.asarray((np.median(scores) > 2 * usual) | (scores > FOREIGN_SUBJECT + 2 * usual))
