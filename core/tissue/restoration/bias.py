"""The bias field, from pairs of flat patches, without reference to any classes.

Two patches of one tissue differ in log intensity by just the field between them. Pairs from
different tissues are outliers to that, and a Gaussian weight on the difference, the similarity of
the graph itself, leaves them out. So the field does not depend on the contrast, on the number of
classes, or on their having been found first.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.tissue.restoration.field_prior import FieldPrior
from anamode.core.tissue.restoration.polynomials import Polynomials

# Pairs are drawn within blocks of these shares of the brain's radius. Near pairs are mostly of one
# tissue under any field, which starts the fit; far pairs make it precise.
PAIR_BLOCKS = (0.15, 0.5, np.inf, np.inf, np.inf)
# The spread within a tissue is read at this quantile of near pairs' absolute differences, which is
# below the share of them that are of one tissue; a Gaussian has it at this many deviations.
SPREAD_QUANTILE, SPREAD_SCORE = 0.4, 0.524
SMALLEST_SPREAD = 1e-3  # differences of log intensity under this are rounding
# These quantiles of the flat patches fall in grey and in white matter.
TISSUE_QUANTILES = (0.2, 0.8)
# The weight's width is this many spreads, unless that is over this share of the contrast between
# the two. A wider one pairs grey matter with white, and brightens the cerebellum to make them one.
WIDTH_IN_SPREADS, WIDTH_IN_CONTRASTS = 1.2, 0.11
NARROWEST = 0.35  # of the width that the spread alone would give
# Squared distances are capped here, where the weight is negligible and has yet to underflow.
UNLIKE = 60
# A tissue with under this share of the pairs is weighted up no further.
LEAST_SHARE = 0.2
# The noise's part of the variance is known only to about this share of itself.
NOISE_UNCERTAINTY = 0.15
# Real anatomy mimics a field of about this size, even in averaged templates that show less
# unevenness. It is assumed as the unevenness passes between these levels.
ANATOMY, SIGNS_OF_ANATOMY = 0.035, (0.007, 0.014)
# Newton's step is at most this many times a reweighted least-squares step.
LONGEST_STEP = 2.0
# Damps terms that the flat patches barely constrain; it slows the fit, and does not bias it.
DAMPING = 0.01
CURVATURE_PAIRS = 12_000
# The fit ends once a step changes the field by less than this, root mean square.
SETTLED, MOST_STEPS = 3e-4, 30


@dataclass(frozen=True)
class Field:
    """A log bias field: a sum of polynomials, held within the range it has over the brain.

    `unevenness` is the relative variation within tissues that neither it nor noise explains.
    """

    basis: Polynomials
    coefficients: Floats
    limits: tuple[float, float]
    unevenness: float

    def on_grid(self, shape: tuple[int, ...]) -> Floats:
        """The multiplicative field at every voxel of the box."""
        logs = self.basis.on_grid(self.coefficients, shape)
        return np.exp(np.clip(logs, *self.limits, out=logs), out=logs)


def fit_fields(
    levels: Floats,
    positions: Ints,
    noise: Floats,
    prior: FieldPrior,
    rng: np.random.Generator,
) -> list[Field]:
    """Fit each channel's field, with geometric mean 1 over the brain.

    A pair counts only if it is alike in all channels, so a channel of poor contrast gains from the
    others.

    Args:
        levels: (channels, n) positive mean intensities of flat patches.
        positions: (3, n) their voxel positions.
        noise: (channels,) the standard deviation that noise gives to `levels`.
        prior: The basis, and how far to trust each part of it.
        rng: Draws the pairs.
    """
    pairs = _Pairs.draw(positions, prior.basis, rng)
    typical = np.median(levels, axis=1)
    relative, variances = levels / typical[:, None], (noise / typical) ** 2
    # Only a flexible fit can show that the tissue is even. If it is not, that fit may have followed
    # the anatomy, and is made again from the start.
    coefficients, unevenness = _fit(relative, variances, pairs, prior, np.zeros(len(levels)))
    anatomy = np.interp(unevenness, SIGNS_OF_ANATOMY, (0, ANATOMY))
    if anatomy.any():
        coefficients, unevenness = _fit(relative, variances, pairs, prior, anatomy)

    over_brain = coefficients @ prior.basis.at(prior.basis.support).T
    margins = np.ptp(over_brain, axis=1) / 10
    lows, highs = over_brain.min(axis=1) - margins, over_brain.max(axis=1) + margins
    return [
        Field(prior.basis, row, (float(low), float(high)), float(uneven))
        for row, low, high, uneven in zip(coefficients, lows, highs, unevenness, strict=True)
    ]


def _fit(
    levels: Floats, noise_variances: Floats, pairs: "_Pairs", prior: FieldPrior, anatomy: Floats
) -> tuple[Floats, Floats]:
    """(channels, terms) coefficients and (channels,) unevenness, by reweighted least squares.

    `levels` are relative to their median, and `anatomy` is the least unevenness to assume.
    """
    logs = np.log(levels)
    # Noise is additive, so dark pairs' log differences are less certain.
    precisions = np.minimum((levels.take(pairs.first, 1) + levels.take(pairs.second, 1)) / 2, 1)
    coefficients = np.zeros((len(levels), pairs.terms.shape[1]))
    unevenness = np.zeros(len(levels))
    for _ in range(MOST_STEPS):
        previous = coefficients.copy()
        corrected = logs - coefficients.astype(np.float32) @ pairs.terms.T
        first, second = corrected.take(pairs.first, 1), corrected.take(pairs.second, 1)
        sizes = np.abs(first - second) * precisions
        spreads = np.quantile(sizes[:, : pairs.near], SPREAD_QUANTILE, axis=1) / SPREAD_SCORE
        widest = WIDTH_IN_SPREADS * np.maximum(spreads, SMALLEST_SPREAD)
        darker, brighter = np.quantile(corrected, TISSUE_QUANTILES, axis=1)
        widths = np.clip(WIDTH_IN_CONTRASTS * (brighter - darker), NARROWEST * widest, widest)
        squares, likeness = _likeness(sizes, widths)
        wide_squares, wide_likeness = _likeness(sizes[:, pairs.few], widest)
        for n in range(len(levels)):
            narrowing = _narrowing(wide_squares[n], wide_likeness * precisions[n, pairs.few] ** 2)
            variance = widest[n] ** 2 * (1 - narrowing) / narrowing / 2
            unevenness[n] = max(variance - noise_variances[n], 0) ** 0.5

            weights = likeness * precisions[n] ** 2
            differences = (first[n] - second[n]) / _narrowing(squares[n], weights)
            bright = first[n] + second[n] > darker[n] + brighter[n]
            step, coverage = pairs.solve(differences, _balanced(weights, bright))
            # What the step would take out is in question, so it is no evidence of unevenness.
            doubt = max(unevenness[n] ** 2 - step @ coverage @ step, anatomy[n] ** 2)
            doubt += (
                2 * variance * len(step) / logs.shape[1] + NOISE_UNCERTAINTY * noise_variances[n]
            )
            coefficients[n] = prior.shrink(coefficients[n] + step, coverage, doubt**0.5)
        if np.linalg.norm(coefficients - previous, axis=1).max() < SETTLED:
            break
    return coefficients, unevenness


def _likeness(sizes: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """(channels, pairs) squared differences in widths, and the (pairs,) weights that they give."""
    squares = np.square(sizes / widths.astype(np.float32)[:, None])
    return squares, np.exp(-0.5 * np.minimum(squares.sum(axis=0), UNLIKE))


def _balanced(weights: Floats, bright: Bools) -> Floats:
    """Weights that give bright and dark pairs, roughly white and grey matter, an equal say."""
    share = float(np.average(bright, weights=weights))
    shares = np.maximum([1 - share, share], LEAST_SHARE).astype(np.float32)
    balanced: Floats = weights / shares.take(bright)
    return balanced


def _narrowing(squares: Floats, weights: Floats) -> float:
    """The factor by which the weights shrink the mean and the variance of Gaussian differences."""
    return max(1 - float(np.average(squares, weights=weights)), 1 / LONGEST_STEP)


@dataclass(frozen=True)
class _Pairs:
    """Random pairs of patches, of which the `near` at the front are close together.

    Attributes:
        terms: (patches, terms) the basis at each patch.
        first: (pairs,) one patch of each pair.
        second: (pairs,) the other.
        near: How many are near.
        few: The pairs that the curvature is taken from.
        steps: (few, terms) the basis at their first patch less that at their second.
    """

    terms: Floats
    first: Ints
    second: Ints
    near: int
    few: slice
    steps: Floats

    @classmethod
    def draw(cls, positions: Ints, basis: Polynomials, rng: np.random.Generator) -> "_Pairs":
        points = positions / basis.radius[:, None]
        count, axes = points.shape[1], max(len(np.flatnonzero(np.ptp(points, axis=1))), 1)
        firsts, seconds = [], []
        for size in PAIR_BLOCKS:
            # Few points are seldom close together, so their blocks hold at least a handful.
            side = max(size, 4 * count ** (-1 / axes))
            z, y, x = (points / side + rng.random((3, 1))).astype(np.int64)
            block = (z * 1024 + y) * 1024 + x
            order = np.argsort(block + rng.random(count))
            together = np.diff(block[order]) == 0
            firsts.append(order[:-1][together])
            seconds.append(order[1:][together])
        first, second, terms = np.concatenate(firsts), np.concatenate(seconds), basis.at(positions)
        few = slice(None, None, max(1, len(first) // CURVATURE_PAIRS))
        return cls(
            terms, first, second, len(firsts[0]), few, terms[first[few]] - terms[second[few]]
        )

    def solve(self, differences: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Weighted least squares for the field that explains the pairs' differences.

        Returns the (terms,) fit and the (terms, terms) covariance of the terms within pairs.
        """
        count, pulls = len(self.terms), weights * differences
        net = np.bincount(self.first, pulls, count) - np.bincount(self.second, pulls, count)
        gradient = net.astype(np.float32) @ self.terms / weights.sum()
        curvature = (self.steps.T * weights[self.few]) @ self.steps / weights[self.few].sum()
        curvature = curvature + DAMPING * np.eye(len(curvature))
        return np.linalg.solve(curvature, gradient), curvature / 2
