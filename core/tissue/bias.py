"""The bias field, from pairs of flat patches, without reference to any classes.

Two patches of one tissue differ in log intensity by just the field between them. Pairs from
different tissues are outliers to that, and a Gaussian weight on the difference, the similarity of
the graph itself, leaves them out. So the field does not depend on the contrast, on the number of
classes, or on their having been found first.

Real tissue is uneven too, and a free fit takes that for bias. The unevenness is measured from what
the fit leaves, and each degree of the field is kept only as far as it stands out from it.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.tissue.polynomials import Polynomials

# The part of the field of each degree is halved when its root mean square is this many times the
# tissue's unevenness. Anatomy has little of a linear trend, and more of each higher degree.
DOUBT = (0.3, 0.6, 0.8, 1.0, 1.0)
# Anatomy is arranged in shells about the centre, so a radial field needs this much more evidence.
RADIAL_DOUBT = 2.0
# How sharply a part goes from dropped to kept as it passes its threshold.
SHRINKAGE_POWER = 3
# Fewer patches than this for each term lower the degree.
PATCHES_A_TERM = 30
# Pairs are drawn within blocks of these shares of the brain's radius. Near pairs are mostly of one
# tissue under any field, which starts the fit; far pairs make it precise.
PAIR_BLOCKS = (0.15, 0.5, np.inf, np.inf, np.inf)
# The weight's width at each step, in standard deviations of near pairs' differences.
WEIGHT_WIDTHS = (2.4, 2.0, 1.6, 1.2, 1.2, 1.2, 1.2, 1.2, 1.2, 1.2)
# That deviation is read at this quantile of the absolute differences, which is below the share of
# near pairs that are of one tissue; a Gaussian has it at this many deviations.
SCALE_QUANTILE, SCALE_SCORE = 0.4, 0.524
# Newton's step is at most this many times a reweighted least-squares step.
LONGEST_STEP = 2.0
# Damps terms that the flat patches barely constrain; it slows the fit, and does not bias it.
DAMPING = 0.01
CURVATURE_PAIRS = 12_000
# Differences of log intensity smaller than this are rounding.
SMALLEST_SCALE = 1e-3


@dataclass(frozen=True)
class Field:
    """A log bias field: a sum of polynomials, held within the range it has over the brain."""

    basis: Polynomials
    coefficients: Floats
    limits: tuple[float, float]

    def at(self, positions: Ints) -> Floats:
        """(n,) the multiplicative field at (3, n) voxel positions."""
        logs = self.basis.at(positions) @ self.coefficients.astype(np.float32)
        return np.exp(np.clip(logs, *self.limits))

    def on_grid(self, shape: tuple[int, ...]) -> Floats:
        """The multiplicative field at every voxel of the box."""
        logs = self.basis.on_grid(self.coefficients, shape)
        return np.exp(np.clip(logs, *self.limits, out=logs), out=logs)


def fit_field(
    levels: Floats, positions: Ints, noise: float, brain: Ints, rng: np.random.Generator
) -> Field:
    """Fit a field of geometric mean 1 over the brain.

    Args:
        levels: (n,) positive mean intensities of flat patches.
        positions: (3, n) their voxel positions.
        noise: The standard deviation that noise gives to `levels`.
        brain: (3, m) positions spread over the whole mask.
        rng: Draws the pairs.
    """
    terms_allowed = len(levels) / PATCHES_A_TERM
    degree = max(d for d in range(1, len(DOUBT) + 1) if d == 1 or (d + 1) ** 3 / 4 <= terms_allowed)
    basis = Polynomials.over(brain, degree)
    terms = basis.at(positions)
    first, second, near = _draw_pairs(positions / basis.radius[:, None], rng)
    typical = float(np.median(levels))
    logs = np.log(levels / np.float32(typical))
    # Noise is additive, so dark pairs' log differences are less certain.
    precision = np.minimum((levels[first] + levels[second]) / np.float32(2 * typical), 1)
    few = slice(None, None, max(1, len(first) // CURVATURE_PAIRS))
    steps = terms[first[few]] - terms[second[few]]

    coefficients: Floats = np.zeros(terms.shape[1])
    for width in WEIGHT_WIDTHS:
        corrected = logs - terms @ coefficients.astype(np.float32)
        differences = corrected[first] - corrected[second]
        sizes = np.abs(differences) * precision
        scale = width * max(
            float(np.quantile(sizes[:near], SCALE_QUANTILE)) / SCALE_SCORE, SMALLEST_SCALE
        )
        squares = np.minimum(np.square(sizes / np.float32(scale)), 60)
        weights = np.exp(-0.5 * squares) * precision**2
        pulls = weights * differences
        net = np.bincount(first, pulls, len(logs)) - np.bincount(second, pulls, len(logs))
        gradient = net.astype(np.float32) @ terms / weights.sum()
        curvature = ((steps.T * weights[few]) @ steps / weights[few].sum()).astype(np.float64)
        curvature += DAMPING * np.eye(len(curvature))
        # The weights narrow the differences that they keep, by a factor that this recovers.
        narrowing = max(1 - float(np.average(squares, weights=weights)), 1 / LONGEST_STEP)
        free = coefficients + np.linalg.solve(curvature, gradient) / narrowing
        variance = scale**2 * (1 - narrowing) / narrowing / 2
        unevenness = max(variance - (noise / typical) ** 2, 0)
        chance = 2 * variance * len(free) / len(logs)
        coefficients = _shrink(free, basis, (unevenness + chance) ** 0.5)

    over_brain = basis.at(brain[:, ::8]) @ coefficients
    margin = np.ptp(over_brain) / 10
    return Field(
        basis, coefficients, (float(over_brain.min() - margin), float(over_brain.max() + margin))
    )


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


def _shrink(coefficients: Floats, basis: Polynomials, unevenness: float) -> Floats:
    """Scale each degree, and apart from it its radial part, by how far it exceeds its doubt."""
    shells = basis.radial * (basis.radial @ coefficients)[:, None]
    rest = coefficients - shells.sum(axis=0)
    parts = [(rest * (basis.degrees == d), doubt) for d, doubt in enumerate(DOUBT, 1)]
    parts += [(shell, RADIAL_DOUBT * d) for shell, d in zip(shells, DOUBT[1::2], strict=True)]
    shrunk = np.zeros_like(coefficients)
    for part, doubt in parts:
        evidence = float(np.linalg.norm(part)) ** SHRINKAGE_POWER
        if evidence > 0:
            shrunk += part * evidence / (evidence + (doubt * unevenness) ** SHRINKAGE_POWER)
    return shrunk
