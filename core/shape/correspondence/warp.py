"""The smooth warp that carries the template onto a posed subject, and so sets the correspondence.

The warp is a three-dimensional thin-plate spline, written in a basis whose coefficients
have a standard normal prior: their squared norm is the bending energy. Each round matches
samples both ways by position and normal, then lowers the point-to-plane misfit plus the
bending by conjugate gradients. All lengths are in template sizes (square roots of its area).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from anamode.core.arrays import Floats, Ints
from anamode.core.mesh import lengths, sum_by, unit
from anamode.core.resources import blocks, thread_map
from anamode.core.shape.alignment import superimpose
from anamode.core.shape.correspondence.geometry import Pose, dot
from anamode.core.shape.correspondence.sampling import Samples


@dataclass(frozen=True)
class Level:
    """One stage of the coarse-to-fine schedule.

    Attributes:
        samples: How many of the template's samples are matched.
        bases: How many of the smoothest basis functions may move.
        rounds: Rounds of matching and solving.
        tolerance: The RMS misfit that costs as much as one unit of bending energy.
        normal_weight: The distance that weighs as much as a 60 degree turn of the normal.
        grip: The weight of sliding along the surface, against leaving it.
    """

    samples: int
    bases: int
    rounds: int
    tolerance: float
    normal_weight: float
    grip: float


# Chosen on the landmarks of real femurs and on populations of known correspondence.
COARSE = Level(500, 40, 5, tolerance=0.03, normal_weight=0.07, grip=0.03)
MEDIUM = Level(1200, 150, 5, tolerance=0.01, normal_weight=0.05, grip=0.01)
FINE = Level(3000, 400, 3, tolerance=0.003, normal_weight=0.03, grip=0.005)
# After sliding, a stiff fit puts the warp back on the surface and on its strongest features.
SETTLE = Level(3000, 400, 1, tolerance=0.02, normal_weight=0.01, grip=0.01)
# The subject is sampled this much more densely than the template, since its tree is built once.
SUBJECT_DENSITY = 3
# Rounds off the spline's cone at each control point; about half of their spacing.
KERNEL_ROUNDING = 0.02
# A match this many times longer than the median one has half the weight.
OUTLIER_MEDIANS = 6.0
SOLVER_STEPS = 10
MIN_OVERLAP = 0.01
# Two cuts are the same opening if their centres are within this many of their radii.
SAME_CUT_RADII = 2.0
# The weight of a pair of cuts, against the whole surface's.
CUT_WEIGHT = 0.02
# A block's kernel values stay in the cache.
POINTS_PER_BLOCK = 250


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


class Spline:
    """The warps of one template, with its basis tabulated at the template's samples."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples.first(FINE.samples)
        points, normals = self.samples.points, self.samples.normals
        self._controls = points[: FINE.bases]
        # The kernel c - r is positive definite once c exceeds the shape's diameter.
        self._offset = 4 * lengths(points).max()
        variances, vectors = np.linalg.eigh(self._kernel(self._controls))
        whitening = vectors / np.sqrt(np.maximum(variances, 1e-12 * variances[-1]))
        runs = blocks(len(points), POINTS_PER_BLOCK)

        def products(run: slice) -> Floats:
            basis = self._kernel(points[run]) @ whitening
            return np.asarray(basis.T @ basis / len(points))

        # Orthogonal over the samples and smoothest first: any prefix is a coarser spline.
        powers, vectors = np.linalg.eigh(np.sum(thread_map(products, runs), axis=0))
        self.powers = powers[::-1, None]
        self._weights = whitening @ vectors[:, ::-1]

        # Two tangents a sample, and the basis's slopes along them, give the warped normals.
        across = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
        self._rest = np.stack([points, across, np.cross(normals, across)])
        self._table = np.empty((3, len(points), FINE.bases), np.float32)
        thread_map(self._tabulate, runs)

    def _tabulate(self, run: slice) -> None:
        points, *tangents = self._rest[:, run]
        kernel = self._kernel(points)
        self._table[0, run] = kernel @ self._weights
        for table, tangent in zip(self._table[1:], tangents, strict=True):
            along = tangent @ self._controls.T - dot(tangent, points)[:, None]
            table[run] = (along / (self._offset - kernel)) @ self._weights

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
        moves = np.stack([_times(table[:count], coefficients) for table in self._table])
        return np.asarray(self._rest[:, :count] + moves)

    def least_area(self, coefficients: Floats) -> float:
        """The smallest factor by which a warp scales any patch of the template."""
        _, across, along = self._frames(coefficients, FINE.samples)
        return float(lengths(np.cross(across, along)).min())

    def warp_samples(self, coefficients: Floats, count: int = FINE.samples) -> Samples:
        """Warp the first `count` samples with their normals."""
        points, across, along = self._frames(coefficients, count)
        cuts = {rim: self.warp_points(cut, coefficients) for rim, cut in self.samples.cuts.items()}
        normals = unit(np.cross(across, along))
        return replace(self.samples.first(count), points=points, normals=normals, cuts=cuts)

    def moves(self, coefficients: Floats) -> Floats:
        """The (n, 3) displacements of all the samples."""
        return _times(self._table[0], coefficients)

    def coefficients_of(self, moves: Floats) -> Floats:
        """The coefficients that come nearest to these (n, 3) displacements of the samples."""
        return np.asarray(_times(self._table[0].T, moves) / (len(moves) * self.powers))

    def recentre(self, warp: Warp, mean: Floats) -> Warp:
        """Move the similarity that lies between a warp and the `mean` warp into its pose."""
        points, goal = (self.samples.points + self.moves(c) for c in (warp.coefficients, mean))
        move = superimpose(points, goal, scaling=True)
        change = self.coefficients_of(move(points) - points)
        return replace(warp, pose=warp.pose.then(move), coefficients=warp.coefficients + change)


