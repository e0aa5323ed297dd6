"""Find the likely poses of a subject on the template, from any starting orientation.

Short runs of similarity ICP start from every way of matching the principal axes and
from rotations spread over the whole sphere, each also as its mirror image. All the runs
advance together as one stack of arrays, and the field narrows as the sampling gets finer.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.correspondence.subject import EVEN_SAMPLES
from anamode.core.shape.correspondence.transforms import Pose, fit_similarities

# (samples, ICP steps, survivors of each handedness) for each stage.
STAGES = ((80, 5, 10), (EVEN_SAMPLES, 7, 4))
# Turns about the long axis, which principal axes cannot fix on a round shaft.
AXIAL_TURNS = 12
# An opening shows the shaft's direction if it has this share of the surface's area.
MIN_OPENING = 0.04
# The distance, in template sizes, that weighs as much as a 60 degree turn of the normal.
NORMAL_WEIGHT = 0.06
# Two poses within this angle, in degrees, lead to the same fit.
SAME_POSE_ANGLE = 25.0


def search_poses(template: SurfaceSamples, subject: SurfaceSamples) -> list[tuple[float, Pose]]:
    """Return distinct maps from the subject to the template with their costs, best first.

    Both handednesses are always among them. The template must have size one.
    """
    scales, turns, shifts = _starts(template, subject)
    for count, steps, survivors in STAGES:
        fixed, moving = template.first(count), subject.first(count)
        for _ in range(steps):
            costs, scales, turns, shifts = _icp_step(fixed, moving, scales, turns, shifts)
        kept = _best_distinct(costs, turns, survivors)
        costs, scales, turns, shifts = costs[kept], scales[kept], turns[kept], shifts[kept]
    return [
        (float(cost), Pose(turn, float(scale), shift))
        for cost, scale, turn, shift in zip(costs, scales, turns, shifts, strict=True)
    ]


def same_pose(turns: Floats, turn: Floats, angle: float = SAME_POSE_ANGLE) -> Bools:
    """Flag those of the (..., 3, 3) orthogonal `turns` within `angle` degrees of `turn`."""
    traces = np.einsum("...ij,ij->...", turns, turn)
    # The trace of a reflection is at most 1, so the other side is never the same pose.
    return np.asarray(traces > 1 + 2 * np.cos(np.radians(angle)))


def _principal_frame(points: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the centre, the axes as columns (longest first) and the variances along them.

    Skewness fixes the axes' signs, so the starts turn, and reflect, with the input.
    """
    centre = points.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(points.T))
    along = (points - centre) @ axes
    axes *= np.where((along * along * along).sum(axis=0) < 0, -1, 1)
    return centre, axes[:, ::-1], variances[::-1]


def _starts(template: SurfaceSamples, subject: SurfaceSamples) -> tuple[Floats, Floats, Floats]:
    """Return the scales (S,), turns (S, 3, 3) and shifts (S, 3) that ICP starts from."""
    centre, axes, variances = _principal_frame(template.points)
    own_centre, own_axes, own_variances = _principal_frame(subject.points)
    angles = [(360 * k / AXIAL_TURNS, end) for end in (0, 180) for k in range(AXIAL_TURNS)]
    axial = Rotation.from_euler("xy", angles, degrees=True).as_matrix()
    spread = Rotation.create_group("I").as_matrix()

    def both_sides(rotations: Floats, frame: Floats) -> Floats:
        return np.asarray(frame @ np.concatenate([rotations, rotations * [1, 1, -1]]) @ axes.T)

    turns = both_sides(np.concatenate([axial, spread]), own_axes)
    scale = np.sqrt(variances.sum() / own_variances.sum())
    starts = [(np.full(len(turns), scale), turns, centre - scale * own_centre @ turns)]
    is_cut = template.to_rim is not None or subject.to_rim is not None
    for frame in _shaft_frames(subject, own_axes) if is_cut else ():
        # A cut bone has the girth of a whole one but not its centre: line up either end.
        turns = both_sides(axial, frame)
        scale = np.sqrt(variances[1:].sum() / (subject.points @ frame[:, 1:]).var(0, ddof=1).sum())
        shifts = centre - scale * own_centre @ turns
        for axis in (axes[:, 0], -axes[:, 0]):
            reach = scale * (subject.points[:EVEN_SAMPLES] @ (turns @ axis).T).max(axis=0)
            gaps = (template.points @ axis).max() - reach - shifts @ axis
            starts.append((np.full(len(turns), scale), turns, shifts + gaps[:, None] * axis))
    scales, turns, shifts = (np.concatenate(part) for part in zip(*starts, strict=True))
    return scales, turns, shifts


