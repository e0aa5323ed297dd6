"""Poses that may reflect, and the Procrustes fit of many of them at once."""

from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh.cleaning import Surface
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.alignment import Similarity, best_rotations, superimpose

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


def rigid_motions(points: Floats) -> Floats:
    """(6, n, 3): the velocities of points in turns about the axes, then shifts along them."""
    axes = np.eye(3)[:, None]
    return np.concatenate([np.cross(axes, points), np.broadcast_to(axes, (3, *points.shape))])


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
    sides = [IDENTITY, Pose(-np.eye(3), 1.0, np.zeros(3))]
    return [side.then(superimpose(side(source), target, scaling=True)) for side in sides]


def fit_similarities(
    source: Floats, target: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Solve a stack of weighted Procrustes problems, never reflecting.

    `source` and `target` are (S, n, 3) and `weights` (S, n). Returns the scales (S,),
    rotations (S, 3, 3) and shifts (S, 3). The scale is the ratio of the two spreads, which
    poor matches do not shrink as they do the least-squares scale.
    """
    share = (weights / weights.sum(axis=1, keepdims=True))[:, None]
    source_centre, target_centre = share @ source, share @ target
    source, target = source - source_centre, target - target_centre
    rotations = best_rotations((source.swapaxes(1, 2) * share) @ target)
    spreads = [np.vecdot(share[:, 0], np.vecdot(points, points)) for points in (source, target)]
    scales = np.sqrt(spreads[1] / spreads[0])
    shifts = target_centre - scales[:, None, None] * source_centre @ rotations
    return scales, rotations, shifts[:, 0]
