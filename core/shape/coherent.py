"""The coherent rotation: the orthogonal rotation whose modes have the most even directions.

Spread can be lowered without making a mode any plainer, by stirring one smooth mode into all
the others or by pushing the untidy parts under the grey threshold. So the search is held to
varimax's level in both: its modes are no more alike, on average or at worst, and no less of the
surface is assigned. The objective weighs the modes' turning against their extent, each relative
to varimax's; without the second, local modes leak into each other to hide their noisy fringes.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.shape.clustering import DEFAULT_CLUSTERS, assigned_share, hierarchy
from anamode.core.shape.field import Field, require_faces
from anamode.core.shape.likeness import cosines
from anamode.core.shape.turning import Turning
from anamode.core.shape.varimax import starting_rotations, varimax
from anamode.core.workers import process_stream

# The optimiser's work grows with the sixth power of the number of modes.
MAX_MODES = 40
# Starts, times the square of the number of modes: 16 for five modes.
SEARCH_EFFORT = 400
# This many of the best distinct optima are clustered, and the true spread decides.
FINALISTS = 3
# Modes that leave more of the surface grey than this are local, and keeping them apart comes to
# outweigh their turning. Real bones' modes leave under 0.05, and planted local ones over 0.2.
_LOCAL_GREY = 0.1
_LEAST_LOCALITY = 0.3
# Optima whose objective differs by less than this share are taken for the same one.
_DISTINCT = 1e-3
# The optimiser meets a limit only to its tolerance, so it aims this share inside.
_MARGIN = 1e-3
# Rounds the kink of |cosine| at zero, as a share of its limit; the optimiser stalls on kinks.
_SOFTNESS = 0.1
_MAX_ANGLE = 3.0
_TOLERANCE = 1e-5
_MAX_STEPS = 100
_MAX_TIGHTENINGS = 3


def coherent(loadings: Floats, points: Floats, faces: Ints, seed: int = 0) -> Floats:
    """The orthogonal R (L, L) for `loadings` (L, 3V); varimax's own if nothing beats it."""
    require_faces(faces)
    count = len(loadings)
    if count > MAX_MODES:
        raise AnamodeError(
            f"The coherent rotation takes up to {MAX_MODES} modes, not {count}. Give --modes."
        )
    base = varimax(loadings, seed=seed)
    # Which of varimax's equal optima wins is down to rounding; the starts below must not be.
    base = base[:, np.argsort(np.linalg.norm(base.T @ loadings, axis=1))]
    base = base * np.sign(base[np.abs(base).argmax(axis=0), np.arange(count)])
    modes = (base.T @ loadings).reshape(count, -1, 3)

    def fields(rotation: Floats) -> list[Field]:
        return [Field(points, faces, mode) for mode in np.tensordot(rotation.T, modes, 1)]

    def assigned(rotation: Floats) -> float:
        return float(np.mean([assigned_share(field) for field in fields(rotation)]))

    search = _Search(modes, Turning.sampled(modes, points, faces, seed))
    starts = starting_rotations(count, max(SEARCH_EFFORT // count**2, 1), seed)
    optima = sorted(
        filter(None, process_stream(search.solve, list(starts))), key=lambda optimum: optimum[0]
    )
    finalists: list[Floats] = [np.eye(count)]
    least_assigned, previous = assigned(finalists[0]), 0.0
    for objective, rotation in optima:
        if len(finalists) > FINALISTS or objective < previous * (1 + _DISTINCT):
            continue
        previous = objective
        # The search sees only a smooth copy of the grey threshold; the true one is applied here.
        for _ in range(_MAX_TIGHTENINGS):
            if (shortfall := least_assigned - assigned(rotation)) <= 0:
                finalists.append(rotation)
                break
            if not (tighter := search.solve(rotation, more_assigned=1.5 * shortfall + _MARGIN)):
                break
            rotation = tighter[1]
    candidates = [field for rotation in finalists for field in fields(rotation)]
    spreads = np.reshape(list(process_stream(_spread, candidates)), (-1, count)).mean(axis=1)
    return np.asarray(base @ finalists[int(np.argmin(spreads))])


def _spread(field: Field) -> float:
    tree = hierarchy(field)
    return tree.at_count(tree.nearest_count(DEFAULT_CLUSTERS)).mean_spread


class _Search:
    """The best rotation near a start, by SLSQP over Cayley's chart of the rotations."""

    def __init__(self, modes: Floats, turning: Turning) -> None:
        flat = modes.reshape(len(modes), -1)
        self.gram, self.turning = flat @ flat.T, turning
        self.pairs = np.triu_indices(len(modes), 1)
        base_turning, self.base_share = turning(np.eye(len(modes)))[0]
        locality = _LEAST_LOCALITY + ((1 - self.base_share) / _LOCAL_GREY) ** 2
        self.turning_weight = 1 / (locality * base_turning)
        self.extent_weight = 1 / turning.extent(np.eye(len(modes)))[0]
        alike = np.abs(cosines(self.gram)[self.pairs])
        self.limits = np.r_[alike.mean(), np.full(len(alike), alike.max())]

    def solve(self, start: Floats, more_assigned: float = 0.0) -> tuple[float, Floats] | None:
        """The objective and the rotation; None if it breaks a limit."""
        least = self.turning(start)[0][1] + more_assigned if more_assigned else self.base_share
        latest: dict[bytes, tuple[Floats, Floats, Floats]] = {}

        def at(angles: Floats) -> tuple[Floats, Floats, Floats]:
            if (key := angles.tobytes()) not in latest:
                latest.clear()
                latest[key] = self._evaluate(start, angles, least)
            return latest[key]

        problem: dict[str, Any] = {
            "fun": lambda angles: at(angles)[1][0],
            "jac": lambda angles: at(angles)[2][0],
            "x0": np.zeros(len(self.pairs[0])),
            "bounds": [(-_MAX_ANGLE, _MAX_ANGLE)] * len(self.pairs[0]),
            "constraints": {
                "type": "ineq",
                "fun": lambda angles: at(angles)[1][1:],
                "jac": lambda angles: at(angles)[2][1:],
            },
            "options": {"maxiter": _MAX_STEPS, "ftol": _TOLERANCE},
        }
        found = minimize(method="SLSQP", **problem)
        rotation, values, _ = at(found.x)
        return (values[0], rotation) if (values[2:] >= -_MARGIN * self.limits).all() else None

    def _evaluate(
        self, start: Floats, angles: Floats, least: float
    ) -> tuple[Floats, Floats, Floats]:
        """The rotation; the objective and then each limit's slack; their gradients by angle."""
        rows, columns = self.pairs
        identity, skew = np.eye(len(start)), np.zeros_like(start)
        skew[rows, columns], skew[columns, rows] = angles / 2, -angles / 2
        inverse = np.linalg.inv(identity - skew)
        rotation = start @ (2 * inverse - identity)

        (turning, share), slopes = self.turning(rotation)
        pulled = self.gram @ rotation
        gram = rotation.T @ pulled
        cosine, norms = cosines(gram)[self.pairs], np.sqrt(np.diag(gram))
        alike = np.hypot(cosine, _SOFTNESS * self.limits[0] + 1e-12)
        pulled = (pulled / norms).T
        alike_slopes = np.zeros((len(rows), *start.shape))
        for own, other in ((rows, columns), (columns, rows)):
            slope = (pulled[other] - cosine[:, None] * pulled[own]) / norms[own, None]
            alike_slopes[np.arange(len(rows)), :, own] = (cosine / alike)[:, None] * slope

        slack = (1 - _MARGIN) * self.limits - np.r_[alike.mean(), alike]
        extent, extent_slope = self.turning.extent(rotation)
        objective = self.turning_weight * turning + self.extent_weight * extent
        values = np.r_[objective, share - least, slack]
        slopes[0] = self.turning_weight * slopes[0] + self.extent_weight * extent_slope
        slopes = np.concatenate([slopes, -alike_slopes.mean(axis=0, keepdims=True), -alike_slopes])
        by_skew = (start @ inverse).T @ slopes @ inverse.T
        # SLSQP misreads a gradient that is not contiguous.
        by_angle = np.ascontiguousarray(by_skew[:, rows, columns] - by_skew[:, columns, rows])
        return rotation, values, by_angle
