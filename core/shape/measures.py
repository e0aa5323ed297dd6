"""Measures of modes: how much of the surface they move, how alike and how stable they are.

`weights` (V,) are the vertices' shares of the surface, and sum to one.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.mesh import vertex_areas
from anamode.core.shape.alignment import pose_directions

# The share of a mode's squared movement that its extent holds.
HELD = 0.9


def surface_shares(points: Floats, faces: Ints, used: Bools) -> Floats:
    """(V,): each vertex's share of the area of the `used` part. Landmarks count equally."""
    areas = vertex_areas(points, faces[used[faces].all(axis=1)])
    shares = areas if areas.any() else used.astype(float)
    return np.asarray(shares / shares.sum())


def extents(modes: Floats, weights: Floats) -> Floats:
    """(L,): the least share of the surface that holds 90% of the squares of `modes` (L, V, k)."""
    squares = np.einsum("lvi,lvi->lv", modes, modes)
    order = np.argsort(-squares, axis=1)
    areas = weights[order]
    parts = np.take_along_axis(squares, order, axis=1) * areas
    before = np.cumsum(parts, axis=1) - parts
    lacking = np.clip(HELD * parts.sum(axis=1, keepdims=True) - before, 0, parts)
    return np.asarray(np.vecdot(areas, lacking / np.where(parts > 0, parts, 1)))


def orthonormal_poses(points: Floats, weights: Floats, align: str) -> Floats:
    """(P, V, 3): the motions that alignment undoes, times the root of `weights`; orthonormal."""
    fields = pose_directions(points, align) * np.repeat(np.sqrt(weights), 3)
    return np.asarray(np.linalg.qr(fields.T)[0].T.reshape(-1, *points.shape))


def without_pose(fields: Floats, points: Floats, weights: Floats, align: str) -> Floats:
    """(L, 3V): `fields` (L, V, 3) less the pose that best explains each, times √`weights`."""
    poses = orthonormal_poses(points, weights, align).reshape(-1, points.size)
    flat = (fields * np.sqrt(weights)[:, None]).reshape(len(fields), -1)
    flat -= flat @ poses.T @ poses
    return np.asarray(flat)


def cosines(first: Floats, second: Floats) -> Floats:
    """(L, M): the cosine of each of fields (L, ...) with each of (M, ...); 0 for a zero field.

    Without its sign, this is Tucker's congruence.
    """
    first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    norms = np.sqrt(np.outer(np.vecdot(first, first), np.vecdot(second, second)))
    return np.asarray(first @ second.T / np.where(norms > 0, norms, 1))


def shuffles(deviations: Floats, count: int, seed: int) -> Iterator[Ints]:
    """`count` random orders of subjects (N, ...), which ignore the order that they came in."""
    flat = deviations.reshape(len(deviations), -1)
    ranked, random = np.argsort(np.vecdot(flat, flat)), np.random.default_rng(seed)
    return (random.permutation(ranked) for _ in range(count))


def found_again(modes: Floats, halves: Sequence[Floats], weights: Floats) -> Floats:
    """(L,): each mode's congruence with its best match in each half's modes; the lesser of them."""
    root = np.sqrt(weights)[:, None]
    matches = [np.abs(cosines(modes * root, half * root)).max(axis=1) for half in halves]
    return np.asarray(np.min(matches, axis=0))
