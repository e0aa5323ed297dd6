"""Fit the warp that carries the template onto a posed subject, and so sets the correspondence.

Each round matches samples both ways by position and normal, then lowers the point-to-plane misfit
plus the bending by conjugate gradients.
"""

from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.alignment import superimpose
from anamode.core.shape.correspondence.levels import COARSE, MEDIUM, Level
from anamode.core.shape.correspondence.matching import feature_tree, join_cuts, match_samples
from anamode.core.shape.correspondence.spline import Spline, times
from anamode.core.shape.correspondence.transforms import Pose

# The subject is sampled this much more densely than the template, since its tree is built once.
SUBJECT_DENSITY = 3
SOLVER_STEPS = 10
MIN_OVERLAP = 0.01


@dataclass(frozen=True)
class Warp:
    """A subject's fit: `pose` maps it to the template's frame, where the spline meets it.

    Attributes:
        pose: From the subject's own frame to the template's.
        coefficients: (bases, 3) in the template's `Spline`.
        joins_cuts: Whether the template's cut ends are drawn to the subject's.
        energy: The misfit that is left plus the bending, at the last level fitted.
        overlap: The share of the two surfaces that has a counterpart in the other.
    """

    pose: Pose
    coefficients: Floats
    joins_cuts: bool = True
    energy: float = np.inf
    overlap: float = 1.0

    def bending(self, mean: Floats) -> float:
        """The bending energy of this warp, measured from the `mean` one."""
        return float(np.square(self.coefficients - mean).sum())


def fit_warp(
    spline: Spline, subject: SurfaceSamples, warp: Warp, mean: Floats, level: Level
) -> Warp:
    """Refine `warp` at one level. Bending is measured from the `mean` coefficients."""
    target = warp.pose.samples(subject.first(SUBJECT_DENSITY * level.samples))
    target_tree = feature_tree(target, level)
    basis = spline.basis(level)
    coefficients = warp.coefficients.copy()
    for _ in range(level.rounds):
        source = spline.warp_samples(coefficients, level.samples)
        hessians, descents, misfit, overlap = match_samples(source, target, target_tree, level)
        if warp.joins_cuts and level is not COARSE:
            join_cuts(source, target, hessians, descents)
        coefficients[: level.bases] += _solve(
            basis,
            spline.powers[: level.bases],
            hessians / level.tolerance**2,
            descents / level.tolerance**2,
            (coefficients - mean)[: level.bases],
        )
    warp = recentre(spline, replace(warp, coefficients=coefficients), mean)
    # At a finer tolerance the noise of sampling would swamp what tells poses apart.
    energy = (misfit / max(level.tolerance, MEDIUM.tolerance)) ** 2 + warp.bending(mean)
    # Dividing by the overlap keeps a wrong pose from winning by leaving much unmatched.
    return replace(warp, energy=energy / max(overlap, MIN_OVERLAP) ** 2, overlap=overlap)


def recentre(spline: Spline, warp: Warp, mean: Floats) -> Warp:
    """Move the similarity that lies between a warp and the `mean` warp into its pose."""
    points, goal = (spline.samples.points + spline.moves(c) for c in (warp.coefficients, mean))
    move = superimpose(points, goal, scaling=True)
    change = spline.coefficients_of(move(points) - points)
    return replace(warp, pose=warp.pose.then(move), coefficients=warp.coefficients + change)


def _solve(
    basis: Floats, powers: Floats, hessians: Floats, descents: Floats, bent: Floats
) -> Floats:
    """Return the change of coefficients that minimises the misfit plus the bending.

    Conjugate gradients on (Bᵀ K B + I) x = Bᵀ f - bent. The basis is orthogonal, so the
    matrix is nearly diagonal, and its diagonal serves as the preconditioner.
    """
    hessians = hessians.astype(np.float32)
    preconditioner = 1 / (1 + powers * np.einsum("nii->i", hessians))
    residual = times(basis.T, descents) - bent
    change, direction, previous = np.zeros_like(residual), np.zeros_like(residual), 1.0
    for _ in range(SOLVER_STEPS):
        scaled = preconditioner * residual
        size = float(np.vdot(residual, scaled))
        if size == 0:
            break
        direction = scaled + size / previous * direction
        moves = times(basis, direction)
        response = times(basis.T, np.einsum("nij,nj->ni", hessians, moves)) + direction
        step = size / np.vdot(direction, response)
        change += step * direction
        residual -= step * response
        previous = size
    return change
