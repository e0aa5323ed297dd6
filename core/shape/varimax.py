"""The varimax rotation (Kaiser 1958)."""

from collections.abc import Callable

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.resources import blocks

RACE_TOLERANCE, TOLERANCE = 1e-4, 1e-9
MAX_STEPS = 5000
# Up to this many modes, the loadings' fourth moments are small enough to keep. A step then costs
# microseconds, which pays for several starts: the criterion has local maxima.
MAX_MODES_BY_MOMENTS = 24
STARTS = 12
_BLOCK_COLUMNS = 4096


def varimax(loadings: Floats, normalise: bool = True, seed: int = 0) -> Floats:
    """The orthogonal R (L, L) that maximises the variance of the squares of Rᵀ `loadings` (L, D).

    With `normalise`, every coordinate first gets unit communality, as Kaiser prescribes.
    """
    count = len(loadings)
    communality = np.linalg.norm(loadings, axis=0)
    moving = communality > 1e-9 * communality.max()
    loadings = loadings[:, moving] / (communality[moving] if normalise else communality.max())
    second = loadings @ loadings.T / loadings.shape[1]
    by_moments = count <= MAX_MODES_BY_MOMENTS
    cubed = _cubed_by_moments(loadings) if by_moments else _cubed_directly(loadings)

    def gradient(turns: Floats) -> Floats:
        spread = second @ turns
        return np.asarray(cubed(turns) - spread * np.sum(turns * spread, axis=1, keepdims=True))

    def climb(turns: Floats, tolerance: float) -> Floats:
        """The best of the stack, once none moves by `tolerance` in a step."""
        turns, moving = turns.copy(), np.arange(len(turns))
        for _ in range(MAX_STEPS):
            present = turns[moving]
            slope = gradient(present)
            # A pull towards the present rotation stops the swing that two modes can fall into.
            pull = 0.25 * np.abs(np.sum(present * slope, axis=1)).mean(axis=1)[:, None, None]
            turns[moving] = nearest_orthogonal(slope + pull * present)
            moving = moving[np.abs(turns[moving] - present).max(axis=(1, 2)) >= tolerance]
            if not len(moving):
                break
        return np.asarray(turns[np.argmax(np.sum(turns * gradient(turns), axis=(1, 2)))])

    best = climb(starting_rotations(count, STARTS if by_moments else 1, seed), RACE_TOLERANCE)
    return climb(best[None], TOLERANCE)


def starting_rotations(size: int, count: int, seed: int) -> Floats:
    """(count, size, size): the identity, then random orthogonal matrices."""
    turns = nearest_orthogonal(np.random.default_rng(seed).standard_normal((count, size, size)))
    turns[0] = np.eye(size)
    return turns


def nearest_orthogonal(matrices: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrices)
    return np.asarray(left @ right)


def _cubed_directly(loadings: Floats) -> Callable[[Floats], Floats]:
    """R ↦ Λ (ΛᵀR)³ / D, for a stack of rotations."""

    def cubed(turns: Floats) -> Floats:
        rotated = loadings.T @ turns
        return np.asarray(loadings @ (rotated * rotated * rotated) / loadings.shape[1])

    return cubed


def _cubed_by_moments(loadings: Floats) -> Callable[[Floats], Floats]:
    """The same map, at a cost that doesn't depend on D."""
    count = len(loadings)
    rows, columns = np.triu_indices(count)
    moments = np.zeros((len(rows), len(rows)))
    for part in blocks(loadings.shape[1], _BLOCK_COLUMNS):
        products = loadings[rows, part] * loadings[columns, part]
        moments += products @ products.T / loadings.shape[1]
    pair = np.empty((count, count), int)
    pair[rows, columns] = pair[columns, rows] = np.arange(len(rows))
    moments *= np.where(rows == columns, 1, 2)

    def cubed(turns: Floats) -> Floats:
        contracted = moments @ (turns[:, rows] * turns[:, columns])
        return np.asarray(np.einsum("sijk,sjk->sik", contracted.take(pair, axis=1), turns))

    return cubed
