"""The posterior of a shape model, given part of a surface.

A shape is the mean, plus the modes, plus a smooth Gaussian process that stands for what a model of
few subjects has not seen (Lüthi et al. 2018). Every coefficient has a unit Gaussian prior.
Gauss–Newton lowers

    robust point-to-plane misfit / noise² + |coefficients|²

over the pose and the coefficients together, and its last Hessian gives the covariance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from anamode.core.arrays import Floats
from anamode.core.mesh import unit
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.resources import blocks
from anamode.core.shape.correspondence.template import Part
from anamode.core.shape.correspondence.transforms import Pose, rigid_motions
from anamode.core.shape.model import ShapeModel

# Neighbouring points err alike, so a whole surface counts as this many independent ones.
INDEPENDENT_POINTS = 300
# The process's variance falls with the spline's powers to this exponent.
ROUGHNESS = 0.8
# Leaving subjects out shows only the part of the process that the modes can't absorb.
UNSEEN_GAIN = 2.75
# The prior's scale is as sure as if this many coefficients had been seen.
PRIOR_DEGREES = 10
# The process is widened for the sake of the far parts, so a typical coefficient is under one.
TYPICAL_SQUARE = 0.45
# A stretch along the longest axis and a change of size join the modes, each as large as the
# process times this. A small sample's own range of sizes would draw the tallest towards its mean.
STRETCH, GROWTH = 1.1, 0.8
# The least RMS size of the process, in model sizes, for a model that claims to be exact.
MIN_UNSEEN = 0.002
# The deviation of size, if the model's alignment took size out.
SIZE_DEVIATION = 0.15
# Distances of this many times the noise have half the weight.
OUTLIER = 3.0
NORMAL_WEIGHT = 0.02
# A free pose has a prior this wide, in radians and model sizes, which only keeps it finite.
POSE_DEVIATION = 1.0
VERTICES_PER_BLOCK = 2000


@dataclass(frozen=True)
class Stage:
    """How many samples of the fragment, smooth functions and rounds; and the noise, in sizes."""

    samples: int
    bases: int
    rounds: int
    noise: float


ROUGH = Stage(200, 12, 8, noise=0.006)
CLOSE = Stage(1000, 100, 7, noise=0.0015)


@dataclass(frozen=True)
class Posterior:
    """The most probable shape near one placing of a fragment.

    Attributes:
        pose: From the fragment's frame to the model's.
        coefficients: (P,), those of the modes first.
        energy: Twice the negative log of the posterior density, but for a constant.
        misfit: The median distance from the fragment to the shape, in model sizes.
        precision: (6 + P, 6 + P), of a small rigid motion and the coefficients.
    """

    pose: Pose
    coefficients: Floats
    energy: float
    misfit: float
    precision: Floats

    @property
    def surprise(self) -> float:
        """The squared coefficients for each that the data decide, against a typical subject's."""
        decided = len(self.coefficients) - np.trace(np.linalg.inv(self.precision)[6:, 6:])
        squares = self.coefficients @ self.coefficients
        return float((PRIOR_DEGREES + squares) / (PRIOR_DEGREES + decided)) / TYPICAL_SQUARE


