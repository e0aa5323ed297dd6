"""Find the likely places of a fragment on a whole shape, at its own size.

A fragment has neither the centre nor the axes of the whole. So its middle is laid on points all
over the shape, at every turn about the normal, and short runs of rigid ICP narrow the field.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

from anamode.core.arrays import Floats, Ints
from anamode.core.mesh import lengths, unit
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.correspondence.pose import NORMAL_WEIGHT, same_pose
from anamode.core.shape.correspondence.transforms import Pose, fit_similarities

SITES, TURNS = 200, 12
# (samples, ICP steps, survivors) for each stage.
STAGES = ((24, 2, 500), (64, 6, 500))
# The nearest of the shape's samples is tabulated on a grid of this many cells, with this margin.
CELLS, MARGIN = 200_000, 0.1
# Two places are one if their turns agree and their centres are this near, in the shape's size.
SAME_PLACE = 0.08
# What a point beyond a cut of the shape costs: as much as one at this distance from it.
OVERHANG = 0.05


class Placer:
    """Places fragments on one shape, which has size one."""

    def __init__(self, shape: SurfaceSamples) -> None:
        self._shape = shape
        self._axes = np.linalg.eigh(np.cov(shape.points.T))[1]
        along = shape.points @ self._axes
        self._corner, extent = along.min(axis=0) - MARGIN, np.ptp(along, axis=0) + 2 * MARGIN
        self._cell = np.cbrt(extent.prod() / CELLS)
        owners = np.full(np.ceil(extent / self._cell).astype(int), -1)
        owners[tuple(((along - self._corner) / self._cell).astype(int).T)] = np.arange(len(along))
        sources = distance_transform_edt(owners < 0, return_distances=False, return_indices=True)
        self._nearest = owners[tuple(np.asarray(sources))]

    def search(self, fragment: SurfaceSamples, start: Pose, count: int) -> list[Pose]:
        """The `count` best distinct places that are a rigid motion away from `start`."""
        fragment, shape = start.samples(fragment), self._shape
        middle = lengths(fragment.points - fragment.points.mean(axis=0)).argmin()
        angles = np.arange(TURNS)[:, None] * (2 * np.pi / TURNS)
        spins = Rotation.from_rotvec(angles * [1, 0, 0]).as_matrix()
        own = _frames(fragment.normals[middle], np.linalg.eigh(np.cov(fragment.points.T))[1])
        sites = _frames(shape.normals[:SITES], self._axes)
        turns: Floats = (own.T @ spins @ sites[:, None]).reshape(-1, 3, 3)
        shifts = np.repeat(shape.points[:SITES], TURNS, axis=0) - fragment.points[middle] @ turns
        for samples, steps, survivors in STAGES:
            for _ in range(steps):
                costs, turns, shifts = self._icp_step(fragment.first(samples), turns, shifts)
            kept = np.argsort(costs, kind="stable")[:survivors]
            turns, shifts = turns[kept], shifts[kept]
        poses = [Pose(turn, 1.0, shift) for turn, shift in zip(turns, shifts, strict=True)]
        return [start.then(poses[index]) for index in distinct(poses, fragment, count)]

    def _icp_step(
        self, fragment: SurfaceSamples, turns: Floats, shifts: Floats
    ) -> tuple[Floats, Floats, Floats]:
        points = fragment.points @ turns + shifts[:, None]
        cells = ((points @ self._axes - self._corner) / self._cell).astype(int)
        flat = np.ravel_multi_index(
            tuple(np.moveaxis(cells, -1, 0)), self._nearest.shape, mode="clip"
        )
        matches: Ints = self._nearest.take(flat)
        goals = self._shape.points.take(matches, axis=0)
        agreement = np.vecdot(fragment.normals @ turns, self._shape.normals.take(matches, axis=0))
        squares = lengths(goals - points) ** 2 + 2 * NORMAL_WEIGHT**2 * (1 - agreement)
        overhang = self._shape.overhang(matches, points)
        weights = np.where(overhang, 1e-3, 1.0)
        sources = np.broadcast_to(fragment.points, points.shape)
        turns = fit_similarities(sources, goals, weights)[1]
        offsets = (goals - fragment.points @ turns) * weights[..., None]
        shifts = offsets.sum(axis=1) / weights.sum(axis=1, keepdims=True)
        return np.where(overhang, OVERHANG**2, squares).mean(axis=1), turns, shifts


def distinct(poses: Sequence[Pose], fragment: SurfaceSamples, count: int) -> list[int]:
    """The indices of the first `count` poses that put a fragment in different places."""
    centre = fragment.points.mean(axis=0)
    turns = np.array([pose.rotation for pose in poses])
    centres = np.array([pose(centre) for pose in poses])
    available, kept = np.ones(len(poses), bool), list[int]()
    while available.any() and len(kept) < count:
        kept.append(best := int(available.argmax()))
        available &= ~same_pose(turns, turns[best]) | (
            lengths(centres - centres[best]) > SAME_PLACE
        )
    return kept


def _frames(normals: Floats, axes: Floats) -> Floats:
    """(..., 3, 3) rotations whose first rows are the normals; the second turn with the `axes`."""
    across = unit(np.cross(normals, axes.T[np.abs(normals @ axes).argmin(axis=-1)]))
    return np.stack([normals, across, np.cross(normals, across)], axis=-2)
