"""Poses, and the search for those in which one surface may lie on another.

A part has neither the centre nor the axes of the whole. So a point of the smaller surface is laid
on points all over the larger, at every turn about the normal, and short runs of rigid ICP narrow
the field. All the runs advance together, as one stack of arrays.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

from anamode.core.arrays import Floats
from anamode.core.mesh import lengths, unit
from anamode.core.mesh.cleaning import Surface
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.alignment import Similarity, superimpose

SITES, TURNS = 100, 12
# (samples, ICP steps, survivors) for each stage.
STAGES = ((16, 2, 240), (48, 5, 48), (160, 5, 48))
# The nearest sample is tabulated on a grid of this many cells, with this margin in sizes.
CELLS, MARGIN = 200_000, 0.1
# A point has half its weight at this distance, in sizes, or if its normal is off by 60 degrees.
REACH = 0.06
# Two poses are one if they are within this angle, in degrees, and this distance, in sizes.
SAME_ANGLE, SAME_PLACE = 25.0, 0.08
# Landmarks fix a pose if their second spread is this share of their first. A femur's have 0.15.
MIN_BREADTH = 0.05


@dataclass(frozen=True)
class Pose(Similarity):
    """A similarity whose `rotation` may include a reflection."""

    @property
    def reflects(self) -> bool:
        return bool(np.linalg.det(self.rotation) < 0)

    def then(self, other: Similarity) -> "Pose":
        """This map followed by `other`."""
        return Pose(self.rotation @ other.rotation, self.scale * other.scale, other(self.shift))

    def surface(self, surface: Surface) -> Surface:
        """The surface in the new frame, still facing outward after a reflection."""
        order = slice(None, None, -1 if self.reflects else 1)
        faces, neighbours = (
            np.ascontiguousarray(a[:, order]) for a in (surface.faces, surface.neighbours)
        )
        return replace(surface, points=self(surface.points), faces=faces, neighbours=neighbours)

    def samples(self, samples: SurfaceSamples) -> SurfaceSamples:
        """The samples in the new frame."""
        to_rim = None if samples.to_rim is None else samples.to_rim @ (self.scale * self.rotation)
        normals = samples.normals @ self.rotation
        return SurfaceSamples(self(samples.points), normals, samples.size * self.scale, to_rim)

    def inverse(self) -> "Pose":
        return Pose(**vars(super().inverse()))


IDENTITY = Pose(np.eye(3), 1.0, np.zeros(3))
SIDES = (IDENTITY, Pose(-np.eye(3), 1.0, np.zeros(3)))


def motions(points: Floats) -> Floats:
    """(7, n, 3): the velocities of points in turns about the axes, shifts along them and growth."""
    axes = np.eye(3)[:, None]
    shifts = np.broadcast_to(axes, (3, *points.shape))
    return np.concatenate([np.cross(axes, points), shifts, points[None]])


def normalising(samples: SurfaceSamples) -> Pose:
    """The map that centres a surface and gives it unit area."""
    return Pose(np.eye(3), 1 / samples.size, -samples.points.mean(axis=0) / samples.size)


def landmark_poses(source: Floats, target: Floats) -> list[Pose]:
    """The similarity between two (K, 3) sets without and with a reflection.

    There is none if the landmarks that both have are too few or too nearly in a line.
    """
    shared = np.isfinite(source + target).all(axis=1)
    if np.count_nonzero(shared) < 3:
        return []
    source, target = source[shared], target[shared]
    spreads = np.linalg.svd(target - target.mean(axis=0), compute_uv=False)
    if spreads[1] <= MIN_BREADTH * spreads[0] or not np.ptp(source, axis=0).any():
        return []
    return [side.then(superimpose(side(source), target, scaling=True)) for side in SIDES]


def is_turned(first: Pose, second: Pose, degrees: float = SAME_ANGLE) -> bool:
    """Whether two poses differ by a greater angle, or in side."""
    return bool(np.vdot(first.rotation, second.rotation) < 1 + 2 * np.cos(np.radians(degrees)))


def distinct(poses: Sequence[Pose], samples: SurfaceSamples) -> list[int]:
    """The indices of the poses that put a surface somewhere other than any before them do."""
    centre = samples.points.mean(axis=0)
    places, kept = np.array([pose(centre) for pose in poses]), list[int]()
    for index, pose in enumerate(poses):
        near = np.compress(lengths(places[kept] - places[index]) < SAME_PLACE, kept)
        if all(is_turned(pose, poses[other]) for other in near):
            kept.append(index)
    return kept


class PoseSearch:
    """Lays other surfaces on one `fixed` surface."""

    def __init__(self, fixed: SurfaceSamples) -> None:
        # In its principal axes, the grid turns with the surface and is no larger than it must be.
        axes = np.linalg.eigh(np.cov(fixed.points.T))[1]
        self._frame = normalising(fixed).then(Pose(axes * np.linalg.det(axes), 1.0, np.zeros(3)))
        self._fixed = fixed = self._frame.samples(fixed)
        self._corner = fixed.points.min(axis=0) - MARGIN
        extent = np.ptp(fixed.points, axis=0) + 2 * MARGIN
        self._cell = np.cbrt(extent.prod() / CELLS)
        owners = np.full(np.ceil(extent / self._cell).astype(int), -1)
        cells = ((fixed.points - self._corner) / self._cell).astype(int)
        owners[tuple(cells.T)] = np.arange(len(cells))
        sources = distance_transform_edt(owners < 0, return_distances=False, return_indices=True)
        self._nearest = owners[tuple(np.asarray(sources))]

    def __call__(self, moving: SurfaceSamples, scale: float) -> list[tuple[float, Pose]]:
        """Distinct poses of both sides that have this scale, with their costs, best first."""
        centred = normalising(moving)
        resized = Pose(np.eye(3), scale * self._frame.scale / centred.scale, np.zeros(3))
        found = [
            (cost, pose.then(self._frame.inverse()))
            for side in SIDES
            for cost, pose in self._search(moving, centred.then(resized).then(side))
        ]
        return sorted(found, key=lambda entry: entry[0])

    def _search(self, moving: SurfaceSamples, start: Pose) -> list[tuple[float, Pose]]:
        placed = start.samples(moving.first(STAGES[-1][0]))
        turns, shifts = self._starts(placed)
        for count, steps, survivors in STAGES:
            for _ in range(steps):
                costs, turns, shifts = self._icp_step(placed.first(count), turns, shifts)
            best = np.argsort(costs, kind="stable")[:survivors]
            costs, turns, shifts = costs[best], turns[best], shifts[best]
        poses = [Pose(turn, 1.0, shift) for turn, shift in zip(turns, shifts, strict=True)]
        return [(float(costs[n]), start.then(poses[n])) for n in distinct(poses, placed)]

    def _starts(self, moving: SurfaceSamples) -> tuple[Floats, Floats]:
        """The turns (S, 3, 3) and shifts (S, 3) that lay two points of `moving` on each site.

        They are near its middle and face opposite ways, so they are not both on a break.
        """
        fixed, distances = self._fixed, lengths(moving.points)
        first = distances.argmin()
        second = (distances + moving.size * (moving.normals @ moving.normals[first])).argmin()
        own = _frames(moving.normals[[first, second]], np.linalg.eigh(np.cov(moving.points.T))[1])
        spins = Rotation.from_rotvec(np.outer(np.arange(TURNS), [2 * np.pi / TURNS, 0, 0]))
        sites = spins.as_matrix() @ _frames(fixed.normals[:SITES], np.eye(3))[:, None]
        turns = own.mT[:, None, None] @ sites
        anchors = np.einsum("ai,astij->astj", moving.points[[first, second]], turns)
        return turns.reshape(-1, 3, 3), (fixed.points[:SITES, None] - anchors).reshape(-1, 3)

    def _icp_step(
        self, moving: SurfaceSamples, turns: Floats, shifts: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The costs (S,) of a stack of rigid motions, and the motions after one step."""
        fixed, points = self._fixed, moving.points @ turns + shifts[:, None]
        cells = np.moveaxis(((points - self._corner) / self._cell).astype(int), -1, 0)
        matches = self._nearest.take(
            np.ravel_multi_index(tuple(cells), self._nearest.shape, mode="clip")
        )
        offsets = fixed.points.take(matches, axis=0) - points
        normals = fixed.normals.take(matches, axis=0)
        agreement = np.einsum("sni,sni->sn", moving.normals @ turns, normals)
        squares = (lengths(offsets) / REACH) ** 2 + 2 * (1 - agreement)
        weights = 1 / (1 + squares)
        weights /= weights.sum(axis=1, keepdims=True)

        # The step of a rigid body that the offsets pull on, worked out in its own frame.
        pulls = (offsets * weights[..., None]) @ turns.mT
        moments = moving.points.T @ pulls
        torques = (moments - moments.mT)[:, [1, 2, 0], [2, 0, 1]]
        spread = moving.points.T @ moving.points / len(moving.points)
        spins = torques @ np.linalg.inv(np.trace(spread) * np.eye(3) - spread)
        shifts = shifts + (weights[:, None] @ offsets)[:, 0]
        turns = Rotation.from_rotvec(spins).as_matrix().mT @ turns
        return np.log1p(squares).mean(axis=1), turns, shifts


def _frames(normals: Floats, axes: Floats) -> Floats:
    """(n, 3, 3) rotations whose first rows are the normals; the second turn with the `axes`."""
    across = unit(np.cross(normals, axes.T[np.abs(normals @ axes).argmin(axis=-1)]))
    return np.stack([normals, across, np.cross(normals, across)], axis=-2)
