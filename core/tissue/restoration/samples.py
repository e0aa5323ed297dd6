"""Samples of a restored image, from which its classes are found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.tissue.restoration.patches import roughness


@dataclass(frozen=True)
class Samples:
    """Patches scattered over the brain.

    Attributes:
        intensities: (channels, n) of their central voxels.
        medians: (channels, n) of all their voxels, which neither noise nor a hot voxel sways.
        roughness: (n,) the share of the patches that are flatter. The rough ones hold boundaries.
        positions: (3, n) from the brain's centre, in its standard deviations along each axis.
    """

    intensities: Floats
    medians: Floats
    roughness: Floats
    positions: Floats

    @classmethod
    def of(cls, values: Sequence[Floats], present: Bools, positions: Ints) -> "Samples":
        """From each channel's (voxels, n) values, which are `present`, and (3, n) voxel positions.

        Patches that reach out of the mask count as the roughest.
        """
        middle = len(present) // 2
        values = [np.where(present, channel, channel[middle]) for channel in values]
        rough = roughness(values)
        rough[~present.all(axis=0)] = np.inf
        offsets = positions - positions.mean(axis=1, keepdims=True)
        return cls(
            np.array([channel[middle] for channel in values]),
            np.array([np.sort(channel.T, axis=1)[:, middle] for channel in values]),
            _ranks(rough),
            offsets / np.maximum(offsets.std(axis=1, keepdims=True), 1),
        )

    def every(self, step: int) -> "Samples":
        arrays = self.intensities, self.medians, self.roughness, self.positions
        return Samples(*(array[..., ::step] for array in arrays))

    @cached_property
    def remoteness(self) -> Floats:
        """(n,) the share of the patches that lie nearer to the centre."""
        return _ranks(np.square(self.positions).sum(axis=0))


def _ranks(scores: Floats) -> Floats:
    ranks = np.empty(len(scores), np.float32)
    ranks[np.argsort(scores)] = np.arange(len(scores)) / len(scores)
    return ranks
