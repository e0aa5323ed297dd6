"""Judge whether a subject's fit can be trusted, and say why not."""

from dataclasses import dataclass

from anamode.core.shape.correspondence.orientation import CLEAR_MARGIN, TIE_MARGIN, Orientation
from anamode.core.shape.correspondence.quality import Closeness

# Bending is judged against the cohort's median, but never against less than this, the median
# of real femurs; or a cohort of near copies would reject an ordinary subject.
MIN_TYPICAL_BENDING = 0.15
# Multiples of the typical bending.
UNUSUAL_BENDING = 3.0
FOREIGN_BENDING = 8.0
# The RMS distance, in template sizes, by which the warp moves the template.
MAX_DEVIATION = 0.08
# Under this share in common, the pose rests on too little; under the next, the user is told.
MIN_COVERED = 0.25
FULLY_COVERED = 0.98
# The mean distance, in subject sizes, of a fit that missed part of its subject (1.3 mm on a
# femur), beyond what the spacing of the template's vertices explains.
MAX_MEAN_DISTANCE = 0.005
# A fragment of more than this share of the area may be anatomy.
NOTABLE_FRAGMENT = 0.01


@dataclass(frozen=True)
class Verdict:
    """Why a fit must not be used, or "" if it may; and what to check in one that may."""

    failure: str = ""
    doubts: tuple[str, ...] = ()


def judge_shape(
    orientation: Orientation, bending: float, typical_bending: float, deviation: float
) -> Verdict:
    """Judge the pose, the side, and whether the subject is the template's anatomy at all."""
    pose_margin, side_margin = orientation.pose_margin, orientation.side_margin
    if side_margin < 1 / CLEAR_MARGIN:
        return Verdict("it is from the other side of the body than the template. Add --mirror.")
    ratio = bending / max(typical_bending, MIN_TYPICAL_BENDING)
    # An unusual bone still has one best pose; a different bone fits as badly in several.
    limit = FOREIGN_BENDING if orientation.is_clear else UNUSUAL_BENDING
    if ratio > limit or deviation > MAX_DEVIATION:
        return Verdict(
            "its shape is unlike the template's in every pose. Check that it is the same "
            "anatomy, and whole."
        )
    doubts = []
    if ratio > UNUSUAL_BENDING:
        doubts.append(f"its shape is unusual, needing {ratio:.1f} times the typical bending")
    if pose_margin < TIE_MARGIN:
        doubts.append("its pose is uncertain, since another fits about as well")
    if side_margin < 1 / TIE_MARGIN:
        doubts.append("its mirror image fits better, so it may need --mirror")
    elif side_margin < TIE_MARGIN:
        doubts.append("its side is uncertain, since its mirror image fits about as well")
    return Verdict(doubts=tuple(doubts))


def judge_fit(closeness: Closeness, size: float, vertex_count: int, dropped: float) -> Verdict:
    """Judge how the fit lies on a subject of `size`, which lost `dropped` of its area."""
    covered = min(closeness.template_covered, closeness.subject_covered)
    if covered < MIN_COVERED:
        return Verdict(f"it and the template have only {covered:.0%} of a surface in common.")
    # A chord's sag grows with the square of its length, so with 1 / V.
    if closeness.mean_distance > (MAX_MEAN_DISTANCE + 2 / vertex_count) * size:
        return Verdict(
            f"the fit is on average {closeness.mean_distance:.3g} from its surface. Check that "
            "it has the same parts as the template."
        )
    doubts = []
    if closeness.template_covered < FULLY_COVERED:
        doubts.append(
            f"it lacks {1 - closeness.template_covered:.0%} of the template's surface, which is "
            "filled in from the mean shape"
        )
    if closeness.subject_covered < FULLY_COVERED:
        doubts.append(
            f"{1 - closeness.subject_covered:.0%} of its surface lies beyond the template's "
            "rim and is left out"
        )
    if dropped > NOTABLE_FRAGMENT:
        doubts.append(f"separate pieces with {dropped:.0%} of its area are left out")
    if closeness.flipped_triangles:
        doubts.append(f"{closeness.flipped_triangles} triangles of its fit are flipped")
    return Verdict(doubts=tuple(doubts))
