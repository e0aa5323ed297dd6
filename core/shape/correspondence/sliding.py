"""Slide a cohort's warps along their surfaces, so that the cohort varies in fewer ways.

Where a surface has no features, its shape does not say which point answers to which, and
each warp slides a little in a way of its own. Here each subject moves, tangentially only,
towards what a linear model of the other subjects predicts for it. That descends the
cohort's entropy, log det(G + εI) for the Gram matrix G of its shapes.
"""

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh import lengths
from anamode.core.shape.correspondence.spline import Spline

# The share of the way to the prediction that a point slides. On real femurs this lowers both
# the landmark error and the leave-one-out error; sliding all the way raises the first.
STRENGTH = 0.8
# Smaller cohorts say less about how the anatomy varies, and slide less; two do not at all.
FULL_COHORT = 10
# No point slides further than this, in template sizes (5 mm on a femur), so that a feature
# that is truly out of place in one subject stays there.
MAX_SLIDE = 0.02
# ε, as a share of the median eigenvalue of G. Modes under it count as sliding, not anatomy.
RIDGE = 0.7
# The least ε: the square of a displacement far below any mesh's resolution.
MIN_RIDGE = 1e-8
# All subjects move at once, so a full step would overshoot.
ROUNDS, STEP = 6, 0.7


def slide_together(spline: Spline, coefficients: Floats) -> Floats:
    """Return the (N, bases, 3) `coefficients` of N warps after sliding."""
    count = len(coefficients)
    if count <= 2:
        return coefficients
    strength = STRENGTH * min(1, (count - 2) / (FULL_COHORT - 2))
    ridge = max(RIDGE * np.median(np.linalg.eigvalsh(_gram(spline, coefficients))[1:]), MIN_RIDGE)
    current = coefficients
    for _ in range(ROUNDS):
        # Row i of the precision, less the mean's part, gives subject i's leave-one-out residual.
        precision = np.linalg.inv(_gram(spline, current) + ridge * np.eye(count))
        precision -= 1 / (count * ridge)
        residuals = np.tensordot(precision / np.diag(precision)[:, None], current, axes=1)
        entries = zip(coefficients, current, current - residuals, strict=True)
        current = np.array([_step(spline, strength, *entry) for entry in entries])
    return current


def _gram(spline: Spline, coefficients: Floats) -> Floats:
    """(N, N): the mean products of the warps' displacements from their mean."""
    centred = (coefficients - coefficients.mean(axis=0)) * np.sqrt(spline.powers)
    flat = centred.reshape(len(centred), -1)
    return np.asarray(flat @ flat.T)


def _step(
    spline: Spline, strength: float, first: Floats, current: Floats, predicted: Floats
) -> Floats:
    """Move one warp's current coefficients part of the way from its first to its predicted."""
    normals = spline.warp_samples(current).normals

    def tangential(change: Floats) -> Floats:
        moves = spline.moves(change)
        return np.asarray(moves - np.vecdot(moves, normals)[:, None] * normals)

    goal = strength * tangential(predicted - first)
    goal *= (MAX_SLIDE / np.maximum(lengths(goal), MAX_SLIDE))[:, None]
    return current + STEP * spline.coefficients_of(goal - tangential(current - first))
