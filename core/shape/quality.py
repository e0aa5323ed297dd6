"""Compactness, generalisation and specificity of a PCA model, by number of modes.

Errors are RMS distances between corresponding vertices. They are the same in the basis of the
principal components as on the meshes, so everything here works on N short vectors.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError
from anamode.core.resources import blocks, thread_map
from anamode.core.shape.pca import Components, principal_components
from anamode.core.shape.population import Aligned

DEFAULT_MODES = 50
DEFAULT_SAMPLES = 1000
_HALVINGS = 48
# Keeps every pole of the secular equation alive, as a share of its eigenvalue.
_LEAST_WEIGHT = 1e-11
_BLOCK_VALUES = 100_000


@dataclass(frozen=True)
class Quality:
    """Row k - 1 of each array is for a model of k modes.

    `compactness` (K,) is the share of variance explained. `generalisation` (K, N) is each
    subject's error in a model made without it. `specificity` (K, samples) is each random
    shape's distance to the nearest subject.
    """

    compactness: Floats
    generalisation: Floats
    specificity: Floats


def evaluate(
    population: Aligned, modes: int | None = None, samples: int = DEFAULT_SAMPLES, seed: int = 0
) -> Quality:
    """The three measures for 1 to `modes` modes: by default all that can be tested, up to 50."""
    count = len(population.subjects)
    if count < 3:
        raise AnamodeError(f"Leaving one out needs at least 3 meshes, and {count} were given.")
    components = principal_components(population)
    most = min(components.rank, count - 2)
    modes = modes or min(most, DEFAULT_MODES)
    if modes > most:
        raise AnamodeError(
            f"Too many modes: with one of these {count} subjects left out, --modes can be 1 to "
            f"{most}, not {modes}."
        )
    vertices = len(population.mean)
    return Quality(
        np.cumsum(components.variances[:modes]) / components.variances.sum(),
        np.sqrt(np.maximum(_left_out_errors(components, modes), 0) / vertices),
        np.sqrt(np.maximum(_nearest_distances(components, modes, samples, seed), 0) / vertices),
    )


def _left_out_errors(components: Components, modes: int) -> Floats:
    """(K, N) squared errors, with no model refitted.

    Leaving out the subject y takes c·yyᵀ, with c = N / (N − 1), from the diagonal scatter
    matrix S. The new eigenvalues μ interlace the old ones and solve c Σ y² / (S − μ) = 1, and
    the subject, now c·y from the mean, has the squared score 1 / Σ y² / (S − μ)² on each.
    """
    count, coordinates = len(components.scores), components.coordinates
    scatter, c = count * components.variances, count / (count - 1)
    gaps = scatter - scatter[:modes, None]  # S − μ, with μ at the top of each interval
    widths = scatter[:modes] - np.r_[scatter[1:], 0][:modes]

    def block(part: slice) -> Floats:
        weights = np.maximum(coordinates[part] ** 2, _LEAST_WEIGHT * scatter)[:, :, None]
        drop, step = np.tile(widths / 2, (len(weights), 1)), widths / 4
        with np.errstate(divide="ignore"):  # equal eigenvalues leave an interval of no width
            for _ in range(_HALVINGS):
                balance = c * (1 / (gaps + drop[:, :, None]) @ weights)[:, :, 0]
                drop += np.where(balance > 1, step, -step)
                step = step / 2
            scores = 1 / ((gaps + drop[:, :, None]) ** -2.0 @ weights)[:, :, 0]
        return np.asarray(c**2 * weights.sum(axis=1) - np.cumsum(scores, axis=1))

    return np.concatenate(thread_map(block, blocks(count, max(_BLOCK_VALUES // gaps.size, 1)))).T


def _nearest_distances(components: Components, modes: int, samples: int, seed: int) -> Floats:
    """(K, samples) squared distances."""
    # The sign of an eigenvector is arbitrary; fixing it keeps the subjects' order from mattering.
    signs = np.where((components.scores**3).sum(axis=0) < 0, -1, 1)
    subjects = components.coordinates * signs
    drawn = np.random.default_rng(seed).standard_normal((modes, samples))
    drawn *= np.sqrt(components.variances[:modes, None])

    def block(part: slice) -> Floats:
        squared = np.tile((subjects**2).sum(axis=1), (part.stop - part.start, 1))
        nearest = []
        for draws, known in zip(drawn[:, part, None], subjects.T, strict=False):
            squared += draws * (draws - 2 * known)
            nearest.append(squared.min(axis=1))
        return np.array(nearest)

    parts = blocks(samples, max(_BLOCK_VALUES // len(subjects), 1))
    return np.concatenate(thread_map(block, parts), axis=1)
