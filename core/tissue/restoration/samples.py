"""Samples of a restored image, from which its classes are found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.image.region import Region
from anamode.core.tissue.restoration.patches import Patches, draw_patches, lowest, roughness

# The share of the voxels, those in the flattest patches, whose intensities are clustered.
PURE_SHARE = 0.35
# The share of the voxels, nearest the centre, that takes in the lateral ventricles and no scalp.
CENTRAL_SHARE = 0.25


@dataclass(frozen=True)
class Samples:
    """(channels, n) intensities at random places in the brain.

    Attributes:
        mixed: Any measured voxels.
        pure: Voxels that lie on no boundary between tissues.
        central: Medians of patches in the middle of the brain, which no hot voxel sways. They
            include areas of zeros, since those may be the ventricles.
    """

    mixed: Floats
    pure: Floats
    central: Floats

    @classmethod
    def of(cls, readings: Sequence[tuple[Floats, Floats, Floats]]) -> "Samples":
        """From each channel's mixed voxels, its (voxels, patches) values and its central ones."""
        mixed, values, central = zip(*readings, strict=True)
        pure, middle = lowest(roughness(values), PURE_SHARE), len(values[0]) // 2
        return cls(
            np.array(mixed),
            np.array([channel[middle, pure] for channel in values]),
            np.array([np.sort(channel.T, axis=1)[:, middle] for channel in central]),
        )


def central_patches(region: Region, places: Ints) -> Patches:
    """Of the patches about `places` that lie wholly in the mask, those nearest its centre."""
    patches = draw_patches(region, places, region.inside)
    offsets = region.positions(patches.places) - region.positions(places).mean(axis=1)[:, None]
    radii = (1 / np.maximum(offsets.var(axis=1), 1)) @ offsets**2
    return replace(patches, places=patches.places[lowest(radii, CENTRAL_SHARE)])
