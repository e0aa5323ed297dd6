"""Measures of modes: how much of the surface they move, and how alike they are."""

import numpy as np

from anamode.core.arrays import Floats

# The share of a mode's squared movement that its extent holds.
HELD = 0.9


def extents(modes: Floats, weights: Floats) -> Floats:
    """(L,): the least share of the surface that holds 90% of each mode's squared movement.

    `modes` are (L, V, k), and `weights` (V,) are the vertices' shares of the surface.
    """
    found = []
    for squares in np.einsum("lvi,lvi->lv", modes, modes):
        moving = np.flatnonzero(squares)
        order = moving[np.argsort(-squares[moving])]
        held = np.cumsum(np.r_[0, weights[order] * squares[order]])
        found.append(np.interp(HELD * held[-1], held, np.cumsum(np.r_[0, weights[order]])))
    return np.array(found)