def fit_warp(spline: Spline, subject: Samples, warp: Warp, mean: Floats, level: Level) -> Warp:
    """Refine `warp` at one level. Bending is measured from the `mean` coefficients."""
    target = subject.first(SUBJECT_DENSITY * level.samples).moved(warp.pose)
    target_tree = _feature_tree(target, level)
    basis = spline.basis(level)
    coefficients = warp.coefficients.copy()
    for _ in range(level.rounds):
        source = spline.warp_samples(coefficients, level.samples)
        stiffness, force, misfit, overlap = _match(source, target, target_tree, level)
        if warp.joins_cuts and level is not COARSE:
            _join_cuts(source, target, stiffness, force)
        coefficients[: level.bases] += _solve(
            basis,
            spline.powers[: level.bases],
            stiffness / level.tolerance**2,
            force / level.tolerance**2,
            (coefficients - mean)[: level.bases],
        )
    warp = spline.recentre(replace(warp, coefficients=coefficients), mean)
    # At a finer tolerance the noise of sampling would swamp what tells poses apart.
    energy = (misfit / max(level.tolerance, MEDIUM.tolerance)) ** 2 + warp.bending(mean)
    # Dividing by the overlap keeps a wrong pose from winning by leaving much unmatched.
    return replace(warp, energy=energy / max(overlap, MIN_OVERLAP) ** 2, overlap=overlap)


def pair_cuts(source: Samples, target: Samples) -> dict[int, int]:
    """Return the target's rim for each of the source's that bounds the same opening."""
    pairs = {}
    for rim, points in source.cuts.items():
        centre = points.mean(axis=0)
        radius = lengths(points - centre).mean()
        gaps = {}
        for other, other_points in target.cuts.items():
            other_centre = other_points.mean(axis=0)
            other_radius = lengths(other_points - other_centre).mean()
            gaps[other] = (lengths(centre - other_centre) + 2 * abs(radius - other_radius)) / radius
        if gaps and min(gaps.values()) < SAME_CUT_RADII:
            pairs[rim] = min(gaps, key=gaps.__getitem__)
    return pairs


