"""The partial-volume model, for any number of classes and channels.

A voxel is one pure class, or a mixture of two in any shares, or an outlier. With intensities x in
units of their scatter, pure intensities μ, a prior p and a table c of which classes touch,

    density(x) = Σₐ pₐ² cₐₐ N(x - μₐ)  +  Σₐ<ᵦ pₐ pᵦ cₐᵦ ∫₀¹ N(x - μₐ - t (μᵦ - μₐ)) dt  +  outliers

where N(r) = exp(-|r|² / 2). A voxel's label is the class that most probably fills over half of it.
So boundaries lie about halfway between classes, and a voxel between two classes that touch is not
given to a third of middling intensity where the prior has none. `segment` takes p from its atlas.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.resources import blocks, thread_map

Contact = Floats | Sequence[Sequence[float | Floats]]

# The density of an intensity that no class explains, against 1 at a pure class's own.
OUTLIERS = 0.002
SHARE_STEPS = 1024  # shares are rounded, so that their images compress
BLOCK_VOXELS = 1 << 14


def partial_volumes(
    values: Floats,
    centres: Floats,
    prior: Floats,
    contact: Contact,
    outliers: float | Floats = OUTLIERS,
    labels: Ints | None = None,
) -> Floats:
    """(classes, n) float32 shares, of which that of the voxel's label is over a half.

    Args:
        values: (channels, n) whitened, so that the scatter about a class is 1.
        centres: (classes, channels, n or 1) the whitened intensities of the pure classes.
        prior: (classes, n or 1) the classes' probabilities.
        contact: (classes, classes) odds of each pure class and, above the diagonal, each mixture.
            An entry is a number, or (n,) for each voxel.
        outliers: Their density; a number, or (classes, n).
        labels: (n,) the voxels' classes, if they are settled already.
    """

    def shares(block: slice) -> Floats:
        def part(array: float | Floats) -> Floats:
            whole = np.asarray(array, np.float32)
            return whole[..., block] if whole.ndim and whole.shape[-1] > 1 else whole

        x, mu, p = part(values), part(centres), part(prior)
        touching = [[part(entry) for entry in row] for row in contact]
        odds, halves = _pure_odds(x, mu, p, touching, part(outliers)), []
        for own, other, mass, share in _halves(x, mu, p, touching):
            odds[own] += mass
            halves.append((own, other, mass * np.clip(share, 0, 0.498)))
        chosen = likeliest(odds) if labels is None else labels[block]
        own_class = chosen == np.arange(len(odds), dtype=np.uint8)[:, None]
        weights, others = own_class / (odds * own_class).sum(axis=0), np.zeros_like(odds)
        for own, other, amount in halves:
            others[other] += weights[own] * amount
        others = np.floor(others * SHARE_STEPS) / SHARE_STEPS
        rounded: Floats = others + own_class * (1 - others.sum(axis=0))
        return rounded

    return np.hstack(thread_map(shares, blocks(values.shape[1], BLOCK_VOXELS)))


def half_lines(values: Floats, first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
    """∫ N dt over the first class's half of a mixture and over the second's, and the nearest t.

    The arguments are whitened, and broadcast to (..., channels, n); the results are (..., n).
    """
    offsets, line = values - first, second - first
    length = np.sqrt(np.square(line).sum(axis=-2) + 0.01)
    along = (offsets * line).sum(axis=-2) / length
    start, middle, end = (integral(along - part * length) for part in (0, 0.5, 1))
    height = bell(np.square(offsets).sum(axis=-2) - along**2) / length
    return height * np.abs(start - middle), height * np.abs(middle - end), along / length


def likeliest(scores: Floats) -> Ints:
    """(n,) uint8 `argmax` of (classes, n) scores, which NumPy is slow at along so short an axis."""
    best, labels = scores[0].copy(), np.zeros(scores.shape[1:], np.uint8)
    for number, score in enumerate(scores[1:], 1):
        np.maximum(labels, (score > best) * np.uint8(number), out=labels)
        np.maximum(best, score, out=best)
    return labels


def bell(squares: Floats) -> Floats:
    """exp(-squares / 2), held above the numbers that are slow to compute with."""
    heights: Floats = np.exp(np.minimum(squares, 60) / -2)
    return heights


def integral(scores: Floats) -> Floats:
    """The integral of exp(-z² / 2) from 0 to `scores`, to 0.001. SciPy's erf is slow to import."""
    area: Floats = 1.2533 * np.tanh(scores * (0.7979 + 0.0357 * scores * scores))
    return area


def _pure_odds(
    values: Floats, centres: Floats, prior: Floats, contact: Contact, outliers: float | Floats
) -> Floats:
    offsets = values - centres
    odds = bell(np.einsum("kcn,kcn->kn", offsets, offsets))
    for number, row in enumerate(odds):
        row *= prior[number] * contact[number][number]
    odds += outliers
    odds *= prior
    return odds


def _halves(
    values: Floats, centres: Floats, prior: Floats, contact: Contact
) -> Iterator[tuple[int, int, Floats, Floats]]:
    """For each half of each mixture: its main class, the other, its odds and the other's share."""
    for a, b in combinations(range(len(centres)), 2):
        if not np.any(contact[a][b]):
            continue
        near, far, share = half_lines(values, centres[a], centres[b])
        weight = prior[a] * prior[b] * contact[a][b]
        yield a, b, weight * near, share
        yield b, a, weight * far, 1 - share
