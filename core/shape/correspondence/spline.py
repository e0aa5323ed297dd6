"""The smooth warps of a template: three-dimensional thin-plate splines.

They are written in a basis whose coefficients have a standard normal prior: their squared norm is
the bending energy. All lengths are in template sizes (square roots of its area).
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from anamode.core.arrays import Floats
from anamode.core.mesh import lengths, unit
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.resources import blocks
from anamode.core.shape.correspondence.levels import FINE, Level

# Rounds off the spline's cone at each control point; about half of their spacing.
KERNEL_ROUNDING = 0.02
# Bounds the memory of the kernel's values on a fine mesh.
POINTS_PER_BLOCK = 1000


class Spline:
    """The warps of one template, with its basis tabulated at the template's samples."""

    def __init__(self, samples: SurfaceSamples) -> None:
        self.samples = samples.first(FINE.samples)
        points, normals = self.samples.points, self.samples.normals
        self._controls = points[: FINE.bases]
        # The kernel c - r is positive definite once c exceeds the shape's diameter.
        self._offset = 4 * lengths(points).max()
        variances, vectors = np.linalg.eigh(self._kernel(self._controls))
        whitening = vectors / np.sqrt(np.maximum(variances, 1e-12 * variances[-1]))
        kernel = self._kernel(points)
        basis = kernel @ whitening
        # Orthogonal over the samples and smoothest first: any prefix is a coarser spline.
        powers, vectors = np.linalg.eigh(basis.T @ basis / len(points))
        self.powers = powers[::-1, None]
        self._weights = whitening @ vectors[:, ::-1]

        # Two tangents a sample, and the basis's slopes along them, give the warped normals.
        across = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
        self._rest = np.stack([points, across, np.cross(normals, across)])
        slopes = [
            (tangent @ self._controls.T - np.vecdot(tangent, points)[:, None])
            / (self._offset - kernel)
            for tangent in self._rest[1:]
        ]
        self._table = np.stack(
            [each @ self._weights for each in (kernel, *slopes)], dtype=np.float32
        )

    def _kernel(self, points: Floats) -> Floats:
        squares = cdist(points, self._controls, "sqeuclidean")
        squares += KERNEL_ROUNDING**2
        np.subtract(self._offset, np.sqrt(squares, out=squares), out=squares)
        return squares

    def basis(self, level: Level) -> Floats:
        """Return the (samples, bases) values of a level's basis functions."""
        return np.ascontiguousarray(self._table[0, : level.samples, : level.bases])

    def deviation(self, coefficients: Floats) -> float:
        """The RMS distance by which a warp moves the template."""
        return float(np.sqrt((self.powers * coefficients**2).sum()))

    def warp_points(self, points: Floats, coefficients: Floats) -> Floats:
        """Warp any (n, 3) points of the template's frame."""
        weights = self._weights @ coefficients
        runs = blocks(len(points), POINTS_PER_BLOCK)
        moves: Floats = np.concatenate([self._kernel(points[run]) @ weights for run in runs])
        return points + moves

    def _frames(self, coefficients: Floats, count: int) -> Floats:
        """(3, count, 3): the warped samples, and their two warped tangents."""
        moves = np.stack([times(table[:count], coefficients) for table in self._table])
        return np.asarray(self._rest[:, :count] + moves)

    def least_area(self, coefficients: Floats) -> float:
        """The smallest factor by which a warp scales any patch of the template."""
        _, across, along = self._frames(coefficients, FINE.samples)
        return float(lengths(np.cross(across, along)).min())

    def warp_samples(self, coefficients: Floats, count: int = FINE.samples) -> SurfaceSamples:
        """Warp the first `count` samples with their normals."""
        points, across, along = self._frames(coefficients, count)
        cuts = {rim: self.warp_points(cut, coefficients) for rim, cut in self.samples.cuts.items()}
        normals = unit(np.cross(across, along))
        return replace(self.samples.first(count), points=points, normals=normals, cuts=cuts)

    def moves(self, coefficients: Floats) -> Floats:
        """The (n, 3) displacements of all the samples."""
        return times(self._table[0], coefficients)

    def coefficients_of(self, moves: Floats) -> Floats:
        """The coefficients that come nearest to these (n, 3) displacements of the samples."""
        return np.asarray(times(self._table[0].T, moves) / (len(moves) * self.powers))


def times(table: Floats, columns: Floats) -> Floats:
    """`table @ columns` in single precision. For three columns, one at a time is quicker."""
    vectors = np.ascontiguousarray(columns.T, dtype=np.float32)[..., None]
    return np.asarray(table @ vectors)[..., 0].T
