"""Assess whether a subject's fit can be trusted, and say why not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.mesh.cleaning import Surface
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.correspondence.levels import MEDIUM
from anamode.core.shape.correspondence.orientation import CLEAR_MARGIN, TIE_MARGIN, Orientation
from anamode.core.shape.correspondence.spline import Spline
from anamode.core.shape.correspondence.subject import Subject
from anamode.core.shape.correspondence.surface_distance import SurfaceDistance
from anamode.core.shape.correspondence.surface_projection import is_thin_walled
from anamode.core.shape.correspondence.transforms import rigid_motions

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
# A cut template is kept from stretching, and so bends this much more.
CUT_BENDING = 1.5
# The RMS move of the template, in its sizes. SPHARM shapes reach 0.06, a shaft capped 40% longer
# than the template's 0.085, and a femur on a talus 0.16.
LARGE_DEVIATION, FOREIGN_DEVIATION = 0.08, 0.12
# Under this share in common, the pose rests on too little; under the next, the user is told.
MIN_COVERED, WELL_COVERED = 0.25, 0.5
# With less overlap than this, the pose must be clear. Parts of real bones have margins over 4 in
# the right place, and under 1.4 in a wrong one or on another bone.
PARTIAL_OVERLAP = 0.85
# The mean distance, in subject sizes, of a fit that missed part of its subject (1.3 mm on a
# femur), beyond what the spacing of the template's vertices explains.
MAX_MEAN_DISTANCE = 0.005
# Shares of the triangles. Crevices narrower than a triangle flip up to one in five hundred.
NOTABLE_FLIPS, MAX_FLIPS = 0.004, 0.01
# Separate pieces with more than this share of the area may be anatomy.
NOTABLE_PIECES = 0.02
# Part of a bone can slide along the whole unless this share of every motion leaves its surface.
MIN_CONSTRAINT, NEARLY_WHOLE = 0.03, 0.9

TOO_PLAIN = (
    "it is too plain a part of the template to show where it belongs, or is another anatomy. "
    "`anamode reconstruct` can often place a plain part with a model."
)
OTHER_SIDE = "it is from the other side of the body than the template. Add --mirror."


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
    warp = orientation.warp
    allowance = orientation.pose_margin**2 * (CUT_BENDING if warp.overlap < 1 else 1)
    return coarse_bending(warp.coefficients) / allowance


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
        return Assessment(OTHER_SIDE)
    # An unusual bone still has one best pose; a different bone fits as badly in several.
    is_unusual = ratio > UNUSUAL_BENDING or deviation > FOREIGN_DEVIATION
    if ratio > FOREIGN_BENDING or (is_unusual and pose_margin < CLEAR_MARGIN):
        return Assessment(
            "its shape is unlike the template's in every pose. Check that it is the same anatomy."
        )
    if orientation.warp.overlap < PARTIAL_OVERLAP and pose_margin < CLEAR_MARGIN:
        return Assessment(TOO_PLAIN)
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


def assess_fit(distance: SurfaceDistance, subject: Subject, template: Surface) -> Assessment:
    """Assess how one piece of the template lies on its subject."""
    covered = min(distance.template_covered, distance.subject_covered)
    if covered < MIN_COVERED:
        return Assessment(f"it and the template have only {covered:.0%} of a surface in common.")
    if is_too_plain(subject, covered):
        return Assessment(TOO_PLAIN)
    # A chord's sag grows with the square of its length, so with 1 / V.
    allowed = (MAX_MEAN_DISTANCE + 2 / len(template.points)) * subject.samples.size
    if distance.mean_distance > allowed:
        return Assessment(
            f"the fit is on average {distance.mean_distance:.3g} from its surface. Check that "
            "it has the same parts as the template."
        )
    # Thin plates and their holes differ from subject to subject, so some triangles must turn over.
    flips = distance.flipped_triangles / len(template.faces)
    if flips > NOTABLE_FLIPS and is_thin_walled(subject.surface):
        flips = 0
    if flips > MAX_FLIPS:
        return Assessment(
            f"the template folds over it, in {distance.flipped_triangles:,} triangles. Check that "
            "it is the same anatomy."
        )
    warnings = {
        f"it has only {distance.template_covered:.0%} of the template's surface": (
            distance.template_covered < WELL_COVERED
        ),
        f"the template reaches only {distance.subject_covered:.0%} of its surface": (
            distance.subject_covered < WELL_COVERED
        ),
        f"its fit has {distance.flipped_triangles:,} flipped triangles": flips > NOTABLE_FLIPS,
    }
    return Assessment(warnings=tuple(text for text, holds in warnings.items() if holds))


def assess_pieces(missing: float, dropped: float) -> tuple[str, ...]:
    """Warn of the shares of the template's area, and the subject's, in pieces with no partner."""
    warnings = {
        f"it lacks separate pieces with {missing:.0%} of the template's area": missing,
        f"separate pieces with {dropped:.0%} of its area are left out": dropped,
    }
    return tuple(text for text, share in warnings.items() if share > NOTABLE_PIECES)


def is_too_plain(subject: Subject, covered: float) -> bool:
    """Whether a subject that has this share in common with the template could slide along it."""
    is_guided = np.isfinite(subject.landmarks).any()
    return covered < NEARLY_WHOLE and not is_guided and constraint(subject.samples) < MIN_CONSTRAINT


def constraint(samples: SurfaceSamples) -> float:
    """The least share of any rigid motion's square that is along the normals: 0 on a cylinder."""
    motions = rigid_motions((samples.points - samples.points.mean(axis=0)) / samples.size)
    outward, flat = np.vecdot(motions, samples.normals), motions.reshape(6, -1)
    return float(np.linalg.eigvals(np.linalg.solve(flat @ flat.T, outward @ outward.T)).real.min())
