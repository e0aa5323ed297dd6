"""Finding the intensity of CSF, however little of it there is, and in any contrast."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.tissue.restoration.patches import lowest
from anamode.core.tissue.restoration.samples import Samples

# Fluid is the most extreme this share of the middle of the brain, where the ventricles lie and
# leftover scalp does not. That is about 1 ml, less than anyone's ventricles.
FLUID_SHARE = 0.003
RAREST = 0.0005  # about the same amount, as a share of the whole brain
# Two signs tell which extreme that is. White matter, at the other one, makes the middle of the
# brain brighter or darker than the whole; and mixtures with fluid lengthen the histogram's tail.
# With this weight on the second, T1 scans measured 0.25 or more and T2-like ones -0.15 or less.
SKEW_WEIGHT = 0.15
# The fluid's extreme lies at least this share as far out as the histogram's other tail reaches.
SHORTEST_TAIL = 0.5


@dataclass(frozen=True)
class Fluid:
    """Where the fluid lies.

    Attributes:
        channel: The channel in which it stands out most.
        inwards: 1 if it is dark there, and -1 if bright.
        intensities: (channels,) its intensities; None if nothing stands out on that side.
    """

    channel: int
    inwards: int
    intensities: Floats | None


def find_fluid(samples: Samples) -> Fluid:
    shares = (RAREST, 0.05, 0.25, 0.5, 0.75, 0.95, 1 - RAREST)
    floor, low, lower, median, upper, high, ceiling = np.quantile(samples.mixed, shares, axis=1)
    # Ventricles that were set to zero stand for the darkest fluid that was measured.
    central = np.clip(samples.central, floor[:, None], ceiling[:, None])
    darkest, middle, brightest = np.quantile(
        central, (FLUID_SHARE / 2, 0.5, 1 - FLUID_SHARE / 2), axis=1
    )
    # Keeps the ratios finite for an image of very few values.
    least = np.where(ceiling > floor, ceiling - floor, 1) / 1000
    spread, skew = upper - lower + least, (high - upper + least) / (lower - low + least)
    dark = (middle - median) / spread > SKEW_WEIGHT * np.log(skew)
    own = np.where(dark, lower - darkest, brightest - upper)
    opposite = np.where(dark, high - upper, lower - low)

    channel = int(np.argmax(own / spread))
    inwards = 1 if dark[channel] else -1
    if own[channel] < SHORTEST_TAIL * opposite[channel]:
        return Fluid(channel, inwards, None)
    extreme = lowest(inwards * central[channel], FLUID_SHARE)
    return Fluid(channel, inwards, np.median(central[:, extreme], axis=1))
