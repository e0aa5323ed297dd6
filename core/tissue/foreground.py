"""Finding the brain in an image that comes without a mask, or finding that it needs one."""

from collections.abc import Sequence

import numpy as np

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.errors import AnamodeError
from anamode.core.image.masks import solidity, without_ringing

# Checks look at about this many voxels along each axis.
COARSE_SIDE = 48
# Air is darker than this share of the way from the darkest voxels to the brightest. Magnitude noise
# of 9% has its median at 0.1; the darkest tissue lies above 0.15 even in high-contrast scans.
AIR_LEVEL = 0.15
# An image has air if this share of the voxels along its edges is dark and yet not blank.
AIR_SHARE = 0.45
# So has an image in which this share of all that is not blank is darker than any tissue.
DARK_LEVEL, DARK_SHARE = 0.05, 0.25
# Coming from outside, a head shows bright scalp, dark skull and brain within this many mm.
HEAD_DEPTH = 30.0
# Skull is darker than this share of the tissue on both sides of it.
SKULL_LEVEL = 0.4
# The share of lines into a head that cross skull. Sulci and noise make up to a third of the lines
# into a stripped brain look the same; the heads measured have over a half.
SKULL_SHARE = 0.43
# No skull holds more ml than this, and no brain is less solid than this.
LARGEST_BRAIN, LEAST_SOLIDITY = 2600, 0.55
# A constant in all corners is a shifted background if the rest has this many different values.
MANY_VALUES = 16

_REMEDY = (
    "A brain mask is needed: make one with SynthStrip, HD-BET or FSL's BET, and pass it as --mask. "
    "For an adult head, `anamode segment` needs none."
)


def find_brain(image: Array, voxel_size: Sequence[float] | Floats) -> Bools:
    """Where a skull-stripped (x, y, z) image is finite and not background.

    Background is 0, or the constant that it became when the whole image was shifted.
    """
    brain: Bools = image != 0
    if image.dtype.kind == "f":
        brain &= np.isfinite(image)
    brain = without_ringing(image, brain)
    coarse = tuple(slice(None, None, max(1, side // COARSE_SIDE)) for side in image.shape)
    values = image[coarse][brain[coarse]].astype(np.float32)
    if not values.size:
        return brain
    corners = image[np.ix_(*[[0, -1]] * 3)]
    background, black = corners.flat[0], 0.0
    if background != 0 and (corners == background).all() and len(np.unique(values)) >= MANY_VALUES:
        brain &= image != background
        black = float(background)
        values = image[coarse][brain[coarse]].astype(np.float32)

    darkest, brightest = np.quantile(values, (0.005, 0.99)).tolist()
    # An image shifted below 0 has lost its black, and nothing in it can be called as dark as skull.
    shifted = darkest < black
    black = min(darkest, black)
    span = brightest - black
    if (
        _has_air_at_edges(image, brain, black + AIR_LEVEL * span, span)
        or np.mean(values < black + DARK_LEVEL * span) > DARK_SHARE
    ):
        raise AnamodeError(
            f"its background is noise, not 0, so the air would be labelled. {_REMEDY}"
        )
    if (
        not shifted
        and _skull_share(image, brain, voxel_size, black, float(np.median(values))) > SKULL_SHARE
    ):
        raise AnamodeError(f"it shows skull and scalp, which would be labelled. {_REMEDY}")
    volume = np.count_nonzero(brain) * np.prod(voxel_size) / 1000
    if volume > LARGEST_BRAIN:
        raise AnamodeError(f"it is not 0 in {volume:,.0f} ml, more than a brain fills. {_REMEDY}")
    if solidity(np.argwhere(brain[coarse])) < LEAST_SOLIDITY:
        raise AnamodeError(f"what is not 0 in it is hollow or in pieces, unlike a brain. {_REMEDY}")
    return brain


def _has_air_at_edges(image: Array, brain: Bools, dark: float, span: float) -> bool:
    """Whether the image's edges are mostly darker than `dark`, or loud noise as in MP2RAGE."""
    air, steps, values = [], [], []
    for axis in np.flatnonzero(np.array(image.shape) > 2):
        lines, inside = (
            np.moveaxis(a, axis, -1)[[0, 0, -1, -1], [0, -1, 0, -1]] for a in (image, brain)
        )
        air.append(((lines < dark) & inside).ravel())
        steps.append(np.diff(lines.astype(float))[inside[:, 1:] & inside[:, :-1]])
        values.append(lines[inside])
    if not air or np.concatenate(air).mean() > AIR_SHARE:
        return bool(air)
    step, value = np.concatenate(steps), np.concatenate(values).astype(float)
    # Successive values of noise differ with twice its variance, and those of tissue with far less.
    loud = len(step) > AIR_SHARE * sum(map(len, air)) and value.std() > AIR_LEVEL * span
    return bool(loud and step.var() > 1.6 * value.var())


def _skull_share(
    image: Array, brain: Bools, voxel_size: Sequence[float] | Floats, black: float, typical: float
) -> float:
    """The share of lines along the axes that, on entering the foreground, cross a dark layer."""
    crossings = []
    for axis, size in enumerate(voxel_size):
        depth = round(HEAD_DEPTH / size)
        if not 5 <= depth <= image.shape[axis] / 3:
            continue
        lines, inside = (np.moveaxis(a, axis, -1) for a in (image, brain))
        few = tuple(slice(None, None, max(1, side // COARSE_SIDE)) for side in lines.shape[:2])
        # Short chords graze the surface and never reach the brain.
        length = inside[few].sum(axis=-1)
        long = (length >= 0.7 * length.max()) & (length > 2 * depth)
        lines, inside = np.where(inside[few], lines[few] - black, 0)[long], inside[few][long]
        for way in (1, -1):
            start = inside[:, ::way].argmax(axis=1)
            profile = np.take_along_axis(lines[:, ::way], start[:, None] + np.arange(depth), 1)
            outer = np.maximum.accumulate(profile, axis=1)
            inner = np.maximum.accumulate(profile[:, ::-1], axis=1)[:, ::-1]
            walls = np.minimum(np.minimum(outer, inner), typical - black)
            dips = (profile < SKULL_LEVEL * walls) & (walls > 0.7 * (typical - black))
            crossings.append(dips[start > 0].any(axis=1))
    crossed = np.concatenate(crossings) if crossings else np.empty(0)
    return float(crossed.mean()) if crossed.size else 0.0
