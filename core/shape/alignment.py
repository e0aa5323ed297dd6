"""Procrustes alignment, never reflecting. Shapes that lie in the plane z = 0 stay in it."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh import centroid

REFLECTION = np.array([-1.0, 1.0, 1.0])
# The mean has settled when it moves by less than this share of its size.
TOLERANCE = 1e-13
MAX_ROUNDS = 200


@dataclass(frozen=True)
class Similarity:
    """The map x → scale · x @ rotation + shift, for row vectors."""

    rotation: Floats
    scale: float
    shift: Floats

    def __call__(self, points: Floats) -> Floats:
        return points @ (self.scale * self.rotation) + self.shift

    def inverse(self) -> "Similarity":
        back = self.rotation.T
        return Similarity(back, 1 / self.scale, -self.shift @ back / self.scale)


IDENTITY = Similarity(np.eye(3), 1.0, np.zeros(3))


def best_rotations(cross: Floats) -> Floats:
    """The proper rotations R that maximise trace(Rᵀ C), for C = sourceᵀ target (..., 3, 3)."""
    if not cross[..., 2].any() and not cross[..., 2, :].any():
        # Turning a flat shape over would mirror it.
        sine, cosine = cross[..., 0, 1] - cross[..., 1, 0], cross[..., 0, 0] + cross[..., 1, 1]
        return _about_z(np.arctan2(sine, cosine))
    left, _, right = np.linalg.svd(cross)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    rotations: Floats = left @ right
    return rotations


def _about_z(angles: Floats) -> Floats:
    cosine, sine, zero = np.cos(angles), np.sin(angles), np.zeros_like(angles)
    entries = np.stack([cosine, sine, zero, -sine, cosine, zero, zero, zero, zero + 1], axis=-1)
    return entries.reshape(*np.shape(angles), 3, 3)


def centred(points: Floats) -> Floats:
    """(V, 3) about their centroid. `mean` would add a second to a study of 1,000 bones."""
    return points - np.ones(len(points)) @ points / len(points)


def centroid_size(points: Floats) -> float:
    """The root of the summed squared distances of (V, 3) from their centroid."""
    return float(np.linalg.norm(centred(points)))


def superimpose(source: Floats, target: Floats, scaling: bool = False) -> Similarity:
    """The least-squares motion of `source` (V, 3) onto `target`; to equal size if `scaling`."""
    source_centre, target_centre = centroid(source), centroid(target)
    source, target = source - source_centre, target - target_centre
    rotation = best_rotations(source.T @ target)
    scale = float(np.linalg.norm(target) / np.linalg.norm(source)) if scaling else 1.0
    return Similarity(rotation, scale, target_centre - scale * source_centre @ rotation)


def motion_onto(source: Floats, target: Floats, align: str) -> Similarity:
    """`superimpose`, as far as the alignment "rigid", "similarity" or "none" allows."""
    return IDENTITY if align == "none" else superimpose(source, target, align == "similarity")


def align_population(shapes: Floats, scaling: bool = False) -> Floats:
    """Generalised Procrustes analysis of (N, V, 3), in place; returns the mean (V, 3).

    The shapes end up centred on the origin, in the principal axes of their mean. With
    `scaling`, each is brought to the population's mean centroid size.
    """
    for shape in shapes:
        shape[:] = centred(shape)
    if scaling:
        sizes = np.array([np.linalg.norm(shape) for shape in shapes])
        shapes *= (sizes.mean() / sizes)[:, None, None]
    mean = shapes[0].copy()
    for _ in range(MAX_ROUNDS):
        rotations = best_rotations(shapes.mT @ mean)
        previous, mean = mean, sum(map(np.matmul, shapes, rotations), 0 * mean) / len(shapes)
        # Compared by size, since the mean may drift round without changing shape.
        if abs(np.linalg.norm(mean) / np.linalg.norm(previous) - 1) < TOLERANCE:
            break
    axes = principal_axes(mean)
    for shape, rotation in zip(shapes, rotations @ axes, strict=True):
        shape[:] = shape @ rotation
    return np.asarray(mean @ axes)


def principal_axes(points: Floats) -> Floats:
    """A proper rotation whose columns are the axes of centred (V, 3), longest first.

    The first two point towards the vertex that lies farthest along them, so that the axes turn
    with the shape.
    """
    axes: Floats = np.linalg.eigh(points.T @ points)[1][:, ::-1]
    along = points @ axes
    axes = axes * np.where(along.max(axis=0) >= -along.min(axis=0), 1, -1)
    if not points[:, 2].any():
        return _about_z(-np.arctan2(axes[1, 0], axes[0, 0]))
    axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
    return axes


def pose_directions(points: Floats, align: str) -> Floats:
    """(P, 3n), orthonormal: the small displacements of `points` (n, 3) that alignment undoes."""
    if align == "none":
        return np.empty((0, points.size))
    arms = centred(points)
    fields = [np.broadcast_to(axis, points.shape) for axis in np.eye(3)]
    fields += [np.cross(axis, arms) for axis in np.eye(3)] + [arms] * (align == "similarity")
    return np.linalg.qr(np.reshape(fields, (len(fields), -1)).T)[0].T
