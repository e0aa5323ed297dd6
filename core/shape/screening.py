"""Finding subjects that would spoil a model: scrambled, mirrored, misplaced or unusual.

Each subject is set against a typical one, on the vertices that both have.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.mesh import centroid, lengths
from anamode.core.shape.alignment import (
    REFLECTION,
    best_rotations,
    centred,
    centroid_size,
    superimpose,
)
from anamode.core.shape.completion import MIN_POINTS
from anamode.core.shape.outliers import MIN_SUBJECTS, lower_median, refuse, warn_unusual

# Real femurs and SPHARM-PDM shapes correlate at over 0.9, and no edge of theirs is more than
# about three times its usual length.
MIN_CORRELATION = 0.5
MAX_EDGE_STRETCH = 12.0
MAX_MEAN_EDGE_STRETCH = 2.5
# A subject is mirrored if its mirror image is nearer the others by this factor.
MIRROR_ADVANTAGE = 0.7
# In median Procrustes distances. Past the second, a point or two may not be the whole cause.
UNUSUAL_DISTANCE, STRAY_DISTANCE = 3.5, 6.0
# What people write for a missing point, besides equal coordinates of zero or less.
MISSING_CODES = (-99999, -9999, -999, -99, 999, 9999, 99999)
# The norm is set by this many subjects, so that one or two bad ones can't set it.
_REFERENCES = 5


@dataclass(frozen=True)
class Shape:
    """`points` (V, 3), of which those that are `observed` (V,) are data."""

    points: Floats
    observed: Bools

    def beside(self, other: "Shape") -> tuple[Floats, Floats]:
        """The points that both have: its own, and the other's."""
        both = self.observed & other.observed
        return (
            (self.points, other.points) if both.all() else (self.points[both], other.points[both])
        )


def screen(
    shapes: Sequence[Shape], faces: Ints, names: Sequence[str], reference: Shape | None = None
) -> Floats:
    """Refuse bad subjects by name, warn of unusual ones, and return their relative sizes.

    The norm is the population itself, or a model's mean as the `reference`.
    """
    for shape, name in zip(shapes, names, strict=True):
        _require_points(shape, name)
    references = [reference] if reference else _references(shapes)
    if not len(faces):
        for shape, name in zip(shapes, names, strict=True):
            _refuse_codes(shape, name, references)
    typical = max(references, key=lambda one: _compare(references, one)[:2].max(axis=0).sum())
    direct, mirror, sizes = _compare(shapes, typical)
    others = "the model's" if reference else "the others"
    refuse(sizes == 0, names, f"it has under {MIN_POINTS} points in common with {others}.")

    scrambled = np.maximum(direct, mirror) < MIN_CORRELATION
    advice = "Check their order, and mark any missing one as NA."
    if len(faces):
        scrambled |= _torn(shapes, sizes, faces, references, _compare(references, typical)[2])
        advice = "Run `anamode correspond` first."
    refuse(
        scrambled,
        names,
        f"its vertices are not in correspondence with {others}: they are scrambled, or of "
        f"another object. {advice}",
    )
    distance, mirror_distance = np.sqrt(np.clip(1 - np.stack([direct, mirror]) ** 2, 1e-12, 1))
    usual = max(float(lower_median(np.minimum(distance, mirror_distance))), 1e-4)
    mirrored = mirror_distance < MIRROR_ADVANTAGE * distance
    repair = "Run `anamode correspond --mirror`" if len(faces) else "Negate its x"
    if not len(faces) and not reference:  # a few points near a plane can pass through it by chance
        mirrored &= distance > 2 * usual
    refuse(
        ~mirrored if not reference and mirrored.mean() > 0.5 else mirrored,
        names,
        f"it is a mirror image of {others} (the other side?) and is not marked as mirrored. "
        f"{repair}, or leave it out.",
    )
    if not reference and len(shapes) >= MIN_SUBJECTS:
        for index in np.flatnonzero(distance > UNUSUAL_DISTANCE * usual).tolist():
            if distance[index] > STRAY_DISTANCE * usual and not len(faces):
                _refuse_strays(shapes[index], names[index], typical, UNUSUAL_DISTANCE * usual)
            warn_unusual(names[index], "shape")
    return np.asarray(sizes)


def faces_within(faces: Ints, vertices: Bools) -> Ints:
    """The triangles whose corners are all among `vertices` (V,)."""
    return faces if vertices.all() else faces[vertices[faces].all(axis=1)]


def _require_points(shape: Shape, name: str) -> None:
    points, _ = shape.beside(shape)
    if not np.abs(points).max(initial=0) < 1e30:
        bad = np.flatnonzero(shape.observed & ~(np.abs(shape.points) < 1e30).all(axis=1))[0]
        raise AnamodeError(
            f"{name}: vertex {bad} is not finite or is absurdly far. If it is missing, mark it as "
            "not observed."
        )
    if len(points) < MIN_POINTS:
        raise AnamodeError(
            f"{name}: it has {len(points)} point(s), and a shape needs {MIN_POINTS}."
        )
    if np.array_equal(points[1:], points[:-1]):
        raise AnamodeError(f"{name}: all its vertices are at one point.")


