"""Decide a subject's pose and side, and say how sure the decision is.

A rigid fit cannot tell the poses of a round or variable shape apart, but the wrong ones
need much more bending. So the likely poses are warped, ever more finely, until one leads.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.shape.correspondence.levels import COARSE, FINE, MEDIUM
from anamode.core.shape.correspondence.pose import same_pose, search_poses
from anamode.core.shape.correspondence.spline import Spline
from anamode.core.shape.correspondence.subject import Subject
from anamode.core.shape.correspondence.transforms import Pose, landmark_poses
from anamode.core.shape.correspondence.warp import Warp, fit_warp

# A pose is not warped if its rigid cost is this many times the best. On real SPHARM shapes,
# the most variable tried, the true pose was not always the best but always made this cut.
RIGID_CUT = 2.0
# A pose whose energy is this many times another's is beaten. Wrong poses of femurs and tali
# have over twice the energy of the right one.
CLEAR_MARGIN = 1.5
# The least margin of a pose that is known beforehand: that of a typical ventricle.
PLACED_MARGIN = 2.0
# Energies within this ratio may change places with another draw of samples.
NOISE = 1.1
# Added to both energies of a margin. Two ordinary femurs differ by this much, so a smaller
# gap between two poses of a smooth, nearly symmetric shape proves nothing.
ENERGY_FLOOR = 0.1
# A margin under this is a tie.
TIE_MARGIN = 1.2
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


def orient(spline: Spline, subject: Subject, mean: Floats, mirror: bool) -> Orientation:
    """Choose among the poses of `subject` on the template warped by the `mean` coefficients."""
    warps = [Warp(pose, mean) for pose in _likely_poses(spline, subject, mean, mirror)]
    beaten: list[tuple[float, Warp]] = []
    for level in (COARSE, MEDIUM, FINE):
        warps = [fit_warp(spline, subject, warp, mean, level) for warp in warps]
        warps = _distinct(sorted(warps, key=lambda warp: warp.energy))
        best = next(warp for warp in warps if mirror or not warp.pose.reflects)
        beaten += [(_margin(warp, best), warp) for warp in warps if _is_beaten(warp, best)]
        warps = [warp for warp in warps if not _is_beaten(warp, best)]
        if len(warps) == 1 and level is not COARSE:
            break

    # Shape cannot settle a tie, but the frame that the files came in may; failing that, a
    # subject is not reflected for the sake of a difference that is only noise.
    as_scanned = [w for w in warps if _is_as_scanned(w) and _margin(w, best) < TIE_MARGIN]
    same_side = [w for w in warps if not w.pose.reflects and w.energy < NOISE * best.energy]
    chosen = [*as_scanned, *same_side, best][0]

    margins = {True: np.inf, False: np.inf}
    for margin, rival in [(_margin(warp, best), warp) for warp in warps] + beaten:
        if not same_pose(rival.pose.rotation, chosen.pose.rotation):
            is_same_side = rival.pose.reflects == chosen.pose.reflects
            margins[is_same_side] = min(margins[is_same_side], margin / _margin(chosen, best))
    if subject.is_placed and _is_as_scanned(chosen):
        margins[True] = max(margins[True], PLACED_MARGIN)
    return Orientation(chosen, margins[True], margins[False])


def _likely_poses(spline: Spline, subject: Subject, mean: Floats, mirror: bool) -> list[Pose]:
    if guided := landmark_poses(subject.landmarks, spline.landmarks):
        return guided
    poses = search_poses(spline.warp_samples(mean), subject.samples)
    by_side = [[entry for entry in poses if entry[1].reflects == side] for side in (False, True)]
    allowed_cost = poses[0][0] if mirror else by_side[0][0][0]
    # The best of each side and the runner-up are always warped, so that both margins are known.
    return [
        pose
        for side in by_side
        for rank, (cost, pose) in enumerate(side)
        if cost < RIGID_CUT * allowed_cost or rank <= (side[0][0] == allowed_cost)
    ]


def _margin(rival: Warp, best: Warp) -> float:
    return (rival.energy + ENERGY_FLOOR) / (best.energy + ENERGY_FLOOR)


def _is_as_scanned(warp: Warp) -> bool:
    """Whether the pose is near that in which the subject and the template already lie."""
    return bool(same_pose(warp.pose.rotation, np.eye(3), SCANNER_ANGLE))


def _is_beaten(rival: Warp, best: Warp) -> bool:
    ratio = _margin(rival, best) if _is_as_scanned(rival) else rival.energy / best.energy
    return ratio > CLEAR_MARGIN


def _distinct(warps: list[Warp]) -> list[Warp]:
    """Drop the warps that have converged on the pose of an earlier one."""
    kept: list[Warp] = []
    for warp in warps:
        if not any(same_pose(warp.pose.rotation, other.pose.rotation) for other in kept):
            kept.append(warp)
    return kept
