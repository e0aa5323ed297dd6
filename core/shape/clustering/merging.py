"""The merge tree of a surface's triangles.

The reference method merges the one adjacent pair that adds least energy, again and again.
Merges far apart don't affect each other, so each vectorised round here makes many at once.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.mesh import edge_ends, pair_keys
from anamode.core.resources import blocks
from anamode.core.shape.clustering.energy import energies

# A pair merges when no cheaper merge is pending within this many regions of it. With none, the
# energy on real bones is up to 9% above that of one merge at a time; with two, up to 1%.
LOOK_AROUND = 2
# Looking around is dropped while there are more edges than this, or if it would let fewer than
# this share of them merge. That keeps the time linear on fine meshes and on smooth fields.
MAX_CAREFUL_EDGES = 100_000
MIN_PROGRESS = 1 / 2000
# Costs under this share of a pair's area are rounding, and count as zero.
_ZERO = 1e-11
# Costs this close are tied. The scatter that orders them is wider when not looking around.
_TIED, _ROUGHLY_TIED = 1e-7, 0.2
_BLOCK_EDGES = 8192  # keeps the energy's temporaries in cache


@dataclass(frozen=True)
class MergeTree:
    """Merge i joins the region of leaf `absorbed[i]` to that of leaf `kept[i]`, at `heights[i]`.

    Heights rise, and each is the greatest of its merge's cost and its children's heights.
    """

    leaves: int
    kept: Ints
    absorbed: Ints
    heights: Floats

    @property
    def pieces(self) -> int:
        """The fewest regions possible: the number of connected pieces."""
        return self.leaves - len(self.heights)

    def count_at(self, height: float) -> int:
        """The regions left when every merge below `height` is made."""
        return self.leaves - int(np.searchsorted(self.heights, height))

    def cut(self, count: int) -> Ints:
        """(leaves,): each leaf's region, from 0, in the partition into `count` regions."""
        root = np.arange(self.leaves)
        root[self.absorbed[: self.leaves - count]] = self.kept[: self.leaves - count]
        while not np.array_equal(higher := root[root], root):
            root = higher
        return np.asarray((np.cumsum(root == np.arange(self.leaves)) - 1)[root])


def merge_tree(moments: Floats, areas: Floats, first: Ints, second: Ints) -> MergeTree:
    """Merge leaves with `moments` (12, n) and `areas` (n,) across the edges `first`-`second`."""
    leaves = len(areas)
    sums = np.empty((leaves, 13))
    sums[:, :12], sums[:, 12] = moments.T, areas + 1e-9 / leaves
    energy = np.concatenate([energies(moments[:, part]) for part in blocks(leaves, _BLOCK_EDGES)])
    height, leaf = np.full(leaves, -np.inf), np.arange(leaves)
    kept, absorbed, heights = [leaf[:0]], [leaf[:0]], [height[:0]]

    def prices(ends: Ints) -> Floats:
        """(2, E): each pair's cost with ties broken, and the energy of its union."""

        def block(part: slice) -> Floats:
            a, b = pairs = ends[:, part]
            union = (sums.take(a, axis=0) + sums.take(b, axis=0)).T.copy()
            joined = energies(union[:12])
            cost, zero = joined - energy[a] - energy[b], _ZERO * union[12]
            # Free merges go smallest first, or one region would take in a constant field
            # one triangle a round.
            scatter = _scatter(pairs)
            cost = np.where(np.abs(cost) < zero, zero * (1 + scatter), cost * (1 + _TIED * scatter))
            return np.stack([cost, joined])

        parts = map(block, blocks(ends.shape[1], _BLOCK_EDGES))
        return np.concatenate([np.empty((2, 0)), *parts], axis=1)

    ends = _distinct(np.stack([first, second]))
    price = prices(ends)
    while ends.shape[1]:
        best = _choose(ends, price[0], len(leaf))
        a, b = ends.take(best, axis=1)
        cost, energy[a] = price.take(best, axis=1)
        sums[a] += sums[b]
        height[a] = np.maximum(cost, np.maximum(height[a], height[b]))
        kept.append(leaf[a])
        absorbed.append(leaf[b])
        heights.append(height[a])

        changed, root = np.zeros(len(leaf), bool), np.arange(len(leaf))
        changed[a] = changed[b] = True
        root[b] = a
        stale = changed[ends[0]] | changed[ends[1]]
        renewed, fresh = _distinct(root[ends.compress(stale, axis=1)]), np.flatnonzero(~stale)
        ends = np.concatenate([ends.take(fresh, axis=1), renewed], axis=1)
        price = np.concatenate([price.take(fresh, axis=1), prices(renewed)], axis=1)
        if 2 * ends.shape[1] < len(leaf):  # forget the regions that are gone
            alive = np.bincount(ends.ravel(), minlength=len(leaf)) > 0
            sums, energy, height, leaf = sums[alive], energy[alive], height[alive], leaf[alive]
            ends = (np.cumsum(alive) - 1)[ends]

    order = np.argsort(np.concatenate(heights), kind="stable")
    kept_leaves, absorbed_leaves = (np.concatenate(part)[order] for part in (kept, absorbed))
    return MergeTree(leaves, kept_leaves, absorbed_leaves, np.concatenate(heights)[order])


def _choose(ends: Ints, cost: Floats, regions: int) -> Ints:
    """The edges to merge in this round; no two share a region."""
    careful = len(cost) <= MAX_CAREFUL_EDGES
    best = _cheapest_around(ends, cost, regions, LOOK_AROUND) if careful else ends[0, :0]
    if len(best) < MIN_PROGRESS * len(cost):
        best = _cheapest_around(ends, cost * (1 + _ROUGHLY_TIED * _scatter(ends)), regions, 0)
    a, b = ends.take(best, axis=1)
    claim = np.full(regions, -1)
    for end in (a, b):  # two costs can be equal even after scattering
        np.maximum.at(claim, end, best)
    return best.compress((claim[a] == best) & (claim[b] == best))


def _cheapest_around(ends: Ints, cost: Floats, regions: int, reach: int) -> Ints:
    """The edges that are cheapest among all that touch a region within `reach` of their ends."""
    first, second = ends
    cheapest = np.full(regions, np.inf)
    to_first = to_second = cost
    for _ in range(reach + 1):
        np.minimum.at(cheapest, first, to_first)
        np.minimum.at(cheapest, second, to_second)
        to_first, to_second = cheapest.take(second), cheapest.take(first)
    return np.flatnonzero((cost == to_first) & (cost == to_second))


def _scatter(ends: Ints) -> Floats:
    """(E,): a repeatable number from 0 to 1 for each edge, unrelated to its neighbours'."""
    mixed = (ends[0] << 32 | ends[1]).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9) / 2.0**64)


def _distinct(ends: Ints) -> Ints:
    """(2, E): each edge between two different regions once, with its lower end first."""
    first, second = ends
    keys = pair_keys(first, second)[first != second]
    keys.sort()
    keys = np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
    return edge_ends(keys)