class Prior:
    """A model and its Gaussian process, in the frame of the `part` that is its mean."""

    def __init__(self, model: ShapeModel, part: Part) -> None:
        self._part, self._samples = part, part.spline.samples
        self.unseen = unseen = max(
            UNSEEN_GAIN * unseen_deviation(model) * part.frame.scale, MIN_UNSEEN
        )
        spreads, axes = np.linalg.eigh(np.cov(self._samples.points.T))
        stretch = np.outer(part.points @ axes[:, 2], axes[:, 2]) / np.sqrt(spreads[2])
        growth = GROWTH * unseen / np.sqrt(spreads.sum())
        growth = SIZE_DEVIATION if model.align == "similarity" else growth
        sizes = [STRETCH * unseen * stretch, growth * part.points]
        self._modes = np.concatenate([model.modes * part.frame.scale, sizes])
        # The first function is a shift, which the pose has.
        powers = part.spline.powers[1:, 0]
        variances = unseen**2 / 3 * powers**ROUGHNESS / (powers**ROUGHNESS).sum()
        self._gains = np.sqrt(variances / powers)[: CLOSE.bases]
        self._finer_variance = 3 * variances[CLOSE.bases :].sum()
        fitted = np.flatnonzero(part.is_fitted)
        nearest = fitted[KDTree(part.points[fitted]).query(self._samples.points)[1]]
        self._table = self._basis(self._samples.points, self._modes[:, nearest]).astype(np.float32)

    def _basis(self, points: Floats, modes: Floats) -> Floats:
        """(P, n, 3): each coefficient's displacement of points that have these modes."""
        smooth = self._part.spline.basis_at(points)[:, 1 : 1 + CLOSE.bases] * self._gains
        along_axes = smooth.T[:, None, :, None] * np.eye(3)[:, None]
        return np.concatenate([modes, along_axes.reshape(-1, len(points), 3)])

    def fit(self, fragment: SurfaceSamples, pose: Pose, start: Floats, stage: Stage) -> Posterior:
        """Descend from a pose and the leading coefficients `start`."""
        table = self._table[: len(self._modes) + 3 * stage.bases]
        coefficients = np.r_[start, np.zeros(len(table) - len(start))]
        prior = np.r_[np.full(6, POSE_DEVIATION**-2), np.ones(len(table))]
        fragment, own = fragment.first(stage.samples), self._samples
        weight = INDEPENDENT_POINTS * (fragment.size * pose.scale) ** 2 / stage.samples
        for round_ in range(stage.rounds + 1):
            placed = pose.samples(fragment)
            shape = own.points + np.tensordot(coefficients.astype(np.float32), table, axes=1)
            tree = KDTree(np.hstack([shape, NORMAL_WEIGHT * own.normals]), balanced_tree=False)
            matches = np.asarray(
                tree.query(np.hstack([placed.points, NORMAL_WEIGHT * placed.normals]))[1]
            )
            offsets = placed.points - shape[matches]
            normals = unit(placed.normals + own.normals[matches])
            gaps = np.vecdot(offsets, normals)
            # A match that faces away or lies well to one side is no match, whatever its gap.
            aside = np.maximum(np.vecdot(offsets, offsets) - gaps**2 - 4 * own.spacing**2, 0)
            squares = (gaps**2 + aside) / (OUTLIER * stage.noise) ** 2
            is_lost = np.vecdot(placed.normals, own.normals[matches]) < 0
            is_beyond = own.overhang(matches, own.points[matches] + offsets)
            squares = np.where(is_beyond, 1, squares + 4 * is_lost)
            weights = weight / stage.noise**2 * ~(is_lost | is_beyond) / (1 + squares)

            motions = np.concatenate([rigid_motions(shape[matches]), table[:, matches]])
            jacobian = np.einsum("pni,ni->pn", motions, normals)
            precision = (jacobian * weights) @ jacobian.T + np.diag(prior)
            if round_ == stage.rounds:
                break
            descent = jacobian @ (weights * gaps) - np.r_[np.zeros(6), coefficients]
            step = np.linalg.solve(precision, descent)
            coefficients = coefficients + step[6:]
            move = Pose(Rotation.from_rotvec(step[:3]).as_matrix().T, 1.0, step[3:6])
            pose = pose.then(move.inverse())
        energy = weight * OUTLIER**2 * np.log1p(squares).sum() + coefficients @ coefficients
        misfit = OUTLIER * stage.noise * np.sqrt(np.median(squares))
        return Posterior(pose, coefficients, float(energy), float(misfit), precision)

    def shape(self, posterior: Posterior) -> Floats:
        """(V, 3): the model's vertices, in its frame."""
        scores, smooth = np.split(posterior.coefficients, [len(self._modes)])
        warp = np.zeros((len(self._part.spline.powers), 3))
        warp[1 : 1 + len(smooth) // 3] = (
            smooth.reshape(-1, 3) * self._gains[: len(smooth) // 3, None]
        )
        return self._part.spline.warp_points(self._part.points, warp) + np.tensordot(
            scores, self._modes, axes=1
        )

    def variances(self, posterior: Posterior) -> Floats:
        """(V,): the expected squared error of each vertex, in the fragment's pose.

        As in Student's t, it is wider for a subject whose observed part is unusual.
        """
        root = np.linalg.inv(np.linalg.cholesky(posterior.precision)).astype(np.float32)
        shape, variances = self.shape(posterior), []
        for run in blocks(len(shape), VERTICES_PER_BLOCK):
            basis = self._basis(self._part.points[run], self._modes[:, run])
            motions = np.concatenate([rigid_motions(shape[run]), basis], dtype=np.float32)
            spread = np.tensordot(root, motions, axes=1)
            variances.append(np.einsum("pni,pni->n", spread, spread))
        total = np.concatenate(variances) + self._finer_variance
        return np.asarray(total * max(posterior.surprise, 1))


def unseen_deviation(model: ShapeModel) -> float:
    """The RMS distance from a new subject's vertices to the model, by leaving subjects out.

    A subject's squared distance from the span of the others is one over its diagonal entry in the
    inverse of their Gram matrix. The variance that the model dropped is shared evenly among the
    directions that it does not span.
    """
    scores, modes = model.scores, model.modes.reshape(len(model.modes), -1)
    count, inverse = len(scores), np.linalg.pinv(scores)
    dropped = max(model.total_variance - model.variances.sum(), 0)
    spare = count - 1 - len(modes)
    diagonal = np.vecdot(inverse.T, inverse.T @ np.linalg.pinv(modes @ modes.T))
    if spare > 0:
        outside = np.maximum(1 - 1 / count - np.vecdot(scores, inverse.T), 0)
        diagonal = diagonal + outside * spare / (count * max(dropped, 1e-30))
    squares = 1 / diagonal[diagonal > 0]
    return float(np.sqrt((squares.mean() if len(squares) else dropped) / len(model.mean)))
