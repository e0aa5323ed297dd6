"""The bias field, from pairs of flat patches, without reference to any classes.

Two patches of one tissue differ in log intensity by just the field between them. Pairs from
different tissues are outliers to that, and a Gaussian weight on the difference, the similarity of
the graph itself, leaves them out. So the field does not depend on the contrast, on the number of
classes, or on their having been found first.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.tissue.field_prior import FieldPrior
from anamode.core.tissue.polynomials import Polynomials

# Pairs are drawn within blocks of these shares of the brain's radius. Near pairs are mostly of one
# tissue under any field, which starts the fit; far pairs make it precise.
PAIR_BLOCKS = (0.15, 0.5, np.inf, np.inf, np.inf)
# The weight's width at each step, in standard deviations of near pairs' differences.
WEIGHT_WIDTHS = (2.4, 2.0, 1.6, *[1.2] * 24)
# That deviation is read at this quantile of the absolute differences, which is below the share of
# near pairs that are of one tissue; a Gaussian has it at this many deviations.
SCALE_QUANTILE, SCALE_SCORE = 0.4, 0.524
# The fit ends early once a step changes the field by less than this, root mean square.
SETTLED = 3e-4
# The noise's share of the variance is known only to about this share of itself.
NOISE_UNCERTAINTY = 0.15
# Newton's step is at most this many times a reweighted least-squares step.
LONGEST_STEP = 2.0
# Damps terms that the flat patches barely constrain; it slows the fit, and does not bias it.
DAMPING = 0.01
# Squared distances are capped here, where the weight is negligible and has yet to underflow.
UNLIKE = 60
CURVATURE_PAIRS = 12_000
# Differences of log intensity smaller than this are rounding.
SMALLEST_SCALE = 1e-3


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
    count, basis = levels.shape[1], prior.basis
    terms = basis.at(positions)
    first, second, near = _draw_pairs(positions / basis.radius[:, None], rng)
    typical = np.median(levels, axis=1)
    relative = levels / typical[:, None]
    logs, noise_variance = np.log(relative), (noise / typical) ** 2
    # Noise is additive, so dark pairs' log differences are less certain.
    precision = np.minimum((relative.take(first, 1) + relative.take(second, 1)) / 2, 1)
    few = slice(None, None, max(1, len(first) // CURVATURE_PAIRS))
    steps = terms[first[few]] - terms[second[few]]

    coefficients = np.zeros((len(levels), terms.shape[1]))
    unevenness = np.zeros(len(levels))
    for width in WEIGHT_WIDTHS:
        previous = coefficients.copy()
        corrected = logs - coefficients.astype(np.float32) @ terms.T
        differences = corrected.take(first, 1) - corrected.take(second, 1)
        sizes = np.abs(differences) * precision
        scales = np.quantile(sizes[:, :near], SCALE_QUANTILE, axis=1) / SCALE_SCORE
        scales = (width * np.maximum(scales, SMALLEST_SCALE)).astype(np.float32)
        squares = np.square(sizes / scales[:, None])
        likeness = np.exp(-0.5 * np.minimum(squares.sum(axis=0), UNLIKE))
        for channel, scale in enumerate(scales):
            weights = likeness * precision[channel] ** 2
            pulls = weights * differences[channel]
            net = np.bincount(first, pulls, count) - np.bincount(second, pulls, count)
            gradient = net.astype(np.float32) @ terms / weights.sum()
            curvature = (steps.T * weights[few]) @ steps / weights[few].sum()
            step = np.linalg.solve(curvature + DAMPING * np.eye(len(curvature)), gradient)
            # The weights narrow the variance of the differences by this factor.
            narrowing = max(1 - np.average(squares[channel], weights=weights), 1 / LONGEST_STEP)
            variance = scale**2 * (1 - narrowing) / narrowing / 2
            unevenness[channel] = max(variance - noise_variance[channel], 0) ** 0.5
            step /= narrowing
            # What the free fit would take out is in question, so it is no evidence of unevenness.
            left = max(unevenness[channel] ** 2 - step @ curvature @ step / 2, 0)
            chance = 2 * variance * len(step) / count + NOISE_UNCERTAINTY * noise_variance[channel]
            doubt = (left + chance) ** 0.5
            coefficients[channel] = prior.shrink(coefficients[channel] + step, doubt)
        change = np.linalg.norm(coefficients - previous, axis=1).max()
        if width == WEIGHT_WIDTHS[-1] and change < SETTLED:
            break

    over_brain = coefficients @ basis.at(basis.support).T
    margins = np.ptp(over_brain, axis=1) / 10
    lows, highs = over_brain.min(axis=1) - margins, over_brain.max(axis=1) + margins
    return [
        Field(basis, row, (float(low), float(high)), float(uneven))
        for row, low, high, uneven in zip(coefficients, lows, highs, unevenness, strict=True)
    ]


def _draw_pairs(points: Floats, rng: np.random.Generator) -> tuple[Ints, Ints, int]:
    """Random pairs of (3, n) points that share a block, and how many at the front are near."""
    firsts, seconds = [], []
    count, axes = points.shape[1], max(len(np.flatnonzero(np.ptp(points, axis=1))), 1)
    for size in PAIR_BLOCKS:
        # Few points are seldom close together, so their blocks hold at least a handful.
        side = max(size, 4 * count ** (-1 / axes))
        z, y, x = (points / side + rng.random((3, 1))).astype(np.int64)
        block = (z * 1024 + y) * 1024 + x
        order = np.argsort(block + rng.random(count))
        together = np.diff(block[order]) == 0
        firsts.append(order[:-1][together])
        seconds.append(order[1:][together])
    return np.concatenate(firsts), np.concatenate(seconds), len(firsts[0])
