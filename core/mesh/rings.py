"""Sums over the ring of neighbours, or of triangles, round each vertex of a closed surface.

These are sparse matrix products. SciPy's and VTK's go ring by ring; it is quicker to take all the
first neighbours at once, then all the second.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.resources import blocks, thread_map

_BLOCK_VERTICES = 1 << 15  # enough that threads seldom wait for the interpreter, yet in cache


@dataclass(frozen=True)
class _Block:
    """Some vertices, listed by falling ring size.

    Attributes:
        vertices: Which they are.
        places: Where each is in the list.
        neighbours: The list's first neighbours, then the second of those that have one, and so on.
        triangles: The same for the triangles round them.
    """

    vertices: slice
    places: Ints
    neighbours: list[Ints]
    triangles: list[Ints]


class Rings:
    """For `faces` (F, 3) that are wound alike, have no rim and use every vertex.

    Rows of 1, 2 or 4 numbers are over twice as quick to sum as rows of 3.
    """

    def __init__(self, faces: Ints) -> None:
        self.faces = faces
        self.sizes = np.bincount(faces.ravel())
        corners = faces.ravel() << 32
        corners |= np.arange(faces.size)
        corners.sort()
        starts = np.cumsum(self.sizes) - self.sizes

        def tabulate(vertices: slice) -> _Block:
            sizes = self.sizes[vertices]
            order = np.argsort(-sizes.astype(np.int16), kind="stable")
            places, first = np.empty_like(order), starts[vertices].take(order)
            places[order] = np.arange(len(order))
            block = _Block(vertices, places, [], [])
            for step in range(sizes.max()):
                corner = corners.take(first[: np.count_nonzero(sizes > step)] + step) & 0xFFFFFFFF
                block.triangles.append(corner // 3)
                wraps = corner - 3 * block.triangles[-1] == 2
                block.neighbours.append(faces.take(corner + 1 - 3 * wraps))
            return block

        self._blocks = thread_map(tabulate, blocks(len(self.sizes), _BLOCK_VERTICES))

    def over_neighbours(self, values: Floats, use: Callable[[slice, Floats], None]) -> None:
        """Call `use(vertices, sums)` with the sums of (V, ...) values, a block at a time."""
        thread_map(lambda b: use(b.vertices, _sums(values, b.neighbours, b.places)), self._blocks)

    def over_triangles(self, values: Floats) -> Floats:
        """(V, ...): the sums of (F, ...) values."""
        sums = np.empty((len(self.sizes), *values.shape[1:]), values.dtype)

        def fill(block: _Block) -> None:
            sums[block.vertices] = _sums(values, block.triangles, block.places)

        thread_map(fill, self._blocks)
        return sums


def _sums(values: Floats, members: list[Ints], places: Ints) -> Floats:
    sums = values.take(members[0], axis=0)
    for later in members[1:]:
        sums[: len(later)] += values.take(later, axis=0)
    return sums.take(places, axis=0)
