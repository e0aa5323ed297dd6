"""Tissues as points in intensity space, and voxels as mixtures of two of them."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.resources import blocks
from anamode.core.tissue.restoration.patches import DEVIATION_PER_MEDIAN

# Added to the within-class covariance, as a share of each channel's whole variance, so that
# noiseless or duplicated channels can be inverted.
COVARIANCE_FLOOR = 1e-4
# Prior odds of a voxel being one pure tissue against its being any mixture of that tissue with a
# given other. They run from 1 to 3 in BrainWeb's 1 mm anatomies.
PURE_ODDS = 2.0
# Residuals beyond this many robust deviations do not count towards the covariance.
TRIM = 3.0
TABLE_STEPS = 256
BLOCK_VOXELS = 1 << 16


@dataclass(frozen=True)
class TissueModel:
    """Classes whose boundaries lie halfway between their centres, at half a voxel of each.

    Attributes:
        centres: (classes, channels) the intensities of the pure tissues.
        whitening: (channels, channels) turns intensities into units of within-class deviation, so
            that a noisy or blurred channel counts for less.
    """

    centres: Floats
    whitening: Floats

    @classmethod
    def of_classes(cls, intensities: Floats, labels: Ints, centres: Floats) -> "TissueModel":
        """The model with these centres and the scatter of (channels, n) labelled intensities."""
        residuals = intensities - centres.T[:, labels]
        # Mixed voxels lie far out along the lines between tissues, and are not scatter about one.
        deviations = DEVIATION_PER_MEDIAN * np.median(np.abs(residuals), axis=1, keepdims=True)
        residuals = residuals[:, (np.abs(residuals) <= TRIM * deviations).all(axis=0)]
        covariance = residuals @ residuals.T / max(residuals.shape[1], 1)
        floor = COVARIANCE_FLOOR * intensities.var(axis=1, dtype=float)
        covariance += np.diag(np.where(floor > 0, floor, 1))
        return cls.of_scatter(centres, covariance)

    @classmethod
    def of_scatter(cls, centres: Floats, covariance: Floats) -> "TissueModel":
        """The model with these centres and this (channels, channels) scatter about them."""
        return cls(centres, np.linalg.inv(np.linalg.cholesky(covariance)))

    def whiten(self, intensities: Floats) -> Floats:
        """(channels, n) float32 whitened intensities, from the first centre."""
        shifted = intensities - self.centres[0].astype(intensities.dtype)[:, None]
        return _product(self.whitening, shifted).astype(np.float32, copy=False)

    @property
    def points(self) -> Floats:
        """(classes, channels) the whitened centres."""
        return self.whiten(self.centres.T).T

    def labels(self, intensities: Floats) -> Ints:
        """(n,) uint8 class of (channels, n) intensities, from 0."""
        points = self.points
        offsets = np.square(points).sum(axis=1)[:, None] / 2

        def nearest(block: slice) -> Ints:
            scores = _product(points, self.whiten(intensities[:, block]))
            scores -= offsets
            best, labels = scores[0], np.zeros(scores.shape[1], np.uint8)
            for number, score in enumerate(scores[1:], 1):
                np.maximum(labels, (score > best) * np.uint8(number), out=labels)
                np.maximum(best, score, out=best)
            return labels

        return np.concatenate(
            [nearest(part) for part in blocks(intensities.shape[1], BLOCK_VOXELS)]
        )

    def fractions(self, intensities: Floats, labels: Ints) -> Floats:
        """(classes, n) float32 partial volumes, whose largest is always that of the label.

        A voxel mixes its own class with the one that it lies farthest towards. The share is the
        posterior mean, so noise about a pure tissue is not taken for mixture.
        """
        points = self.points
        fractions = np.zeros((len(points), len(labels)), np.float32)
        for own, point in enumerate(points):
            directions = np.delete(points, own, axis=0) - point
            gaps = np.maximum(np.linalg.norm(directions, axis=1), 1e-6)
            tables = np.array([_share_table(float(gap)) for gap in gaps], np.float32)
            members = np.flatnonzero(labels == own)
            for block in blocks(len(members), BLOCK_VOXELS):
                voxels = members[block]
                offsets = self.whiten(intensities[:, voxels]) - point[:, None]
                along = _product(directions / gaps[:, None] ** 2, offsets)
                other = along.argmax(axis=0)
                steps = np.clip(along.max(axis=0) + 0.5, 0, 1) * TABLE_STEPS + 0.5
                share = tables[other, steps.astype(np.intp)]
                fractions[other + (other >= own), voxels] = share
                fractions[own, voxels] = 1 - share
        return fractions


def _product(matrix: Floats, columns: Floats) -> Floats:
    """`matrix @ columns` in the columns' precision; BLAS is slow when the inner size is 1."""
    matrix = matrix.astype(columns.dtype)
    return matrix * columns if len(columns) == 1 else matrix @ columns


def _share_table(gap: float) -> Floats:
    """The other tissue's expected share, for voxels from -1/2 to 1/2 of the way towards it.

    The tissues are `gap` deviations apart. The share stays just under a half at the boundary.
    """
    seen = np.linspace(-0.5, 0.5, TABLE_STEPS + 1)[:, None]
    shares = np.linspace(0, 1, TABLE_STEPS + 1)
    prior = np.full(len(shares), 1 / len(shares))
    prior[[0, -1]] += PURE_ODDS
    exponent = -0.5 * (gap * (seen - shares)) ** 2
    posterior = prior * np.exp(exponent - exponent.max(axis=1, keepdims=True))
    expected = posterior @ shares / posterior.sum(axis=1)
    # Beyond the pure tissue nothing suggests a mixture, so the table starts from exactly 0.
    table: Floats = np.clip(expected, 0, 0.499) * (expected > 1 / TABLE_STEPS)
    return table
