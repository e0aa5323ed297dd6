"""The bias field, from pairs of flat patches, without reference to any classes.

Two patches of one tissue differ in log intensity by just the field between them, and pairs from
different tissues are outliers to that. With r the difference that a field leaves in a pair, the fit
minimises

    -w² log mean exp(-r² / 2w²)  +  penalty

which is Welsch's robust loss at a width w, plus the quadratic penalty of `FieldPrior`, which then
parts the bias from the anatomy. The field does not depend on the contrast, or on any classes.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.tissue.restoration.field_prior import FieldPrior
from anamode.core.tissue.restoration.polynomials import Polynomials

# Pairs are drawn within blocks of these shares of the brain's radius. Near pairs are mostly of one
# tissue under any field, which starts the fit; far pairs make it precise.
NEAR_BLOCKS = (0.15, 0.3)
FAR_BLOCKS = (0.5, np.inf, np.inf, np.inf)
# The spread within a tissue is read at this quantile of near pairs' absolute differences, which is
# below the share of them that are of one tissue; a Gaussian has it at this many deviations.
SPREAD_QUANTILE, SPREAD_SCORE = 0.4, 0.524
SMALLEST_SPREAD = 1e-3  # differences of log intensity under this are rounding
# These quantiles of the flat patches fall in grey and in white matter.
TISSUE_QUANTILES = (0.2, 0.8)
# The loss's width is this many spreads, unless that is over this share of the contrast between
# the two. A wider one pairs grey matter with white, and brightens the cerebellum to make them one.
WIDTH_IN_SPREADS, WIDTH_IN_CONTRASTS = 1.2, 0.11
NARROWEST = 0.35  # of the width that the spread alone would give
# Squared distances are capped here, where the weight is negligible and has yet to underflow.
UNLIKE = 60
# The noise's part of the variance is known only to about this share of itself.
NOISE_UNCERTAINTY = 0.15
# Newton's step is at most this many times a reweighted least-squares step.
LONGEST_STEP = 2.0
# Damps terms that the flat patches barely constrain; it slows the fit, and does not bias it.
DAMPING = 0.01
CURVATURE_PAIRS = 12_000
# The fit ends once a step changes the field by less than this, root mean square.
SETTLED, MOST_STEPS = 2e-4, 30
NEAR_STEPS = 6  # with near pairs alone


@dataclass(frozen=True)
class BiasField:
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
    levels: Floats, positions: Ints, noise: Floats, prior: FieldPrior
) -> list[BiasField]:
    """Fit each channel's field, with geometric mean 1 over the brain.

    A pair counts only if it is alike in all channels, so a channel of poor contrast gains from the
    others.

    Args:
        levels: (channels, n) positive mean intensities of flat patches.
        positions: (3, n) their voxel positions.
        noise: (channels,) the standard deviation that noise gives to `levels`.
        prior: The basis, and the penalty on each part of it.
    """
    typical = np.median(levels, axis=1)
    relative, variances = levels / typical[:, None], (noise / typical) ** 2
    terms = prior.basis.at(positions)
    coefficients = np.zeros((len(levels), terms.shape[1]))
    for sizes, steps in ((NEAR_BLOCKS, NEAR_STEPS), (NEAR_BLOCKS[:1] + FAR_BLOCKS, MOST_STEPS)):
        pairs = _Pairs.draw(positions / prior.basis.radius[:, None], terms, sizes)
        for _ in range(steps):
            change, unevenness = _newton_step(coefficients, relative, variances, pairs, prior)
            coefficients += change
            if np.linalg.norm(change, axis=1).max() < SETTLED:
                break

    for row, uneven in zip(coefficients, unevenness, strict=True):
        row[:] = prior.bias_in(row, uneven**2)
    over_brain = coefficients @ prior.basis.at(prior.basis.support).T
    margins = np.ptp(over_brain, axis=1) / 10
    lows, highs = over_brain.min(axis=1) - margins, over_brain.max(axis=1) + margins
    return [
        BiasField(prior.basis, row, (float(low), float(high)), float(uneven))
        for row, low, high, uneven in zip(coefficients, lows, highs, unevenness, strict=True)
    ]


def _newton_step(
    coefficients: Floats, levels: Floats, noise: Floats, pairs: "_Pairs", prior: FieldPrior
) -> tuple[Floats, Floats]:
    """The change to the (channels, terms) coefficients, and the (channels,) unevenness.

    `levels` are relative to their median, and `noise` is their variance. As in any M-estimate, the
    scales are measured afresh from the residuals at each step.
    """
    # Noise is additive, so dark pairs' log differences are less certain.
    precisions = np.minimum((levels.take(pairs.first, 1) + levels.take(pairs.second, 1)) / 2, 1)
    corrected = np.log(levels) - coefficients.astype(np.float32) @ pairs.terms.T
    first, second = corrected.take(pairs.first, 1), corrected.take(pairs.second, 1)
    sizes = np.abs(first - second) * precisions
    local = [np.sort(sizes[:, some])[:, int(SPREAD_QUANTILE * len(some))] for some in pairs.near]
    spreads = np.median(local, axis=0) / SPREAD_SCORE
    widest = WIDTH_IN_SPREADS * np.maximum(spreads, SMALLEST_SPREAD)
    darker, brighter = np.quantile(corrected, TISSUE_QUANTILES, axis=1)
    widths = np.clip(WIDTH_IN_CONTRASTS * (brighter - darker), NARROWEST * widest, widest)
    squares, similarity = _similarity(sizes, widths)
    wide_squares, wide_similarity = _similarity(sizes[:, pairs.few], widest)

    change, unevenness = np.zeros_like(coefficients), np.zeros(len(levels))
    for n, current in enumerate(coefficients):
        narrowing = _narrowing(wide_squares[n], wide_similarity * precisions[n, pairs.few] ** 2)
        variance = widest[n] ** 2 * (1 - narrowing) / narrowing / 2
        unevenness[n] = max(variance - noise[n], 0) ** 0.5
        weights = similarity * precisions[n] ** 2
        narrowing = _narrowing(squares[n], weights)
        slope, curvature = pairs.least_squares((first[n] - second[n]) / narrowing, weights)
        sampling = 2 * variance * len(current) / levels.shape[1] + NOISE_UNCERTAINTY * noise[n]
        stiffness = prior.penalties(unevenness[n] ** 2 + sampling) * curvature[0, 0]
        change[n] = np.linalg.solve(
            curvature + np.diag(stiffness + DAMPING * curvature[0, 0]), slope - stiffness * current
        )
    return change, unevenness


def _similarity(sizes: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """(channels, pairs) squared differences in widths, and the (pairs,) weights that they give."""
    squares = np.square(sizes / widths.astype(np.float32)[:, None])
    return squares, np.exp(-0.5 * np.minimum(squares.sum(axis=0), UNLIKE))


def _narrowing(squares: Floats, weights: Floats) -> float:
    """The factor by which the weights shrink the mean and the variance of Gaussian differences."""
    return max(1 - float(np.average(squares, weights=weights)), 1 / LONGEST_STEP)


@dataclass(frozen=True)
class _Pairs:
    """Pairs of patches.

    Attributes:
        terms: (patches, terms) the basis at each patch.
        first: (pairs,) one patch of each pair.
        second: (pairs,) the other.
        near: The nearest pairs, in each of up to 27 parts of the brain. A scale that is the median
            of theirs is not swayed by a lesion.
        few: The pairs that the curvature is taken from.
        steps: (few, terms) the basis at their first patch less that at their second.
    """

    terms: Floats
    first: Ints
    second: Ints
    near: list[Ints]
    few: slice
    steps: Floats

    @classmethod
    def draw(cls, points: Floats, terms: Floats, sizes: tuple[float, ...]) -> "_Pairs":
        """For each size, chain the (3, n) points of each block of that size in a fixed shuffle."""
        rng = np.random.default_rng(0)
        count, axes = points.shape[1], max(len(np.flatnonzero(np.ptp(points, axis=1))), 1)
        firsts, seconds = [], []
        for size in sizes:
            # Few points are seldom close together, so their blocks hold at least a handful.
            side = max(size, 4 * count ** (-1 / axes))
            z, y, x = (points / side + rng.random((3, 1))).astype(np.int64)
            block = (z * 1024 + y) * 1024 + x
            order = np.argsort(block + rng.random(count))
            together = np.diff(block[order]) == 0
            firsts.append(order[:-1][together])
            seconds.append(order[1:][together])
        first, second = np.concatenate(firsts), np.concatenate(seconds)
        few = slice(None, None, max(1, len(first) // CURVATURE_PAIRS))
        # The parts hold equal numbers of pairs.
        near: list[Ints] = [np.arange(len(firsts[0]))]
        for axis in points[:, firsts[0]]:
            near = [p for some in near for p in np.array_split(some[np.argsort(axis[some])], 3)]
        near = [some for some in near if len(some)]
        return cls(terms, first, second, near, few, terms[first[few]] - terms[second[few]])

    def least_squares(self, differences: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The normal equations of the field that explains the pairs' weighted differences."""
        count, pulls = len(self.terms), weights * differences
        net = np.bincount(self.first, pulls, count) - np.bincount(self.second, pulls, count)
        slope = net.astype(np.float32) @ self.terms / weights.sum()
        curvature = (self.steps.T * weights[self.few]) @ self.steps / weights[self.few].sum()
        return slope, curvature
