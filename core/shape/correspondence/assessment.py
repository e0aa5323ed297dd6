"""Assess whether a subject's fit can be trusted, and say why not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.shape.correspondence.levels import MEDIUM
from anamode.core.shape.correspondence.orientation import CLEAR_MARGIN, TIE_MARGIN, Orientation
from anamode.core.shape.correspondence.spline import Spline
from anamode.core.shape.correspondence.surface_distance import SurfaceDistance

# Bending is judged against the cohort's median, but never against less than this, which lies
# between that of femurs and of tali; or near copies would make an ordinary subject an outlier.
MIN_TYPICAL_BENDING = 0.15
# One or two subjects have no median; they are held to that of the variable SPHARM shapes.
SMALL_COHORT_BENDING = 0.3
# Multiples of the typical bending. In real cohorts of four kinds no subject reached 3, and a
# different bone needed 5 or more.
UNUSUAL_BENDING, FOREIGN_BENDING = 3.5, 10.0
# Of six kinds of real shape, no subject's `unlikeness` to a template of its own kind passed 0.5,
# and no cohort's median passed 0.1. Tali on a round template have 0.6 to 1.3.
FOREIGN_SUBJECT, FOREIGN_COHORT = 0.55, 0.25
# The RMS move of the template, in its sizes. SPHARM shapes reach 0.06, a shaft capped 40% longer
# than the template's 0.085, and a femur on a talus 0.16.
LARGE_DEVIATION, FOREIGN_DEVIATION = 0.08, 0.12
# Under this share in common, the pose rests on too little; under the next, the user is told.
MIN_COVERED, FULLY_COVERED = 0.25, 0.98
# The mean distance, in subject sizes, of a fit that missed part of its subject (1.3 mm on a
# femur), beyond what the spacing of the template's vertices explains.
MAX_MEAN_DISTANCE = 0.005
# One triangle in a hundred. Crevices narrower than a triangle flip one in five thousand.
MAX_FLIPS_PER_VERTEX = 0.02
# A fragment of more than this share of the area may be anatomy.
NOTABLE_FRAGMENT = 0.01


@dataclass(frozen=True)
class Assessment:
    """The assessment of one subject.

    Attributes:
        failure: Why its fit must not be used, or "" if it may.
        warnings: What to check in a fit that may be used.
        is_typical: Whether its shape may guide the fits of the others.
    """

    failure: str = ""
    warnings: tuple[str, ...] = ()
    is_typical: bool = False


def coarse_bending(coefficients: Floats) -> float:
    """The bending in the medium level's bases, which every warp has reached."""
    return float(np.square(coefficients[: MEDIUM.bases]).sum())


def unlikeness(orientation: Orientation) -> float:
    """How far the template bends to reach a subject, discounted if no other pose does as well."""
    return coarse_bending(orientation.warp.coefficients) / orientation.pose_margin**2


def assess_shapes(
    spline: Spline, orientations: Sequence[Orientation], means: Floats, mirror: bool, foreign: Bools
) -> list[Assessment]:
    """Assess each subject's pose, side and shape, given the (N, bases, 3) warps it started from."""
    warps = np.array([each.warp.coefficients for each in orientations])
    bendings = np.array([coarse_bending(each) for each in warps - means])
    typical = max(float(np.median(bendings)), MIN_TYPICAL_BENDING)
    ratios = bendings / (typical if len(warps) > 2 else SMALL_COHORT_BENDING)
    ratios[foreign] = np.inf
    # Where ties are the rule, the anatomy is nearly symmetric and a narrow win may be chance.
    usual = np.median([(each.pose_margin, each.side_margin) for each in orientations], axis=0)
    needed = np.where(usual < TIE_MARGIN, CLEAR_MARGIN, TIE_MARGIN)
    return [
        _assess_shape(each, needed, ratio, spline.deviation(warp), mirror)
        for each, ratio, warp in zip(orientations, ratios, warps, strict=True)
    ]


def _assess_shape(
    orientation: Orientation, needed: Floats, ratio: float, deviation: float, mirror: bool
) -> Assessment:
    """`needed` is the least margin of pose and of side; `ratio` is that of the bending."""
    pose_margin, side_margin = orientation.pose_margin, orientation.side_margin
    if side_margin < 1 / CLEAR_MARGIN:
        return Assessment("it is from the other side of the body than the template. Add --mirror.")
    # An unusual bone still has one best pose; a different bone fits as badly in several.
    is_unusual = ratio > UNUSUAL_BENDING or deviation > FOREIGN_DEVIATION
    if ratio > FOREIGN_BENDING or (is_unusual and pose_margin < CLEAR_MARGIN):
        return Assessment(
            "its shape is unlike the template's in every pose. Check that it is the same anatomy."
        )
    is_reversed = side_margin < 1 / TIE_MARGIN
    warnings = {
        "its shape is unusually far from the template's": is_unusual or deviation > LARGE_DEVIATION,
        "its pose is uncertain, since another fits about as well": pose_margin < needed[0],
        "its mirror image fits better, so it may need --mirror": is_reversed and not mirror,
        "its side is uncertain, since its mirror image fits about as well": (
            mirror and side_margin < needed[1]
        ),
    }
    raised = tuple(text for text, holds in warnings.items() if holds)
    return Assessment(warnings=raised, is_typical=not is_unusual and not is_reversed)


def assess_fit(
    distance: SurfaceDistance, size: float, vertex_count: int, dropped: float
) -> Assessment:
    """Assess how the fit lies on a subject of `size`, which lost `dropped` of its area."""
    covered = min(distance.template_covered, distance.subject_covered)
    if covered < MIN_COVERED:
        return Assessment(f"it and the template have only {covered:.0%} of a surface in common.")
    # A chord's sag grows with the square of its length, so with 1 / V.
    if distance.mean_distance > (MAX_MEAN_DISTANCE + 2 / vertex_count) * size:
        return Assessment(
            f"the fit is on average {distance.mean_distance:.3g} from its surface. Check that "
            "it has the same parts as the template."
        )
    if distance.flipped_triangles > MAX_FLIPS_PER_VERTEX * vertex_count:
        return Assessment(
            f"the template folds over it, in {distance.flipped_triangles:,} triangles. Check that "
            "it is the same anatomy."
        )
    warnings = []
    if distance.template_covered < FULLY_COVERED:
        warnings.append(
            f"it lacks {1 - distance.template_covered:.0%} of the template's surface, which is "
            "filled in from the mean shape"
        )
    if distance.subject_covered < FULLY_COVERED:
        warnings.append(
            f"{1 - distance.subject_covered:.0%} of its surface lies beyond the template's "
            "rim and is left out"
        )
    if dropped > NOTABLE_FRAGMENT:
        warnings.append(f"separate pieces with {dropped:.0%} of its area are left out")
    if distance.flipped_triangles:
        warnings.append(f"its fit has flipped triangles ({distance.flipped_triangles})")
    return Assessment(warnings=tuple(warnings))