def _references(shapes: Sequence[Shape]) -> list[Shape]:
    """A few subjects, spread through the more complete half."""
    counts = [np.count_nonzero(shape.observed) for shape in shapes]
    least = np.median(counts)
    whole = [shape for shape, count in zip(shapes, counts, strict=True) if count >= least]
    return whole[:: max(len(whole) // _REFERENCES, 1)][:_REFERENCES]


def _compare(shapes: Sequence[Shape], other: Shape) -> Floats:
    """(3, N): each shape's correlation with `other`, turned and then reflected, and relative size.

    All are zero where the two share too few points.
    """
    crosses, sizes = np.zeros((len(shapes), 3, 3)), np.zeros(len(shapes))
    other = Shape(other.points - centroid(other.points[other.observed]), other.observed)
    whole_size = centroid_size(other.points[other.observed])
    for index, shape in enumerate(shapes):
        own, target = shape.beside(other)
        if len(own) >= MIN_POINTS:
            own = centred(own)
            size = np.linalg.norm(own)
            target_size = whole_size if target is other.points else centroid_size(target)
            if size * target_size > 0:
                crosses[index], sizes[index] = (
                    own.T @ target / size / target_size,
                    size / target_size,
                )
    both_ways = np.stack([crosses, REFLECTION[:, None] * crosses])
    return np.vstack([np.sum(best_rotations(both_ways) * both_ways, axis=(2, 3)), sizes])


def _misfits(shape: Shape, other: Shape, fitted: Bools) -> Floats:
    """(V,): distances in units of size once the `fitted` points are superimposed; 0 if missing."""
    own, target = Shape(shape.points, shape.observed & fitted).beside(other)
    if len(own) < MIN_POINTS or not centroid_size(own) * centroid_size(target) > 0:
        return np.zeros(len(fitted))
    distances = lengths(superimpose(own, target, scaling=True)(shape.points) - other.points)
    return np.where(shape.observed & other.observed, distances, 0) / centroid_size(target)


def _refuse_codes(shape: Shape, name: str, references: Sequence[Shape]) -> None:
    """A point is a code for "missing" if it looks like one, and is far from where it belongs."""
    points = shape.points[:, : 3 if shape.points[shape.observed, 2].any() else 2]
    level, coded = np.ptp(points, axis=1) == 0, np.isin(points, MISSING_CODES).any(axis=1)
    suspect = shape.observed & (coded | (level & (points[:, 0] <= 0)))
    if not suspect.any():
        return
    misfits = np.array(
        [_misfits(shape, other, ~suspect) for other in references if other is not shape]
    )
    least = np.maximum(2 * misfits[:, ~suspect].max(axis=1, initial=0), 0.1 / len(points) ** 0.5)
    far = (misfits > least[:, None]).mean(axis=0) >= 0.5
    for index in np.flatnonzero(suspect & (far | (level & coded))):
        raise AnamodeError(
            f"{name}: point {index + 1} is at ({', '.join(f'{x:g}' for x in points[index])}), "
            "which is a code for a missing point and not a place. Write NA for it, in a TPS, CSV "
            "or Morpho file, or leave the subject out."
        )


def _refuse_strays(shape: Shape, name: str, typical: Shape, usual: float) -> None:
    """One point that is misplaced, or two that are swapped, in a shape that is otherwise usual."""
    kept = shape.observed.copy()
    for _ in range(min(2, int(kept.sum()) - MIN_POINTS - 1)):
        kept[np.argmax(_misfits(shape, typical, kept) * kept)] = False
        if np.linalg.norm(_misfits(shape, typical, kept)[kept]) < usual:
            strays = " and ".join(map(str, np.flatnonzero(shape.observed & ~kept) + 1))
            raise AnamodeError(
                f"{name}: it is far out of place at point {strays}, and like the others elsewhere. "
                "Correct that, or mark it as missing."
            )


def _torn(
    shapes: Sequence[Shape],
    sizes: Floats,
    faces: Ints,
    references: Sequence[Shape],
    reference_sizes: Floats,
) -> Bools:
    """Whose edges are far longer than the references'. One edge at each vertex is enough."""
    neighbour = np.arange(len(references[0].points))
    neighbour[faces] = faces[:, [1, 2, 0]]

    def edge_lengths(shape: Shape, size: float) -> Floats:
        edges = lengths(shape.points - shape.points.take(neighbour, axis=0)) / (size or np.nan)
        return np.where(shape.observed & shape.observed[neighbour], edges, np.nan)

    # NaN sorts last, so an edge that most references lack is not judged.
    usual = lower_median(np.array(list(map(edge_lengths, references, reference_sizes))))
    longest = MAX_EDGE_STRETCH * np.maximum(usual, np.nansum(usual) / len(usual))

    def is_torn(shape: Shape, size: float) -> bool:
        edges = edge_lengths(shape, size)
        known = np.isfinite(edges + usual)
        stretched = edges.sum(where=known) > MAX_MEAN_EDGE_STRETCH * usual.sum(where=known)
        return bool(stretched or (edges > longest).any())

    return np.array(list(map(is_torn, shapes, sizes)))
