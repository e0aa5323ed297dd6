"""Fit the warp that carries the template onto a posed subject, and so sets the correspondence.

Each round matches samples both ways by position and normal, then lowers by conjugate gradients

    point-to-plane misfit + bending + landmark misfit + distortion,

each squared and in units of its tolerance. A cut pulls on nothing, so the shaft before it could
stretch freely; only then does the distortion, the Procrustes distance from the mean, count.
"""

from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.shape.alignment import superimpose
from anamode.core.shape.correspondence.levels import FINE, MEDIUM, Level
from anamode.core.shape.correspondence.matching import feature_tree, match_samples
from anamode.core.shape.correspondence.spline import Spline, times
from anamode.core.shape.correspondence.subject import Subject
from anamode.core.shape.correspondence.transforms import Pose

# The subject is sampled this much more densely than the template, since its tree is built once.
SUBJECT_DENSITY = 3
SOLVER_STEPS = 10
MIN_OVERLAP = 0.01
UNBENT = np.zeros((FINE.bases, 3))
# The distance between two landmarks that costs as much as one unit of bending energy.
LANDMARK_TOLERANCE = 0.015


@dataclass(frozen=True)
class Warp:
    """A subject's fit: `pose` maps it to the template's frame, where the spline meets it.

    Attributes:
        pose: From the subject's own frame to the template's.
        coefficients: (bases, 3) in the template's `Spline`.
        energy: The misfit that is left plus the bending, at the last level fitted.
        overlap: The share of the two surfaces that has a counterpart in the other.
    """

    pose: Pose
    coefficients: Floats
    energy: float = np.inf
    overlap: float = 1.0

    def bending(self, mean: Floats) -> float:
        """The bending energy of this warp, measured from the `mean` one."""
        return float(np.square(self.coefficients - mean).sum())


def fit_warp(spline: Spline, subject: Subject, warp: Warp, mean: Floats, level: Level) -> Warp:
    """Refine `warp` at one level. Bending is measured from the `mean` coefficients."""
    target = warp.pose.samples(subject.samples.first(SUBJECT_DENSITY * level.samples))
    target_tree = feature_tree(target, level)
    wanted = warp.pose(subject.landmarks) - spline.landmarks
    known = np.isfinite(wanted).all(axis=1)
    goals, guides = (each[known] / LANDMARK_TOLERANCE for each in (wanted, spline.landmark_basis))
    coefficients, free = warp.coefficients.copy(), slice(level.bases)
    is_cut = target.to_rim is not None or spline.samples.to_rim is not None
    equations = _Equations(
        spline, spline.basis(level), guides[:, free], is_cut / level.distortion**2
    )
    for _ in range(level.rounds):
        source = spline.warp_samples(coefficients, level.samples)
        hessians, descents, misfit, overlap = match_samples(source, target, target_tree, level)
        descent = times(equations.basis.T, descents) / level.tolerance**2
        descent += equations.guides.T @ (goals - guides @ coefficients)
        descent -= equations.prior((coefficients - mean)[free])
        coefficients[free] += equations.solve(hessians / level.tolerance**2, descent)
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


@dataclass(frozen=True)
class _Equations:
    """The normal equations (Bᵀ H B + Gᵀ G + P) x = r of one level.

    B is the `basis` at the samples, G the `guides` (its rows at the landmarks) and P the `prior`.
    """

    spline: Spline
    basis: Floats
    guides: Floats
    distortion_weight: float

    def prior(self, change: Floats) -> Floats:
        return change + self.distortion_weight * self.spline.distortion(change)

    def solve(self, hessians: Floats, residual: Floats) -> Floats:
        """The basis is orthogonal, so all but Gᵀ G is nearly diagonal.

        That diagonal plus Gᵀ G, inverted by Woodbury's identity, is the preconditioner.
        """
        basis, guides, hessians = self.basis, self.guides, hessians.astype(np.float32)
        weight = np.einsum("nii->", hessians) / 3 + self.distortion_weight
        diagonal = 1 / (1 + weight * self.spline.powers[: len(residual)])
        spread = diagonal * guides.T
        correction = np.linalg.solve(np.eye(len(guides)) + guides @ spread, spread.T)
        change, direction, previous = np.zeros_like(residual), np.zeros_like(residual), 1.0
        for _ in range(SOLVER_STEPS):
            scaled = diagonal * residual - spread @ (correction @ residual)
            size = float(np.vdot(residual, scaled))
            if size == 0:
                break
            direction = scaled + size / previous * direction
            response = times(basis.T, np.einsum("nij,nj->ni", hessians, times(basis, direction)))
            response = response + self.prior(direction) + guides.T @ (guides @ direction)
            step = size / np.vdot(direction, response)
            change += step * direction
            residual = residual - step * response
            previous = size
        return change
