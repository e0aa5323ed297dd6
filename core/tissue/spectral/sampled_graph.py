"""A sparse graph in which every voxel is compared with a few random partners.

The voxels are shuffled and laid out in equal blocks. In each round, every block is matched with a
random block turned by a random offset, which gives each voxel one partner, uniform over all voxels
and independent of its other partners. Partners then lie side by side in memory, so the matrix needs
no indices and its products run at the speed of dense ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anamode.core.arrays import Floats, Ints
from anamode.core.resources import thread_map

# Blocks times rounds. From about this many matchings on, the graph mixes like one whose partners
# are all drawn separately; more only add overhead.
MATCHINGS = 1024
# Entries lie in [-1, 1] and are stored as 16-bit integers, far finer than the sampling noise.
ENTRY_SCALE = 32767
# Voxels multiplied at a time: enough that threads seldom wait for the interpreter, yet in cache.
STRETCH = 1 << 18


@dataclass(frozen=True)
class SampledGraph:
    """The symmetric matrix S + S^T, where S holds one entry a voxel in each round.

    Attributes:
        partners: (rounds, blocks) the block that each block is matched with.
        offsets: (rounds, blocks) place t's partner is place (t + offset) % length of that block.
        entries: (rounds, blocks, length) the entries of S times `ENTRY_SCALE`.
    """

    partners: Ints
    offsets: Ints
    entries: NDArray[np.int16]

    def multiply(self, vectors: Floats) -> Floats:
        """(S + S^T) / (2 rounds) times each of the (k, blocks * length) float32 vectors."""
        rounds, blocks, length = self.entries.shape
        source = vectors.reshape(len(vectors), blocks, length)
        product = np.zeros(source.shape, np.float32)

        def fill(block: int) -> None:
            weights = np.empty(min(STRETCH, length), np.float32)
            terms = np.empty((len(vectors), len(weights)), np.float32)
            for entries, here, other, there in self._stretches(block):
                size = len(entries)
                weights[:size] = entries
                np.multiply(source[:, other, there], weights[:size], out=terms[:, :size])
                total = product[:, block, here]
                np.add(total, terms[:, :size], out=total)
            product[:, block] /= 2 * rounds * ENTRY_SCALE

        thread_map(fill, range(blocks))
        return product.reshape(vectors.shape)

    def _stretches(self, block: int) -> Iterator[tuple[NDArray[np.int16], slice, int, slice]]:
        """A block's rows as runs: entries, their places, the partner block and its places."""
        length = self.entries.shape[2]
        senders = np.argmax(self.partners == block, axis=1).tolist()
        for start in range(0, length, STRETCH):
            stop = min(start + STRETCH, length)
            for turn, sender in enumerate(senders):
                partner, offset = int(self.partners[turn, block]), int(self.offsets[turn, block])
                for here, there in _turned(start, stop, offset, length):
                    yield self.entries[turn, block, here], here, partner, there
                for here, there in _turned(start, stop, -int(self.offsets[turn, sender]), length):
                    yield self.entries[turn, sender, there], here, sender, there


def layout(voxels: int, rounds: int) -> tuple[int, int]:
    """The number of blocks and their length; the last few places are empty."""
    blocks = min(voxels, 2 * -(-MATCHINGS // (2 * rounds)))
    return blocks, -(-voxels // blocks)


def sample_graph(
    points: Floats, baseline: Floats, rounds: int, rng: np.random.Generator
) -> SampledGraph:
    """Sample the matrix of similarities less the outer product of `baseline` with itself.

    Args:
        points: (channels, blocks, length) float32 intensities in widths, already shuffled, and
            NaN at empty places.
        baseline: (blocks, length) float32, 0 at empty places.
        rounds: Partners drawn for each voxel.
        rng: Draws the matchings.
    """
    _, blocks, length = points.shape
    partners = rng.permuted(np.tile(np.arange(blocks), (rounds, 1)), axis=1)
    offsets = rng.integers(length, size=(rounds, blocks))
    entries = np.empty((rounds, blocks, length), np.int16)
    gapped = np.isnan(points[0]).any(axis=1)

    def fill(block: int) -> None:
        for start in range(0, length, STRETCH):
            for turn in range(rounds):
                other, offset = partners[turn, block], int(offsets[turn, block])
                for here, there in _turned(start, min(start + STRETCH, length), offset, length):
                    squares = np.square(points[:, block, here] - points[:, other, there])
                    entry = np.exp(-sum(squares[1:], squares[0]))
                    if gapped[block] or gapped[other]:
                        entry[np.isnan(entry)] = 0
                    entry -= baseline[block, here] * baseline[other, there]
                    entry *= ENTRY_SCALE
                    entries[turn, block, here] = np.rint(entry, out=entry)

    thread_map(fill, range(blocks))
    return SampledGraph(partners, offsets, entries)


def _turned(start: int, stop: int, offset: int, length: int) -> Iterator[tuple[slice, slice]]:
    """Places start to stop and the same places moved on by `offset`, cut where they wrap round."""
    while start < stop:
        there = (start + offset) % length
        size = min(stop - start, length - there)
        yield slice(start, start + size), slice(there, there + size)
        start += size
