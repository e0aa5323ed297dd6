"""Small neighbourhoods of random voxels, from which the noise and the field are measured."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.tissue.region import Region

# Enough to fix the noise to 1% and the field to 0.1%, whatever the size of the image.
PATCHES = 80_000
# About this share of a brain's patches lie within one tissue, even at 2 mm.
FLAT_SHARE = 0.3
DEVIATION_PER_MEDIAN = 1.4826  # of a Gaussian's absolute values


@dataclass(frozen=True)
class Patches:
    """Neighbourhoods of 3 voxels a side that lie wholly in the mask.

    Attributes:
        places: (patches,) the centres, as places in the flattened box.
        offsets: (voxels,) places of a patch's voxels relative to its centre, which is the middle.
        directions: (voxels, axes) the same offsets, as -1, 0 or 1 along each axis used.
    """

    places: Ints
    offsets: Ints
    directions: Floats

    def values(self, image: Floats) -> Floats:
        """(voxels, patches) intensities in a cropped image."""
        return np.array([image.ravel()[self.places + offset] for offset in self.offsets])

    def slopes(self, values: Floats) -> Floats:
        """(patches,) squared gradients, up to a constant factor."""
        slopes: Floats = np.square(self.directions.T @ values).sum(axis=0)
        return slopes


def draw_patches(region: Region, places: Ints, measured: Bools) -> Patches:
    """The patches about `places` all of whose voxels are `measured`."""
    jumps = [
        step * stride for step, stride in zip(region.steps, region.strides, strict=True) if step
    ]
    directions = np.array(list(product((-1, 0, 1), repeat=len(jumps))), int)
    offsets = directions @ np.array(jumps, int)
    whole = np.all([measured.ravel()[places + offset] for offset in offsets], axis=0)
    return Patches(places[whole], offsets, directions.astype(np.float32))


def draw_places(measured: Bools, rng: np.random.Generator) -> Ints:
    """About `PATCHES` distinct random places of `measured` voxels, in order; all, if few."""
    count = np.count_nonzero(measured)
    if count <= 2 * PATCHES or 50 * count < measured.size:
        places = np.flatnonzero(measured)
        return places[:: max(1, count // (2 * PATCHES))]
    # One draw from each equal stretch of the box spreads them evenly and needs no list of voxels.
    stretch = count // PATCHES
    starts = np.arange(0, measured.size - stretch, stretch)
    drawn = starts + rng.integers(stretch, size=len(starts))
    kept: Ints = drawn[measured.ravel()[drawn]]
    return kept


def flattest(roughness: Floats, share: float = FLAT_SHARE) -> Bools:
    """Marks the `share` of the patches that are least rough, and any that tie with them."""
    rank = int(share * (len(roughness) - 1))
    flat: Bools = roughness <= np.partition(roughness, rank)[rank]
    return flat


def noise_level(patches: Patches, values: Floats) -> float:
    """The noise's standard deviation, from how far flat patches' centres are from their means.

    Patches are chosen by gradient, which is independent of that difference, so choosing flat ones
    leaves out edges without favouring quiet noise.
    """
    size = len(values)
    departures = (values[size // 2] - values.mean(axis=0))[flattest(patches.slopes(values))]
    return float(DEVIATION_PER_MEDIAN * np.median(np.abs(departures)) * (size / (size - 1)) ** 0.5)
