"""The Gaussian prior on the deformations of a surface (Lüthi et al. 2018).

A point x moves to

    x + Σ a_l mode_l(x) + Σ b_k basis_k(x),

where the scores a (L,) and the vectors b (K, 3) are independent, standard normal coefficients. The
basis is that of a thin-plate spline, smoothest first. A template has no modes. A shape model has
its own, and the spline then stands for what a model of few subjects has not seen.

Lengths are in sizes of the surface: square roots of its area.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from anamode.core.arrays import Floats
from anamode.core.mesh import lengths, unit
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.resources import blocks
from anamode.core.shape.correspondence.pose import PoseSearch
from anamode.core.shape.model import ShapeModel

SAMPLES, BASES = 3000, 400
# Rounds off the spline's cone at each control point; about half of their spacing.
KERNEL_ROUNDING = 0.02
# A template's prior: the deviation of the spline, and the most that one basis function may have.
BENDING, DISTORTION = 0.035, 0.0014
# Two or three times the sum of an ordinary subject's squared coefficients, under each prior.
TEMPLATE_UNIT, MODEL_UNIT = 1000.0, 250.0
# A model's spline has this many times its leave-one-out error, which shows only the part that the
# modes can't absorb. An added stretch and change of size are each as large.
UNSEEN_GAIN = 4.0
# The least leave-one-out error, for a model that claims to be exact.
MIN_UNSEEN = 0.0007
# The deviation of size, if the model's alignment took size out.
SIZE_DEVIATION = 0.15


class Prior:
    """The deformations of one surface, tabulated at its `samples`.

    Attributes:
        samples: n points of the surface, which is centred and has size one.
        modes: (L, n, 3), at the samples.
        basis: (n, K), at the samples, and orthogonal over them.
        variances: (K,), the mean square of each basis function.
        bending_unit: The sum of squared coefficients that costs one, when fits are compared.
    """

    def __init__(
        self, samples: SurfaceSamples, modes: Floats | None = None, unseen: float | None = None
    ) -> None:
        """`unseen` is the RMS displacement of the spline that goes with a model's `modes`."""
        self.samples = samples.first(SAMPLES)
        points, normals = self.samples.points, self.samples.normals
        self._controls = points[:BASES]
        # The kernel c - r is positive definite once c exceeds the shape's diameter.
        self._offset = 4 * lengths(points).max()
        values, vectors = np.linalg.eigh(self._kernel(self._controls))
        whitening = vectors / np.sqrt(np.maximum(values, 1e-12 * values[-1]))
        kernel = self._kernel(points)
        basis = kernel @ whitening
        powers, vectors = np.linalg.eigh(basis.T @ basis / len(points))
        # The greatest is a shift, which the pose has.
        powers, vectors = powers[-2::-1], vectors[:, -2::-1]
        self.bending_unit = TEMPLATE_UNIT if unseen is None else MODEL_UNIT
        if unseen is None:
            self.variances = 1 / (1 / (BENDING**2 * powers) + 1 / DISTORTION**2)
        else:
            self.variances = unseen**2 / 3 * powers / powers.sum()
        self._weights = whitening @ vectors * np.sqrt(self.variances / powers)

        # Two tangents a sample, and the basis's slopes along them, give the deformed normals.
        across = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
        self._tangents = np.stack([across, np.cross(normals, across)])
        slopes = self._tangents @ self._controls.T - np.vecdot(self._tangents, points)[..., None]
        self._slopes = (slopes / (self._offset - kernel) @ self._weights).astype(np.float32)
        self.basis = (kernel @ self._weights).astype(np.float32)
        self.modes = np.zeros((0, *points.shape)) if modes is None else modes[:, :SAMPLES]
        # A mode turns the normals as the spline that is nearest to it does.
        self._mode_splines = self.basis.T @ self.modes / (len(points) * self.variances[:, None])

    @cached_property
    def search(self) -> PoseSearch:
        return PoseSearch(self.samples)

    @property
    def rest(self) -> Floats:
        """(L + 3K,): the coefficients of no deformation. The scores come first."""
        return np.zeros(len(self.modes) + 3 * len(self.variances))

    def split(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The scores (L,) and the spline's vectors (K, 3)."""
        return coefficients[: len(self.modes)], coefficients[len(self.modes) :].reshape(-1, 3)

    def deformed(self, coefficients: Floats, count: int = SAMPLES) -> SurfaceSamples:
        """The first `count` samples, with their normals."""
        scores, spline = self.split(coefficients)
        rest = self.samples.first(count)
        moves = times(self.basis[:count], spline) + np.tensordot(scores, self.modes[:, :count], 1)
        spline = spline + np.tensordot(scores, self._mode_splines, 1)
        across, along = (
            tangent[:count] + times(slopes[:count], spline)
            for tangent, slopes in zip(self._tangents, self._slopes, strict=True)
        )
        return replace(rest, points=rest.points + moves, normals=unit(np.cross(across, along)))

    def spline_at(self, points: Floats, coefficients: Floats) -> Floats:
        """(m, 3): the spline's displacement of any points."""
        weights = self._weights @ self.split(coefficients)[1]
        runs = blocks(len(points), BASES)  # small enough to stay in the cache
        return np.concatenate([self._kernel(points[run]) @ weights for run in runs])

    def basis_at(self, points: Floats) -> Floats:
        """(m, K): the basis functions at any points."""
        return np.asarray(self._kernel(points) @ self._weights)

    def _kernel(self, points: Floats) -> Floats:
        squares = cdist(points, self._controls, "sqeuclidean")
        squares += KERNEL_ROUNDING**2
        np.subtract(self._offset, np.sqrt(squares, out=squares), out=squares)
        return squares


def times(table: Floats, columns: Floats) -> Floats:
    """`table @ columns` in single precision. For three columns, one at a time is quicker."""
    vectors = np.ascontiguousarray(columns.T, dtype=np.float32)[..., None]
    return np.asarray(table @ vectors)[..., 0].T


def model_modes(model: ShapeModel, points: Floats, scale: float) -> tuple[Floats, float]:
    """A model's modes (L + 2, V, 3) and its spline's RMS, where its mean is `points` (V, 3).

    A stretch along the longest axis and a change of size join its own modes as well,
    since a small sample's range of sizes would draw the tallest towards its mean.
    """
    unseen = UNSEEN_GAIN * max(unseen_deviation(model) * scale, MIN_UNSEEN)
    spreads, axes = np.linalg.eigh(np.cov(points[model.used].T, aweights=model.weights[model.used]))
    stretch = unseen * np.outer(points @ axes[:, 2], axes[:, 2]) / np.sqrt(spreads[2])
    growth = SIZE_DEVIATION if model.align == "similarity" else unseen / np.sqrt(spreads.sum())
    return np.concatenate([scale * model.independent_modes, [stretch, growth * points]]), unseen


def unseen_deviation(model: ShapeModel) -> float:
    """The RMS distance from a new subject's vertices to the model, by leaving subjects out.

    A subject's squared distance from the span of the others is one over its diagonal entry in the
    inverse of their Gram matrix. The variance that the model dropped is shared evenly among the
    directions that it does not span.
    """
    scores, modes = model.scores, model.modes.reshape(len(model.modes), -1)
    count, inverse = len(scores), np.linalg.pinv(scores)
    dropped = max(model.total_variance - model.variances.sum(), 0)
    if model.method == "local":
        # Local modes are not sums of the subjects. This gain is that of cross-validation on three
        # real sets, of 8 to 24 subjects.
        return float(np.sqrt(dropped / len(model.mean))) * (1 + 8 / count)
    spare = count - 1 - len(modes)
    diagonal = np.vecdot(inverse.T, inverse.T @ np.linalg.pinv(modes @ modes.T))
    if spare > 0:
        outside = np.maximum(1 - 1 / count - np.vecdot(scores, inverse.T), 0)
        diagonal = diagonal + outside * spare / (count * max(dropped, 1e-30))
    squares = 1 / diagonal[diagonal > 0]
    return float(np.sqrt((squares.mean() if len(squares) else dropped) / len(model.mean)))
