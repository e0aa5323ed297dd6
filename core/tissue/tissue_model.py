"""Fitting the model of `partial_volumes` to a histogram, and reading voxels by it.

Expectation maximisation raises  Σ count · log density(intensities)  over the pure intensities, the
covariance about them, and the share of each kind of voxel: each pure class, and each mixture of
two. A histogram may have strata, such as flat and rough patches, each with its own shares.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.resources import blocks, require_memory
from anamode.core.tissue.partial_volumes import bell, integral, likeliest, partial_volumes
from anamode.core.tissue.restoration.patches import DEVIATION_PER_MEDIAN
from anamode.core.tissue.spectral.cells import Cells

# The outliers' density in the fit, for intensities in units of the histogram's deviation.
FIT_OUTLIERS = 1e-4
# When voxels are read, outliers have this density at a pure class. It falls off slowly, so that a
# voxel which nothing explains takes the nearest class.
READING_OUTLIERS = 1e-6
# Odds of a pure class against any one mixture. They run from 1 to 3 in BrainWeb's 1 mm anatomies.
PURE_ODDS = 2.0
# In a chain, the prior on the mixtures is worth this share of the voxels for each.
BALANCE = 0.2
# The fit ends once no centre moves by this share of the scatter.
MOST_STEPS, SETTLED = 200, 1e-3
SHARE_STEPS = 20  # when only the shares are fitted
BLOCK_VOXELS = 1 << 16


@dataclass(frozen=True)
class TissueModel:
    """Pure classes, and the scatter about them.

    Attributes:
        centres: (classes, channels) the pure intensities.
        covariance: (channels, channels) in which a noisy or blurred channel counts for less.
    """

    centres: Floats
    covariance: Floats

    @classmethod
    def of_classes(cls, centres: Floats, intensities: Floats, labels: Ints) -> "TissueModel":
        """The model with these centres, and the scatter of (channels, n) labelled intensities."""
        few = slice(None, None, 1 + len(labels) // BLOCK_VOXELS)
        residuals = np.abs(intensities[:, few] - centres.T[:, labels[few]])
        # The median leaves out mixed voxels, which lie far along the lines between classes.
        deviations = np.maximum(
            DEVIATION_PER_MEDIAN * np.median(residuals, axis=1), np.ptp(centres, axis=0) / 300
        )
        return cls(centres, np.diag(np.where(deviations > 0, deviations, 1) ** 2))

    def whiten(self, intensities: Floats) -> Floats:
        """(channels, n) intensities from the first centre, in units of the scatter."""
        matrix = np.linalg.inv(np.linalg.cholesky(self.covariance))
        return _product(matrix, intensities - self.centres[0].astype(intensities.dtype)[:, None])

    @property
    def points(self) -> Floats:
        """(classes, channels) the whitened centres."""
        return self.whiten(self.centres.T).T

    @property
    def least_gap(self) -> float:
        """Between the two nearest classes, in units of the scatter."""
        first, second = np.triu_indices(len(self.centres), 1)
        return float(np.linalg.norm(self.points[first] - self.points[second], axis=1).min())

    def nearest(self, intensities: Floats) -> Ints:
        """(n,) uint8 classes of (channels, n) intensities, if all classes are equally likely."""
        points = self.points
        offsets = (np.square(points).sum(axis=1)[:, None] / 2).astype(np.float32)
        parts = (intensities[:, part] for part in blocks(intensities.shape[1], BLOCK_VOXELS))
        return np.concatenate(
            [likeliest(_product(points, self.whiten(part)) - offsets) for part in parts]
        )

    def fractions(
        self,
        intensities: Floats,
        labels: Ints | None = None,
        prior: Floats | None = None,
        contact: Floats | None = None,
    ) -> Floats:
        """(classes, n) `partial_volumes` of (channels, n) intensities.

        By default all classes are equally likely, and those that are neighbours in intensity mix.
        """
        classes, count = len(self.centres), intensities.shape[1]
        require_memory(4 * classes * count, "Partial volumes")
        points, shares = self.points.astype(np.float32), np.empty((classes, count), np.float32)
        if contact is None:
            # Two classes are neighbours if no third is nearer to their even mixture.
            squares = np.square(points[:, None] - points).sum(axis=2)
            neighbours = squares <= (squares[:, None] + squares).min(axis=2)
            contact = neighbours + (PURE_ODDS - 1) * np.eye(classes)
        for part in blocks(count, BLOCK_VOXELS):
            values, centres = self.whiten(intensities[:, part]), points[:, :, None]
            shares[:, part] = partial_volumes(
                values,
                centres,
                np.ones((classes, 1)) if prior is None else prior[:, part],
                contact,
                READING_OUTLIERS / (1 + np.square(values - centres).sum(axis=1)) ** 2,
                None if labels is None else labels[part],
            )
        return shares


def fit_model(
    start: TissueModel,
    values: Floats,
    counts: Floats,
    floor: Floats,
    mixing: Literal["all", "chain"] = "all",
    known: Floats | None = None,
    steps: int = MOST_STEPS,
) -> TissueModel:
    """Refine the classes of `start`.

    Args:
        start: The classes, which keep their order.
        values: (channels, cells) intensities.
        counts: (strata, cells) the voxels that have them.
        floor: (channels, channels) added to the covariance.
        mixing: Whether all classes mix, or each only with the next. In a chain, a prior holds the
            mixtures about equally common, or one of them could stand in for the class between.
        known: (cells,) further voxels, which are of the first class alone.
        steps: The most to take.
    """
    classes, model = len(start.centres), start
    chain = np.arange(classes - 1), np.arange(1, classes)
    first, second = chain if mixing == "chain" else np.triu_indices(classes, 1)
    firsts, seconds = np.eye(classes)[first], np.eye(classes)[second]
    shares = np.tile(_even_shares(classes, len(first)), (len(counts), 1))
    if known is not None:
        counts, shares = np.vstack([counts, known]), np.vstack([shares, np.eye(1, shares.shape[1])])
    counts = counts / counts.sum()
    cells = Cells(values, counts.sum(axis=0), np.arange(0))
    centred, outliers = values - cells.mean()[:, None], FIT_OUTLIERS / _extent(cells)
    for _ in range(steps):
        densities, part, squared_part = _densities(model, values, first, second)
        ratios = counts / (shares @ densities + outliers)
        members = shares.T @ ratios * densities
        shares = shares * (ratios @ densities.T + 1e-12)
        shares /= shares.sum(axis=1, keepdims=True)
        if mixing == "chain":
            shares[:, classes:] = _balanced(shares[:, classes:])

        # Least squares for the centres, in the expected shares f: E[f fᵀ] μ = E[f] xᵀ.
        pure, mixed = members[:classes], members[classes:]
        amounts = pure + firsts.T @ mixed + (seconds - firsts).T @ (mixed * part)
        overlaps = (mixed * (part - squared_part)).sum(axis=1)
        normal = np.diag(amounts.sum(axis=1) + 1e-9)
        normal -= (seconds - firsts).T * overlaps @ (seconds - firsts)
        sums, explained = amounts @ centred.T, members.sum(axis=0)
        centres = np.linalg.solve(normal, sums + 1e-9 * (model.centres - cells.mean()))
        scatter = (centred * explained @ centred.T - centres.T @ sums) / explained.sum()
        change = np.abs(model.whiten((centres + cells.mean()).T).T - model.points).max()
        model = TissueModel(centres + cells.mean(), (scatter + scatter.T) / 2 + floor)
        if change < SETTLED:
            break
    return model


def fit_shares(model: TissueModel, cells: Cells) -> tuple[Floats, Floats]:
    """How common each kind of voxel is, and what each class adds to the fit.

    Returns:
        (classes, classes) shares: pure classes on the diagonal, and their mixtures above it.
        (classes,) the mean log density that the voxels lose without each class and its mixtures.
    """
    classes = np.arange(len(model.centres))
    first, second = np.triu_indices(len(classes), 1)
    densities, *_ = _densities(model, cells.values, first, second)
    kinds = np.concatenate([classes, first]), np.concatenate([classes, second])
    absent = np.append(classes, -1)[:, None]
    shares = _even_shares(len(classes), len(first)) * (kinds[0] != absent) * (kinds[1] != absent)
    counts, outliers = cells.counts / cells.counts.sum(), FIT_OUTLIERS / _extent(cells)
    for _ in range(SHARE_STEPS):
        shares *= counts / (shares @ densities + outliers) @ densities.T + 1e-12
        shares /= shares.sum(axis=1, keepdims=True)
    fits = np.log(shares @ densities + outliers) @ counts
    table = np.zeros((len(classes), len(classes)))
    table[kinds] = shares[-1]
    return table, fits[-1] - fits[:-1]


def _densities(
    model: TissueModel, values: Floats, first: Ints, second: Ints
) -> tuple[Floats, Floats, Floats]:
    """(classes + pairs, cells) densities; and E[t] and E[t²] of the second's share of each pair.

    Along the line between two classes, a voxel's place is a Gaussian truncated to that line.
    """
    points = model.points
    offsets, lines = model.whiten(values) - points[:, :, None], points[second] - points[first]
    squares = np.square(offsets).sum(axis=1)
    lengths = np.sqrt(np.square(lines).sum(axis=1, keepdims=True) + 0.01)
    along = np.einsum("pcn,pc->pn", offsets[first], lines) / lengths
    mass = np.abs(integral(along) - integral(along - lengths)) + 1e-9
    start, end = bell(along**2) / mass, bell((along - lengths) ** 2) / mass
    mean = along + start - end
    part = np.clip(mean / lengths, 0, 1)
    squared_part = np.clip((1 + along * mean - lengths * end) / lengths**2, part**2, part)
    densities = np.vstack([bell(squares), bell(squares[first] - along**2) * mass / lengths])
    return densities / np.sqrt(np.linalg.det(2 * np.pi * model.covariance)), part, squared_part


def _even_shares(classes: int, pairs: int) -> Floats:
    return np.repeat([0.5 / classes, 0.5 / pairs], [classes, pairs])


def _extent(cells: Cells) -> float:
    """The volume over which outliers spread: each further channel thins them threefold."""
    deviations = cells.deviation()
    return float(np.prod(np.where(deviations > 0, 3 * deviations, 1)) / 3)


def _balanced(mixed: Floats) -> Floats:
    """(strata, pairs) the likeliest shares under a Dirichlet prior; their sum stays the same."""
    total = mixed.sum(axis=1, keepdims=True)
    even: Floats = total * (mixed + BALANCE) / (total + BALANCE * mixed.shape[1])
    return even


def _product(matrix: Floats, columns: Floats) -> Floats:
    """`matrix @ columns` in the columns' precision; BLAS is slow when the inner size is 1."""
    matrix = matrix.astype(columns.dtype)
    return matrix * columns if len(columns) == 1 else matrix @ columns
