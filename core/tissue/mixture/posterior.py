"""The partial-volume model with a prior, and pure intensities, for each voxel.

A voxel holds the tissues of two draws from its prior: it is pure if they are the same, and a
mixture in any shares if not. So one that lies between ventricle and white matter is never grey,
whatever its intensity. Its label is the tissue that most probably fills over half of it. Under a
uniform prior the boundaries lie about halfway between the tissues, where `TissueModel` puts them.
"""

from itertools import combinations

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.resources import blocks, thread_map
from anamode.core.tissue.mixture.model import PURE_ODDS

# The density of an intensity that no tissue explains, against 1 at a pure tissue's own.
OUTLIERS = 0.002
# Wherever there is cortex, it lies between CSF and white matter. So those two mix only as often as
# this many draws from the prior find no grey matter.
BETWEEN = 4
SHARE_STEPS = 1024  # shares are rounded, so that their images compress
BLOCK_VOXELS = 1 << 14


def partial_volumes(intensities: Floats, centres: Floats, prior: Floats) -> Floats:
    """(3, n) the tissues' shares, of which the largest is that of the voxel's label.

    Args:
        intensities: (channels, n) whitened, so that the scatter about a tissue is 1.
        centres: (3, channels, n) the whitened intensities of the pure tissues at each voxel.
        prior: (3, n) the tissues' probabilities there.
    """

    def shares(block: slice) -> Floats:
        scores, amounts = _posterior(intensities[:, block], centres[..., block], prior[:, block])
        own = likeliest(scores) == np.arange(3, dtype=np.uint8)[:, None]
        expected = np.einsum("kn,kjn->jn", own / scores, amounts)
        others = np.rint(expected * SHARE_STEPS) / SHARE_STEPS * ~own
        rounded: Floats = others + own * (1 - others.sum(axis=0))
        return rounded

    return np.hstack(thread_map(shares, blocks(prior.shape[1], BLOCK_VOXELS)))


def likeliest(scores: Floats) -> Ints:
    """(n,) uint8 `argmax` of (3, n) scores, which NumPy is slow at along so short an axis."""
    return np.where(scores[2] > np.maximum(*scores[:2]), np.uint8(2), scores[1] > scores[0])


def _posterior(values: Floats, centres: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """(3, n) odds that each tissue fills most of a voxel, and (3, 3, n) those times the shares."""
    offsets = values - centres
    squares = np.einsum("kcn,kcn->kn", offsets, offsets)
    scores = prior * (PURE_ODDS * prior * _bell(squares) + np.float32(OUTLIERS))
    amounts = np.zeros((3, *scores.shape), np.float32)
    for a, b in combinations(range(3), 2):
        line = centres[b] - centres[a]
        length = np.sqrt(np.einsum("cn,cn->n", line, line) + np.float32(0.01))
        along = np.einsum("cn,cn->n", offsets[a], line) / length
        # The Gaussian integral along each half of the line; tanh(0.85 z) is close to erf(z / √2).
        start, middle, end = (np.tanh(0.85 * (along - part * length)) for part in (0, 0.5, 1))
        density = prior[a] * prior[b] * _bell(squares[a] - along**2) * np.float32(2.507) / length
        if b - a == 2:
            density *= (1 - prior[1]) ** BETWEEN
        share = along / length
        for own, other, mass, part in (
            (a, b, start - middle, share),
            (b, a, middle - end, 1 - share),
        ):
            odds = density * np.abs(mass)
            scores[own] += odds
            amounts[own, other] = odds * np.clip(part, 0, 0.498)
    amounts[range(3), range(3)] = scores - amounts.sum(axis=1)
    return scores, amounts


def _bell(squares: Floats) -> Floats:
    bell: Floats = np.exp(np.minimum(squares, 60) / -2)
    return bell
