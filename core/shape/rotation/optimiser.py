"""Maximising a smooth function of a rotation, from a stack of starts at once.

This is L-BFGS in the angles between pairs of axes, scaled by each pair's curvature (Ablin, Cardoso
and Gramfort 2018). SciPy's takes neither a stack nor a scaling: on 23 modes of real femurs it
took 3 s against 0.2, and importing it adds half to the time of `fit-pfa`.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats

MAX_STEPS = 5000
MAX_ANGLE = 0.4  # radians in a step; a pair's best angle is never more than twice this away
# Chosen by the steps taken on varimax, from 5 to 60 modes of real and simulated bones.
MEMORY, DAMPING = 8, 0.1
SHRINKING, GROWTH, STEEP = 0.3, 3.0, 0.9


@dataclass(frozen=True)
class Derivatives:
    """At each of S rotations R: `values` (S,), and (S, L, L) `slopes` and positive `curvatures`.

    Entry (i, j) is for the angle by which column j of R turns towards column i.
    """

    values: Floats
    slopes: Floats
    curvatures: Floats


def maximise(
    objective: Callable[[Floats], Derivatives], turns: Floats, tolerance: float, noise: float
) -> Floats:
    """The best (L, L) reached from `turns` (S, L, L), once no pair would turn by `tolerance`.

    `noise` is the rounding error of the values and slopes.
    """
    here, turns, strides = objective(turns), turns.copy(), np.ones(len(turns))
    history: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=MEMORY)
    for _ in range(MAX_STEPS):
        unsettled = np.abs(here.slopes) > tolerance * here.curvatures + noise
        going = np.flatnonzero(unsettled.any(axis=(1, 2)))
        if not len(going):
            break
        # Flat pairs wait for the steep ones to settle, or their long steps would set the stride.
        damping = DAMPING * np.abs(here.slopes).max(axis=(1, 2), keepdims=True) + noise
        steps = _directions(here.slopes, here.curvatures + damping, history)[going]
        steps = (steps - steps.mT) / 2  # a flat pair's curvature is noise, and so not symmetric
        longest = np.abs(steps).max(axis=(1, 2))
        strides[going] = np.minimum(strides[going], MAX_ANGLE / longest)
        steps *= strides[going, None, None]
        tried = turns[going] @ _cayley(steps)
        there = objective(tried)

        before, after = (_inner(steps, s).ravel() for s in (here.slopes[going], there.slopes))
        gains = there.values - here.values[going]
        # A gain that is lost in the value's rounding still shows in the slopes.
        better = np.where(np.abs(gains) > noise, gains, before + after) > 0
        moved = going[better]
        step, change = np.zeros((2, *turns.shape))
        step[going], change[going] = steps, here.slopes[going] - there.slopes
        overlap = _inner(step, change)
        history.append((step, change, 1 / np.where(overlap > 0, overlap, np.inf)))
        # A slope that has not eased, as when leaving a saddle, calls for a longer stride.
        grown = np.where(after > STEEP * before, GROWTH * strides[going], 1)
        strides[going] = np.where(better, grown, SHRINKING * strides[going])
        turns[moved] = tried[better]
        for kept, found in zip(vars(here).values(), vars(there).values(), strict=True):
            kept[moved] = found[better]
    return np.asarray(turns[np.argmax(here.values)])


def _directions(
    slopes: Floats, curvatures: Floats, history: deque[tuple[Floats, Floats, Floats]]
) -> Floats:
    """The two-loop recursion, over past steps, changes of slope and their inverse overlaps."""
    direction, amounts = slopes.copy(), []
    for step, change, weight in reversed(history):
        amounts.append(weight * _inner(step, direction))
        direction -= amounts[-1] * change
    direction /= curvatures
    for step, change, weight in history:
        direction += (amounts.pop() - weight * _inner(change, direction)) * step
    return direction


def _inner(first: Floats, second: Floats) -> Floats:
    """(S, 1, 1)"""
    return np.asarray(first.reshape(len(first), 1, -1) @ second.reshape(len(first), -1, 1))


def _cayley(angles: Floats) -> Floats:
    """Rotations by these small, antisymmetric angles."""
    identity = np.eye(angles.shape[1])
    return np.asarray(np.linalg.solve(identity - angles / 2, identity + angles / 2))
