"""Principal components from the N x N Gram matrix, where coordinates outnumber subjects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError, listed, warn
from anamode.core.shape.population import Aligned

# A singular value under this share of the shape's size is the rounding of a mesh file, which
# keeps six or seven digits.
ROUNDING = 1e-5
# The Gram matrix resolves eigenvalues down to this share of the largest.
GRAM_PRECISION = 1e-13
# Two subjects are copies if they are nearer than this share of the usual distance between two.
COPY_DISTANCE = 0.005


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

    def note_copies(self, names: Sequence[str], consequence: str) -> list[int]:
        """The subjects whose shape repeats an earlier one's; a warning names them."""
        gram = self.coordinates @ self.coordinates.T
        squared = np.diag(gram) + np.diag(gram)[:, None] - 2 * gram
        usual = np.median(squared[np.triu_indices(len(gram), 1)])
        limit = max(COPY_DISTANCE**2 * usual, GRAM_PRECISION * squared.max())
        firsts = (squared <= limit).argmax(axis=1).tolist()
        copies = [index for index, first in enumerate(firsts) if first < index]
        if copies:
            pairs = [f"{names[index]} repeats {names[firsts[index]]}" for index in copies]
            warn(f"Some subjects have the same shape: {listed(pairs, 10)}. {consequence}")
        return copies


def principal_components(population: Aligned) -> Components:
    deviations, count, size = population.deviations, len(population.sizes), population.sizes.mean()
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
