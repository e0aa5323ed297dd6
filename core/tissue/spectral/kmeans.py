"""Weighted k-means with all its restarts run at once.

Importing scikit-learn's takes longer than a whole classification; it is the tests' reference.
"""

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.resources import blocks
from anamode.core.tissue.spectral.cells import draw_cells

# Restarts are compared on this many drawn voxels, and the best is finished on this many.
SEARCH_DRAWS = 400
FINISH_DRAWS = 20_000
SEARCH_STEPS = 12
FINISH_STEPS = 200
# Distances formed at a time.
BLOCK_ENTRIES = 1 << 20


def kmeans(
    points: Floats, weights: Floats, clusters: int, restarts: int, rng: np.random.Generator
) -> Floats:
    """(clusters, d) centres of weighted (n, d) points: the best of `restarts` k-means++ starts."""
    few, few_weights = _drawn(points, weights, max(SEARCH_DRAWS, 20 * clusters), rng)
    batch = max(1, BLOCK_ENTRIES // (len(few) * clusters))
    trials = [
        _lloyd(few, few_weights, _seed(few, few_weights, clusters, size, rng), SEARCH_STEPS)
        for size in np.diff([*range(0, restarts, batch), restarts])
    ]
    centres, costs = (np.concatenate(parts) for parts in zip(*trials, strict=True))
    best = centres[np.argmin(costs)]
    finished: Floats = _lloyd(
        *_drawn(points, weights, FINISH_DRAWS, rng), best[None], FINISH_STEPS
    )[0][0]
    return finished


def nearest(points: Floats, centres: Floats) -> Ints:
    """(n,) index of the nearest of the (clusters, d) centres to each of the (n, d) points."""
    step = max(1, BLOCK_ENTRIES // len(centres))
    offsets = (centres**2).sum(axis=1) / 2
    return np.concatenate(
        [
            np.argmax(points[rows] @ centres.T - offsets, axis=1)
            for rows in blocks(len(points), step)
        ]
    )


def _drawn(
    points: Floats, weights: Floats, draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The points themselves if they are few, or else the distinct ones among `draws` voxels."""
    if len(points) <= draws:
        return points, weights
    rows, counts = np.unique(draw_cells(weights, draws, rng), return_counts=True)
    return points[rows], counts.astype(np.float64)


def _seed(
    points: Floats, weights: Floats, clusters: int, restarts: int, rng: np.random.Generator
) -> Floats:
    """(restarts, clusters, d) starts, each centre drawn by its squared distance from the others."""
    centres = np.empty((restarts, clusters, points.shape[1]))
    distances = np.ones((restarts, len(points)))
    for cluster in range(clusters):
        total = np.cumsum(distances * weights, axis=1)
        chosen = (total < rng.random((restarts, 1)) * total[:, -1:]).sum(axis=1)
        centres[:, cluster] = points[chosen]
        new = ((points - centres[:, cluster, None]) ** 2).sum(axis=2)
        distances = np.minimum(distances, new) if cluster else new
    return centres


def _lloyd(points: Floats, weights: Floats, centres: Floats, steps: int) -> tuple[Floats, Floats]:
    """Lloyd's steps on (restarts, clusters, d) centres; also their costs, up to a constant."""
    clusters = np.arange(centres.shape[1])[:, None]
    for _ in range(steps):
        distances = (centres**2).sum(axis=2)[:, :, None] - 2 * centres @ points.T
        members = (distances.argmin(axis=1)[:, None] == clusters) * weights
        sizes = members.sum(axis=2)[:, :, None]
        previous = centres
        centres = np.divide(members @ points, sizes, out=centres.copy(), where=sizes > 0)
        if np.array_equal(centres, previous):
            break
    return centres, distances.min(axis=1) @ weights