def _times(table: Floats, columns: Floats) -> Floats:
    """`table @ columns` in single precision. For three columns, one at a time is quicker."""
    vectors = np.ascontiguousarray(columns.T, dtype=np.float32)[..., None]
    return np.asarray(table @ vectors)[..., 0].T


def _feature_tree(samples: Samples, level: Level) -> KDTree:
    features = np.hstack([samples.points, level.normal_weight * samples.normals])
    return KDTree(features, balanced_tree=False)


def _match(
    source: Samples, target: Samples, target_tree: KDTree, level: Level
) -> tuple[Floats, Floats, float, float]:
    """Return the springs that two-way matches attach to the source's n samples.

    They are the (n, 3, 3) stiffnesses and (n, 3) forces, then the misfit and the overlap.
    """
    count = len(source.points)
    source_tree = _feature_tree(source, level)
    forward_distances, forward = map(np.asarray, target_tree.query(source_tree.data))
    backward_distances, backward = map(np.asarray, source_tree.query(target_tree.data[:count]))
    owners: Ints = np.r_[np.arange(count), backward]
    partners: Ints = np.r_[forward, np.arange(count)]
    distances = np.r_[forward_distances, backward_distances]
    valid = ~np.r_[
        target.overhang(forward, forward_distances), source.overhang(backward, backward_distances)
    ]

    own_normals, normals = source.normals.take(owners, 0), target.normals.take(partners, 0)
    offsets = target.points.take(partners, 0) - source.points.take(owners, 0)
    agreement = dot(own_normals, normals)
    normals = unit(own_normals + normals)
    gaps = dot(offsets, normals)
    typical = max(float(np.median(distances)), source.spacing / 10)
    weights = valid * np.maximum(agreement, 0) / (2 * count)
    weights /= 1 + (distances / (OUTLIER_MEDIANS * typical)) ** 2

    springs = normals[:, :, None] * normals[:, None, :] + level.grip * np.eye(3)
    stiffness = sum_by(owners, springs.reshape(-1, 9) * weights[:, None], count)
    pulls = gaps[:, None] * normals + level.grip * offsets
    force = sum_by(owners, pulls * weights[:, None], count)

    squares = gaps**2 + level.normal_weight**2 * np.abs(1 - agreement) / 2
    misfit = float(np.sqrt(squares[valid].mean())) if valid.any() else np.inf
    return stiffness.reshape(-1, 3, 3), force, misfit, float(valid.mean())


def _join_cuts(source: Samples, target: Samples, stiffness: Floats, force: Floats) -> None:
    """Add, in place, springs that draw each of the source's cuts to the target's."""
    for rim, other in pair_cuts(source, target).items():
        points, goals = source.cuts[rim], target.cuts[other]
        carriers = cdist(points, source.points).argmin(axis=1)
        pulls = goals[cdist(points, goals).argmin(axis=1)] - points
        weight = CUT_WEIGHT / len(points)
        np.add.at(stiffness, carriers, weight * np.eye(3))
        np.add.at(force, carriers, weight * pulls)


def _solve(basis: Floats, powers: Floats, stiffness: Floats, force: Floats, bent: Floats) -> Floats:
    """Return the change of coefficients that balances the springs against the bending.

    Conjugate gradients on (Bᵀ K B + I) x = Bᵀ f - bent. The basis is orthogonal, so the
    matrix is nearly diagonal, and its diagonal serves as the preconditioner.
    """
    stiffness = stiffness.astype(np.float32)
    preconditioner = 1 / (1 + powers * np.einsum("nii->i", stiffness))
    residual = _times(basis.T, force) - bent
    change, direction, previous = np.zeros_like(residual), np.zeros_like(residual), 1.0
    for _ in range(SOLVER_STEPS):
        scaled = preconditioner * residual
        size = float(np.vdot(residual, scaled))
        if size == 0:
            break
        direction = scaled + size / previous * direction
        moves = _times(basis, direction)
        response = _times(basis.T, np.einsum("nij,nj->ni", stiffness, moves)) + direction
        step = size / np.vdot(direction, response)
        change += step * direction
        residual -= step * response
        previous = size
    return change
