"""Voxels that a further channel lacks, as where it is a slab or was stripped more tightly."""

from collections.abc import Sequence

import numpy as np

from anamode.core.arrays import Array, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.image.region import Region

# Past this share, the bias fields would be fitted on too little of the brain.
MOST_MISSING = 0.1
# A channel's relation to the first is read in this many steps, from about this many voxels.
STEPS, VOXELS = 64, 50_000


def find_gaps(images: Sequence[Array], region: Region) -> list[Ints]:
    """For each further channel, the region's voxels at which it alone is 0 or not finite."""
    measured = region.gather(images[0]) != 0 if len(images) > 1 else False
    further = map(region.gather, images[1:])
    gaps: list[Ints] = [
        np.flatnonzero(~np.isfinite(values) | (values == 0) & measured) for values in further
    ]
    for number, gap in enumerate(gaps, 2):
        if (share := len(gap) / np.count_nonzero(region.inside)) > MOST_MISSING:
            raise AnamodeError(
                f"image {number} has no data (0, NaN or out of view) in {share:.0%} of the voxels "
                "to classify. Leave it out, or give a mask that all the images cover."
            )
    return gaps


def fill_gaps(intensities: Floats, gaps: list[Ints]) -> Floats:
    """Give the gaps in (channels, voxels) intensities what is usual for their first channel.

    They are then labelled as the first channel alone would label them. It works in place.
    """
    first = intensities[0]
    for channel, gap in zip(intensities[1:], gaps, strict=False):
        if len(gap):
            channel[gap] = np.nan
            known = np.flatnonzero(np.isfinite(channel))
            known = known[:: 1 + len(known) // VOXELS]
            steps = np.array_split(known[np.argsort(first[known])], min(STEPS, len(known)))
            usual = np.array([np.median(first[step]) for step in steps])
            channel[gap] = np.interp(first[gap], usual, [np.median(channel[s]) for s in steps])
    return intensities
