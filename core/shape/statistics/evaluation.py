"""Compactness, generalisation and specificity of a PCA model, by number of modes.

Errors are RMS distances between corresponding vertices. They are the same in the basis of the
principal components as on the meshes, so everything here works on N short vectors.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.checks import require_count
from anamode.core.errors import AnamodeError, listed, warn
from anamode.core.resources import blocks
from anamode.core.shape import settings
from anamode.core.shape.pca import Components, principal_components
from anamode.core.shape.population import Aligned, require_aligned

if TYPE_CHECKING:
    from pandas import DataFrame

# Equal variances are parted by this share, since the secular equation needs distinct poles.
_PARTING = 1e-12
# Keeps every pole of the secular equation alive, as a share of its eigenvalue.
_LEAST_WEIGHT = 1e-11
_BLOCK_TERMS = 300_000  # bounds the memory


@dataclass(frozen=True)
class Evaluation:
    """Row k - 1 of each array is for a model of k modes.

    `compactness` (K,) is the share of variance explained. `generalisation` (K, N) is each
    subject's error in a model made without it. `specificity` (K, samples) is each random
    shape's distance to the nearest subject. `space` is the meshes' own.
    """

    compactness: Floats
    generalisation: Floats
    specificity: Floats
    space: str = ""

    def rows(self) -> list[dict[str, object]]:
        """The command's table: for each number of modes, the measures' means and deviations."""
        measures = zip(self.compactness, self.generalisation, self.specificity, strict=True)
        return [
            {
                "modes": count,
                "compactness": compactness,
                "generalisation": generalisation.mean(),
                "generalisation_sd": generalisation.std(ddof=1),
                "specificity": specificity.mean(),
                "specificity_sd": specificity.std(ddof=1),
            }
            for count, (compactness, generalisation, specificity) in enumerate(measures, 1)
        ]

    def to_frame(self) -> "DataFrame":
        """`rows` as a data frame."""
        import pandas

        return pandas.DataFrame(self.rows())


def evaluate(
    population: Aligned,
    modes: int | None = None,
    samples: int = settings.DEFAULT_SAMPLES,
    seed: int = 0,
) -> Evaluation:
    """The three measures for 1 to `modes` modes: by default all that can be tested, up to 50.

    They are taken on the part that all subjects have. A repeated shape counts once: left out, it
    would still be in the model.
    """
    require_aligned(population)
    require_count("modes", 1 if modes is None else modes)
    require_count("samples", samples, 2, settings.MAX_SAMPLES)
    require_count("seed", seed, 0)
    population = population.shared()
    components = principal_components(population)
    if copies := components.copies(population.subjects):
        repeats = listed(list(copies.values()), 10)
        warn(f"Some subjects have the same shape: {repeats}. Each is counted once.")
        distinct = np.delete(np.arange(len(population.subjects)), list(copies))
        population = population.resampled(distinct).realigned(population.used)
        components = principal_components(population)
    if (count := len(population.subjects)) < 3:
        raise AnamodeError(f"Leaving one out needs at least 3 shapes, and there are {count}.")
    most = min(components.rank, count - 2)
    modes = modes or min(most, settings.EVALUATED_MODES)
    if modes > most:
        raise AnamodeError(
            f"Too many modes: with one of these {count} subjects left out, modes can be 1 to "
            f"{most}, not {modes}."
        )
    vertices = population.used.sum()
    return Evaluation(
        np.cumsum(components.variances[:modes]) / components.variances.sum(),
        np.sqrt(np.maximum(_left_out_errors(components, modes), 0) / vertices),
        np.sqrt(np.maximum(_nearest_distances(components, modes, samples, seed), 0) / vertices),
        population.space,
    )


def _left_out_errors(components: Components, modes: int) -> Floats:
    """(K, N) squared errors, with no model refitted.

    Leaving out the subject y takes c·yyᵀ, with c = N / (N − 1), from the diagonal scatter
    matrix S. The new eigenvalues μ interlace the old ones and solve c Σ y² / (S − μ) = 1, and
    the subject, now c·y from the mean, has the squared score 1 / Σ y² / (S − μ)² on each.
    """
    from scipy.linalg.lapack import dlasd4

    count, coordinates = len(components.scores), components.coordinates
    scatter, c = count * components.variances, count / (count - 1)
    # LAPACK adds to a rising diagonal of squares, so it is given the distances from the greatest.
    poles = np.sqrt(scatter[0] - scatter + scatter[0] * _PARTING * np.arange(len(scatter)))
    errors = np.empty((modes, count))
    for subject, weights in enumerate(np.maximum(coordinates**2, _LEAST_WEIGHT * scatter)):
        total = weights.sum()
        direction, scores = np.sqrt(weights / total), []
        for mode in range(modes):
            differences, _, sums, _ = dlasd4(mode, poles, direction, c * total)
            scores.append(1 / (weights @ (differences * sums) ** -2.0))
        errors[:, subject] = c**2 * total - np.cumsum(scores)
    return errors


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

    parts = blocks(samples, max(_BLOCK_TERMS // len(subjects), 1))
    return np.concatenate(list(map(block, parts)), axis=1)
