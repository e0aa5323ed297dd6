"""A surface as a few hundred overlapping patches, and how far apart they lie along it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from anamode.core.arrays import Floats, Ints
from anamode.core.mesh import edges, lengths, welded
from anamode.core.mesh.sampling import farthest_points
from anamode.core.resources import blocks

# With twice as many, local modes describe new subjects no better.
PATCHES = 500
# The patches' centres are chosen among this many vertices.
_CANDIDATES = 20_000
# Without faces, each point is linked to this many of the nearest.
_LINKS = 6
# A patch fades like a Gaussian of this many times the RMS distance from a vertex to its centre.
_BLUR = 1.5
_BLOCK_FIELDS = 8


@dataclass(frozen=True)
class Patches:
    """K patches, each with its share of the surface in `weights` (K,).

    `blend` (V, K) spreads values on the patches smoothly over the vertices, and `average` (K, V)
    gathers them. `nearer[c, k]` is the share of the surface that is nearer to patch c than k is,
    along the surface; it is infinite between two pieces. `steps[c, k]` is the first patch on the
    shortest way from k to c.
    """

    weights: Floats
    blend: "csr_array[Any]"
    average: "csr_array[Any]"
    nearer: Floats
    steps: Ints

    def of(self, fields: Floats) -> Floats:
        """(N, 3, K): the patches' means of fields (N, V, 3)."""
        parts = (np.hstack(list(fields[part])) for part in blocks(len(fields), _BLOCK_FIELDS))
        means = np.concatenate([(self.average @ part).T for part in parts])
        return means.reshape(len(fields), 3, -1)


def patches_of(points: Floats, faces: Ints, weights: Floats) -> Patches:
    """Cover the `points` (V, 3) whose `weights` (V,), their shares of the surface, are not zero.

    If there are few points, each is a patch.
    """
    inside = np.flatnonzero(weights)
    if len(faces):
        faces = faces[(weights[faces] > 0).all(axis=1)]
        twins = np.stack([faces.ravel(), welded(points, faces).ravel()])
        seams = np.unique(twins[:, twins[0] != twins[1]], axis=1)
        ends = np.concatenate([edges(faces)[0].T, seams], axis=1)
    else:
        near = KDTree(points[inside]).query(points[inside], min(_LINKS + 1, len(inside)))[1]
        ends = inside[np.stack(np.broadcast_arrays(np.c_[: len(inside)], near)).reshape(2, -1)]
    candidates = inside[:: len(inside) // _CANDIDATES + 1]
    centres = np.unique(candidates[farthest_points(points[candidates], PATCHES)])
    count = len(centres)
    nearest = dijkstra(_graph(points, ends), False, centres, True, min_only=True)[2]
    owners, stray = np.searchsorted(centres, nearest), nearest < 0
    # A speck too small to have a centre, or a vertex without triangles, joins the nearest patch.
    owners[stray] = KDTree(points[centres]).query(points[stray])[1]
    first, second = owners[ends[:, ~stray[ends[0]]]]
    graph = _graph(points[centres], np.stack(np.divmod(np.unique(first * count + second), count)))

    touching = (graph + graph.T > 0) + eye_array(count, dtype=bool)
    around = csr_array(touching @ touching)[owners].tocoo()
    own = lengths(points - points[centres[owners]]) ** 2
    offsets = points.take(around.row, axis=0) - points[centres].take(around.col, axis=0)
    farther = np.einsum("ni,ni->n", offsets, offsets) - own[around.row]
    variance = _BLUR**2 * weights @ own
    kernel = np.exp(-farther.clip(0) / (2 * variance)) if variance else 1.0 * (farther <= 0)
    kernel /= np.bincount(around.row, kernel)[around.row]
    blend = csr_array((kernel, (around.row, around.col)), around.shape)
    shares = blend.T @ weights
    parts = kernel * weights[around.row] / shares[around.col]
    average = csr_array((parts, (around.col, around.row)), around.shape[::-1])

    distances, steps = dijkstra(graph, False, return_predecessors=True)
    order, nearer = np.argsort(distances, axis=1), np.empty_like(distances)
    np.put_along_axis(nearer, order, np.cumsum(shares[order], axis=1) - shares[order], axis=1)
    nearer[np.isinf(distances)] = np.inf
    return Patches(shares, blend, average, nearer, np.where(steps < 0, np.c_[:count], steps))


def _graph(points: Floats, ends: Ints) -> "csr_array[np.float64]":
    first, second = ends.astype(np.int32)
    return csr_array((lengths(points[first] - points[second]), (first, second)), (len(points),) * 2)
