"""Principal components from the N x N Gram matrix, where coordinates outnumber subjects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError, listed
from anamode.core.resources import require_memory
from anamode.core.shape.population import Aligned

# A singular value under this share of the shape's size is the rounding of a mesh file, which
# keeps six or seven digits.
ROUNDING = 1e-5
# The Gram matrix resolves eigenvalues down to this share of the largest.
GRAM_PRECISION = 1e-13
# Two subjects are copies if they are nearer than this share of the usual distance between two.
COPY_DISTANCE = 0.005
COPY_CHANCE = 2e-4
_WORKING_BYTES = 40


@dataclass(frozen=True)
class Components:
    """Every non-zero component: `variances` (R,), falling, and unit-variance `scores` (N, R).

    Variances divide by N.
    """

    variances: Floats
    scores: Floats

    @property
    def rank(self) -> int:
        return len(self.variances)

    @property
    def coordinates(self) -> Floats:
        """(N, R): the subjects in the components' basis, which keeps their distances."""
        return np.asarray(self.scores * np.sqrt(self.variances))

    def count_for(self, share: float) -> int:
        """The fewest components that explain this share of the variance."""
        explained = np.cumsum(self.variances) / self.variances.sum()
        return min(int(np.searchsorted(explained, share)) + 1, self.rank)

    def copies(self, names: Sequence[str]) -> dict[int, str]:
        """The subjects whose shape repeats an earlier one's, each with words that say so."""
        points, count = np.asfortranarray(self.coordinates), len(self.scores)
        squares = np.einsum("nr,nr->n", points, points)
        # In the few dimensions of a few landmarks, some of many pairs are near by chance.
        near = min(COPY_DISTANCE, (COPY_CHANCE / count**2) ** (1 / self.rank))
        limit = max(near**2 * 2 * np.median(squares), GRAM_PRECISION * squares.sum())
        found = {}
        for index, point in enumerate(points):
            close = np.flatnonzero((points[:index, 0] - point[0]) ** 2 <= limit)
            for first in close[np.sum((points[close] - point) ** 2, axis=1) <= limit][:1]:
                found[index] = f"{names[index]} repeats {names[first]}"
        return found

    def require_no_copies(self, names: Sequence[str]) -> None:
        if copies := self.copies(names):
            raise AnamodeError(
                f"Some subjects have the same shape: {listed(list(copies.values()), 10)}. A test "
                "would count them as independent and make p too small, so leave the copies out."
            )


def principal_components(population: Aligned) -> Components:
    deviations, count, size = population.deviations, len(population.sizes), population.sizes.mean()
    require_memory(_WORKING_BYTES * count * min(deviations.shape), f"A PCA of {count:,} subjects")
    if count <= deviations.shape[1]:
        values, vectors = np.linalg.eigh(deviations @ deviations.T)
    else:  # a few landmarks on many specimens
        vectors, singular, _ = np.linalg.svd(deviations, full_matrices=False)
        values, vectors = singular[::-1] ** 2, vectors[:, ::-1]
    kept = np.flatnonzero(values > max((ROUNDING * size) ** 2, GRAM_PRECISION * values[-1]))[::-1]
    if not len(kept):
        raise AnamodeError(f"The {count} subjects are all the same shape, so there is no mode.")
    return Components(values[kept] / count, vectors[:, kept] * np.sqrt(count))


def loadings_for(deviations: Floats, scores: Floats) -> Floats:
    """(L, D): the displacement for one standard deviation of each column of `scores` (N, L)."""
    return np.asarray((scores.T / len(scores)) @ deviations)
