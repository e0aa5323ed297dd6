"""Compactness, generalisation and specificity of a PCA model, by number of modes.

Errors are RMS distances between corresponding vertices. They are the same in the basis of the
principal components as on the meshes, so everything here works on N short vectors.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.checks import require_count
from anamode.core.errors import AnamodeError, listed, warn
from anamode.core.resources import blocks
from anamode.core.shape import settings
from anamode.core.shape.pca import Components, principal_components
from anamode.core.shape.population import Aligned, require_aligned

# A root has settled when it moves by this share of its distance to the nearer pole.
_SETTLED, _MAX_STEPS = 1e-10, 50
# Roots keep this share of their interval from its poles, and equal poles are parted by that.
_MARGIN, _PARTING = 1e-15, 1e-13
# Keeps every pole of the secular equation alive, as a share of its eigenvalue.
_LEAST_WEIGHT = 1e-11
_BLOCK_TERMS = 300_000  # bounds the memory


@dataclass(frozen=True)
class Evaluation:
    """Row k - 1 of each array is for a model of k modes.

    `compactness` (K,) is the share of variance explained. `generalisation` (K, N) is each
    subject's error in a model made without it. `specificity` (K, samples) is each random
    shape's distance to the nearest subject.
    """

    compactness: Floats
    generalisation: Floats
    specificity: Floats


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
    )


def _left_out_errors(components: Components, modes: int) -> Floats:
    """(K, N) squared errors, with no model refitted.

    Leaving out the subject y takes c·yyᵀ, with c = N / (N − 1), from the diagonal scatter
    matrix S. The new eigenvalues μ interlace the old ones and solve c Σ y² / (S − μ) = 1, and
    the subject, now c·y from the mean, has the squared score 1 / Σ y² / (S − μ)² on each.
    """
    count, coordinates = len(components.scores), components.coordinates
    scatter, c = count * components.variances, count / (count - 1)
    scatter = scatter * (1 - _PARTING * np.arange(len(scatter)))

    def block(part: slice) -> Floats:
        weights = np.maximum(coordinates[part] ** 2, _LEAST_WEIGHT * scatter)
        scores = c / _slopes_at_roots(scatter, c * weights, modes)
        return np.asarray(c**2 * weights.sum(axis=1, keepdims=True) - np.cumsum(scores, axis=1))

    parts = blocks(count, max(_BLOCK_TERMS // (modes * len(scatter)), 1))
    return np.concatenate(list(map(block, parts))).T


def _slopes_at_roots(poles: Floats, weights: Floats, count: int) -> Floats:
    """(n, count): Σ w / (S − μ)² at the greatest μ where Σ w / (S − μ) = 1, for each row of w.

    Each root lies between two of the falling `poles` S. The terms above and those below are each
    modelled by their nearest pole, and the model solved (the "middle way" of LAPACK's dlaed4).
    """
    gaps = poles - poles[:count, None]  # S − μ, with μ at the top of each interval
    widths = poles[:count] - np.r_[poles[1:], 0][:count]
    low, high = np.full((2, len(weights), count), [[[_MARGIN]], [[1 - _MARGIN]]]) * widths
    drop, weights, is_above = (low + high) / 2, weights[:, :, None], np.tri(count)
    for _ in range(_MAX_STEPS):
        terms = gaps + drop[:, :, None]
        excess = (np.reciprocal(terms, out=terms) @ weights)[:, :, 0] - 1
        terms *= terms
        above = ((terms[:, :, :count] * is_above) @ weights[:, :count])[:, :, 0]
        terms[:, :, :count] *= 1 - is_above
        below = (terms @ weights)[:, :, 0]
        low, high = np.where(excess > 0, drop, low), np.where(excess > 0, high, drop)

        rest = widths - drop
        curved = excess - above * drop + below * rest
        constant = excess * drop * rest
        middle = (above + below) * drop * rest - excess * (rest - drop)
        # The step s solves curved s² + middle s = constant.
        root = np.sqrt(np.maximum(middle**2 + 4 * curved * constant, 0))
        with np.errstate(all="ignore"):  # only the stable form of the two is used
            step = np.where(
                middle > 0, 2 * constant / (middle + root), (root - middle) / curved / 2
            )
        step = np.clip(drop + step, low, high) - drop
        if (np.abs(step) <= _SETTLED * np.minimum(drop, rest) + _MARGIN * drop).all():
            break
        drop = drop + step
    return np.asarray(above + below)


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
