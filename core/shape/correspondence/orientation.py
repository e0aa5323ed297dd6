"""Decide a subject's pose and side, and say how sure the decision is.

A rigid fit cannot tell the poses of a round or variable shape apart, but the wrong ones
need much more bending. So the likely poses are warped, ever more finely, until one leads.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.shape.correspondence.pose import same_pose, search_poses
from anamode.core.shape.correspondence.sampling import Samples
from anamode.core.shape.correspondence.warp import COARSE, FINE, MEDIUM, Spline, Warp, fit_warp

# A pose is not warped if its rigid cost is this many times the best. On mandibular condyles,
# the most variable shapes tried, the true pose's cost stayed within 1.5 times the best.
RIGID_CUT = 2.0
# A pose whose energy is this many times another's is beaten. Wrong poses of femurs and tali
# have 2 to 6 times the energy of the right one.
CLEAR_MARGIN = 1.5
# Energies within this ratio are a tie: another draw of samples moves them by up to a tenth.
TIE_MARGIN = 1.15
# Scans of one study rarely differ by more than this turn, in degrees, in the scanner's frame.
SCANNER_ANGLE = 45.0


@dataclass(frozen=True)
class Orientation:
    """The chosen fit, and the energy of its nearest rivals as multiples of its own.

    Attributes:
        warp: The fit, to the medium level or finer.
        pose_margin: For another pose of the same side.
        side_margin: For the other side; under one if that fits better but was not allowed.
    """

    warp: Warp
    pose_margin: float
    side_margin: float

    @property
    def is_clear(self) -> bool:
        """Whether the fit has beaten every other pose of either side."""
        return min(self.pose_margin, self.side_margin) > CLEAR_MARGIN


def orient(spline: Spline, subject: Samples, mean: Floats, mirror: bool) -> Orientation:
    """Choose among the poses of `subject` on the template warped by the `mean` coefficients."""
    poses = search_poses(spline.warp_samples(mean), subject)
    by_side = [[entry for entry in poses if entry[1].reflects == side] for side in (False, True)]
    allowed_cost = poses[0][0] if mirror else by_side[0][0][0]
    # The best of each side and the runner-up are always warped, so that both margins are known.
    warps = [
        Warp(pose, mean)
        for side in by_side
        for rank, (cost, pose) in enumerate(side)
        if cost < RIGID_CUT * allowed_cost or rank <= (side[0][0] == allowed_cost)
    ]

    beaten: list[tuple[float, Warp]] = []
    for level in (COARSE, MEDIUM, FINE):
        warps = [fit_warp(spline, subject, warp, mean, [level]) for warp in warps]
        warps = _distinct(sorted(warps, key=lambda warp: warp.energy))
        best = next(warp for warp in warps if mirror or not warp.pose.reflects)
        ranked = [(warp.energy / best.energy, warp) for warp in warps]
        beaten += [entry for entry in ranked if entry[0] > CLEAR_MARGIN]
        ranked = [entry for entry in ranked if entry[0] <= CLEAR_MARGIN]
        warps = [warp for _, warp in ranked]
        if len(warps) == 1 and level is not COARSE:
            break

    # Shape cannot settle a tie, but the frame that the files came in may.
    for ratio, warp in ranked:
        as_scanned = same_pose(warp.pose.rotation, np.eye(3), SCANNER_ANGLE)
        if ratio < TIE_MARGIN and as_scanned:
            best = warp
            break
    own_ratio = next(ratio for ratio, warp in ranked if warp is best)
    margins = {True: np.inf, False: np.inf}
    for ratio, rival in ranked + beaten:
        if not same_pose(rival.pose.rotation, best.pose.rotation):
            same_side = rival.pose.reflects == best.pose.reflects
            margins[same_side] = min(margins[same_side], ratio / own_ratio)
    return Orientation(best, margins[True], margins[False])


def _distinct(warps: list[Warp]) -> list[Warp]:
    """Drop the warps that have converged on the pose of an earlier one."""
    kept: list[Warp] = []
    for warp in warps:
        if not any(same_pose(warp.pose.rotation, other.pose.rotation) for other in kept):
            kept.append(warp)
    return kept
