"""Principal components from the N x N Gram matrix, since coordinates far outnumber subjects."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError
from anamode.core.mesh import centroid
from anamode.core.resources import blocks, product, thread_map, thread_stream
from anamode.core.shape.population import Aligned

# A singular value under this share of the shape's size is the rounding of a mesh file, which
# keeps six or seven digits.
ROUNDING = 1e-5
# The Gram matrix resolves eigenvalues down to this share of the largest.
GRAM_PRECISION = 1e-13
_BLOCK_COLUMNS = 4096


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


def principal_components(population: Aligned) -> Components:
    deviations = population.deviations
    count = len(deviations)
    gram = np.zeros((count, count))
    columns = (deviations[:, part] for part in blocks(deviations.shape[1], _BLOCK_COLUMNS))
    for term in thread_stream(lambda block: product(block, block.T), columns):
        gram += term
    values, vectors = np.linalg.eigh(gram)
    size = np.linalg.norm(population.mean - centroid(population.mean))
    kept = np.flatnonzero(values > max((ROUNDING * size) ** 2, GRAM_PRECISION * values[-1]))[::-1]
    if not len(kept):
        raise AnamodeError(f"The {count} meshes are all the same shape, so there is no mode.")
    return Components(values[kept] / count, vectors[:, kept] * np.sqrt(count))


def loadings_for(deviations: Floats, scores: Floats) -> Floats:
    """(L, D): the displacement for one standard deviation of each column of `scores` (N, L)."""
    loadings = np.empty((scores.shape[1], deviations.shape[1]))
    weights = np.ascontiguousarray(scores.T) / len(scores)
    thread_map(
        lambda part: np.matmul(weights, deviations[:, part], out=loadings[:, part]),
        blocks(deviations.shape[1], _BLOCK_COLUMNS),
    )
    return loadings