def _shaft_frames(subject: SurfaceSamples, axes: Floats) -> list[Floats]:
    """Axes whose first may run along the shaft: the principal `axes`, and those of an opening.

    The end of a bone may be wider than it is long, but its mean normal points away from its cut.
    """
    outward = subject.normals.mean(axis=0)
    if subject.to_rim is None or np.linalg.norm(outward) < MIN_OPENING:
        return [axes]
    turn = Rotation.align_vectors(outward, axes[:, 0])[0]
    return [axes, turn.as_matrix() @ axes]


def _nearest(queries: Floats, sites: Floats) -> tuple[Ints, Floats]:
    """Return each query's nearest site and its squared distance, for stacks of small sets."""
    # One matrix product gives |s|² - 2 q·s, and beats a tree at these sizes.
    padded = np.concatenate([queries, np.ones_like(queries[..., :1])], axis=-1)
    lifted = np.concatenate([-2 * sites, (sites * sites).sum(axis=-1, keepdims=True)], axis=-1)
    table = padded @ np.ascontiguousarray(lifted.swapaxes(-1, -2))
    nearest = table.argmin(axis=-1)
    least = np.take_along_axis(table, nearest[..., None], axis=-1)[..., 0]
    return nearest, np.maximum(least + np.vecdot(queries, queries), 0)


def _icp_step(
    fixed: SurfaceSamples, moving: SurfaceSamples, scales: Floats, turns: Floats, shifts: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Match both ways by position and normal; return the costs and the improved poses."""
    points = moving.points @ (scales[:, None, None] * turns) + shifts[:, None]
    features = np.concatenate(
        [points, NORMAL_WEIGHT * moving.normals @ turns], axis=-1, dtype=np.float32
    )
    targets = np.hstack([fixed.points, NORMAL_WEIGHT * fixed.normals], dtype=np.float32)
    forward, forward_squares = _nearest(features, targets)
    backward, backward_squares = _nearest(targets, features)
    moved_back = (fixed.points - shifts[:, None]) @ (turns.mT / scales[:, None, None])
    overhang = np.hstack([fixed.overhang(forward, points), moving.overhang(backward, moved_back)])
    # Never quite zero, so that a run that has slid off the template stays finite.
    weights = np.where(overhang, 1e-3, 1.0)
    squares = np.hstack([forward_squares, backward_squares])
    overlaps = weights.mean(axis=1)
    costs = (weights * squares).mean(axis=1) / overlaps**2

    sources = np.hstack([points, np.take_along_axis(points, backward[..., None], axis=1)])
    matched = np.hstack([fixed.points[forward], np.broadcast_to(fixed.points, points.shape)])
    growth, rotations, moves = fit_similarities(sources, matched, weights)
    shifts = growth[:, None] * (shifts[:, None] @ rotations)[:, 0] + moves
    return costs, scales * growth, turns @ rotations, shifts


def _best_distinct(costs: Floats, turns: Floats, count: int) -> list[int]:
    """Return the indices of the `count` best distinct poses of each handedness, best first."""
    reflects = np.linalg.det(turns) < 0
    available = np.ones(len(costs), dtype=bool)
    kept: list[int] = []
    for index in np.argsort(costs, kind="stable"):
        if available[index]:
            kept.append(int(index))
            available &= ~same_pose(turns, turns[index])
            if np.count_nonzero(reflects[kept] == reflects[index]) == count:
                available &= reflects != reflects[index]
    return kept
