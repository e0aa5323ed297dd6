"""Procrustes alignment, never reflecting."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh import centroid
from anamode.core.resources import Result, blocks, thread_map, thread_stream

ALIGNMENTS = ("rigid", "similarity", "none")
# The mean has settled when it moves by less than this share of its size.
TOLERANCE = 1e-13
MAX_ROUNDS = 200
_BATCH_VALUES = 700_000  # a millisecond of work, which repays a thread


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


def best_rotations(cross: Floats) -> Floats:
    """The proper rotations R that maximise trace(Rᵀ C), for C = sourceᵀ target (..., 3, 3)."""
    left, _, right = np.linalg.svd(cross)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    rotations: Floats = left @ right
    return rotations


def centre(points: Floats) -> Floats:
    """Move (V, 3) to the origin, in place. By columns it is twice as quick as by rows."""
    for column, middle in zip(points.T, centroid(points), strict=True):
        column -= middle
    return points


def superimpose(source: Floats, target: Floats, scaling: bool = False) -> Similarity:
    """The least-squares motion of `source` (V, 3) onto `target`; to equal size if `scaling`."""
    source_centre, target_centre = centroid(source), centroid(target)
    source, target = source - source_centre, target - target_centre
    rotation = best_rotations(source.T @ target)
    scale = float(np.linalg.norm(target) / np.linalg.norm(source)) if scaling else 1.0
    return Similarity(rotation, scale, target_centre - scale * source_centre @ rotation)


def align_population(shapes: Floats, scaling: bool = False) -> Floats:
    """Generalised Procrustes analysis of (N, V, 3), in place; returns the mean (V, 3).

    The shapes end up centred on the origin, in the principal axes of their mean. With
    `scaling`, each is brought to the population's mean centroid size.
    """
    each_shape(lambda index: centre(shapes[index]), shapes)
    if scaling:
        sizes = np.array(each_shape(lambda index: np.linalg.norm(shapes[index]), shapes))
        shapes *= (sizes.mean() / sizes)[:, None, None]
    mean, rotations = shapes[0].copy(), np.empty((len(shapes), 3, 3))

    def turned_sum(columns: Floats, batch: slice) -> Floats:
        rotations[batch] = best_rotations(cross_products(shapes[batch], columns))
        total: Floats = np.zeros_like(mean)
        for shape, rotation in zip(shapes[batch], rotations[batch], strict=True):
            total += shape @ rotation
        return total

    for _ in range(MAX_ROUNDS):
        sums = thread_stream(partial(turned_sum, mean.T.copy()), _batches(shapes))
        previous, mean = mean, reduce(np.add, sums) / len(shapes)
        # Compared by size, since the mean may drift round without changing shape.
        if abs(np.linalg.norm(mean) / np.linalg.norm(previous) - 1) < TOLERANCE:
            break
    axes = principal_axes(mean)
    rotations = rotations @ axes
    each_shape(lambda index: np.copyto(shapes[index], shapes[index] @ rotations[index]), shapes)
    return np.asarray(mean @ axes)


def cross_products(shapes: Floats, columns: Floats) -> Floats:
    """(N, 3, 3): shapeᵀ target, for (N, V, 3) shapes and a target's contiguous `columns` (3, V).

    A column at a time is three times as quick, and `dot` lets other threads run.
    """
    return np.array([[column.dot(shape) for column in columns] for shape in shapes]).mT


def each_shape(function: Callable[[int], Result], shapes: Floats) -> list[Result]:
    """`function` of each index into (N, V, 3), in threads if there is enough to share."""
    indices = range(len(shapes))
    batches = thread_map(lambda batch: [function(i) for i in indices[batch]], _batches(shapes))
    return [result for batch in batches for result in batch]


def _batches(shapes: Floats) -> list[slice]:
    return blocks(len(shapes), -(-_BATCH_VALUES // shapes[0].size))


def principal_axes(centred: Floats) -> Floats:
    """A proper rotation whose columns are the axes of (V, 3), longest first.

    The first two point towards the vertex that lies farthest along them, so that the axes turn
    with the shape.
    """
    axes: Floats = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    along = centred @ axes
    axes = axes * np.where(along.max(axis=0) >= -along.min(axis=0), 1, -1)
    axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
    return axes
