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
from anamode.core.shape.correspondence.transforms import rigid_motions

# Rounds off the spline's cone at each control point; about half of their spacing.
KERNEL_ROUNDING = 0.02
# Bounds the memory of the kernel's values on a fine mesh.
POINTS_PER_BLOCK = 1000


class Spline:
    """The warps of one template, with its basis tabulated at its samples and (K, 3) landmarks."""

    def __init__(self, samples: SurfaceSamples, landmarks: Floats) -> None:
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
        self.landmarks, self.landmark_basis = landmarks, self.basis_at(landmarks)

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

        # The changes of pose and size, orthonormal in mean squared displacement.
        motions = np.stack(
            [self.coefficients_of(each) for each in (*rigid_motions(points), points)]
        )
        weighted = (motions * np.sqrt(self.powers)).reshape(len(motions), -1)
        self._similarities = np.linalg.qr(weighted.T)[0].T

    def distortion(self, coefficients: Floats) -> Floats:
        """Half the gradient of a warp's squared Procrustes distance, for any leading bases."""
        roots = np.sqrt(self.powers[: len(coefficients)])
        moves, similarities = (
            (roots * coefficients).ravel(),
            self._similarities[:, : coefficients.size],
        )
        return np.asarray(roots * (moves - similarities.T @ (similarities @ moves)).reshape(-1, 3))

    def _kernel(self, points: Floats) -> Floats:
        squares = cdist(points, self._controls, "sqeuclidean")
        squares += KERNEL_ROUNDING**2
        np.subtract(self._offset, np.sqrt(squares, out=squares), out=squares)
        return squares

    def basis(self, level: Level) -> Floats:
        """Return the (samples, bases) values of a level's basis functions."""
        return np.ascontiguousarray(self._table[0, : level.samples, : level.bases])

    def basis_at(self, points: Floats) -> Floats:
        """The (n, bases) values of all the basis functions at any points."""
        return np.asarray(self._kernel(points) @ self._weights)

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

    def warp_samples(self, coefficients: Floats, count: int = FINE.samples) -> SurfaceSamples:
        """Warp the first `count` samples with their normals."""
        points, across, along = self._frames(coefficients, count)
        normals = unit(np.cross(across, along))
        return replace(self.samples.first(count), points=points, normals=normals)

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
