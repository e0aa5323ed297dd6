"""Taking the bias field and the noise out of each channel, before any classes are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.resources import thread_map
from anamode.core.tissue.bias import Field, fit_field
from anamode.core.tissue.cells import clip_range
from anamode.core.tissue.diffusion import diffuse
from anamode.core.tissue.patches import Patches, draw_patches, draw_places, flattest, noise_level
from anamode.core.tissue.region import Region

# With fewer whole patches than this, neither the noise nor a field can be measured.
FEWEST_PATCHES = 200
# The field scales intensities about true zero. Where that has been lost, as in z-scored images, it
# is put this share of the range below the darkest tissue: about 0.05 in real T1 scans, and up to
# 0.4 in simulated and T2 scans.
LOST_ORIGIN = 0.25
# Intensities are held within this share of the range beyond the clipping range.
OUTLIER_MARGIN = 0.5
# Noise under this share of the contrast is left alone.
NEGLIGIBLE_NOISE = 0.005
# If noise accounts for this share of every image's deviation, neighbours are unrelated.
ALL_NOISE = 0.9
# The share of the voxels, those of least gradient, whose intensities are clustered.
PURE_SHARE = 0.5
# The share of those, nearest the centre, that takes in the lateral ventricles and no scalp.
CENTRAL_SHARE = 0.3


@dataclass(frozen=True)
class Channel:
    """What was measured of one image.

    Attributes:
        field: Its bias field, on the region's box.
        origin: The intensity that the field leaves unchanged; 0 unless the image was shifted.
        noise: The noise's standard deviation.
        deviation: The standard deviation of the voxels, after clipping.
    """

    field: Field
    origin: float
    noise: float
    deviation: float


@dataclass(frozen=True)
class Samples:
    """(channels, n) restored intensities of random voxels.

    Attributes:
        mixed: Any voxels.
        pure: Voxels that lie on no boundary between tissues.
        central: Those of the pure voxels that lie in the middle of the brain.
    """

    mixed: Floats
    pure: Floats
    central: Floats


@dataclass(frozen=True)
class Restoration:
    """Images freed of bias and noise.

    Attributes:
        intensities: (channels, voxels) in the mask.
        samples: What the classes are found from.
        channels: The measurements behind the correction.
    """

    intensities: Floats
    samples: Samples
    channels: tuple[Channel, ...]


def restore(
    images: Sequence[Array], region: Region, rng: np.random.Generator
) -> Restoration | None:
    """Restore (x, y, z) images; None if the mask is too small or thin to measure anything in."""
    cropped = thread_map(region.crop, images)
    measured = cropped[0] != 0
    for image in cropped[1:]:
        measured &= image != 0
    places = draw_places(measured, rng)
    patches = draw_patches(region, places, measured)
    if len(patches.places) < FEWEST_PATCHES or len(patches.offsets) == 1:
        return None

    seeds = rng.spawn(len(images))
    intensities = np.empty((len(images), np.count_nonzero(region.inside)), np.float32)

    def restore_one(number: int) -> tuple[Channel, Floats, Floats, Floats]:
        image, cropped[number] = cropped[number], np.empty(0)
        channel, image = _restore_channel(image, region, places, patches, seeds[number])
        intensities[number] = image[region.inside]
        slopes = patches.slopes(patches.values(image) / np.float32(channel.deviation))
        return channel, image.ravel()[places], image.ravel()[patches.places], slopes

    channels, sample, centres, slopes = zip(
        *thread_map(restore_one, range(len(images))), strict=True
    )
    if all(channel.noise > ALL_NOISE * channel.deviation for channel in channels):
        raise AnamodeError(
            "neighbouring voxels are no more alike than distant ones, so the mask holds noise and "
            "no tissue. Check the mask; --plain clusters intensities without regard to position."
        )
    unmixed = flattest(np.sum(slopes, axis=0), PURE_SHARE)
    pure = np.array(centres)[:, unmixed]
    positions = np.array(np.unravel_index(patches.places[unmixed], measured.shape))
    basis = channels[0].field.basis
    radii = np.square((positions.T - basis.centre) / basis.radius).sum(axis=1)
    central = pure[:, radii <= np.quantile(radii, CENTRAL_SHARE)]
    return Restoration(intensities, Samples(np.array(sample), pure, central), channels)


def _restore_channel(
    image: Floats, region: Region, places: Ints, patches: Patches, rng: np.random.Generator
) -> tuple[Channel, Floats]:
    measured = image != 0
    sample = image.ravel()[places]
    low, high = clip_range(sample)
    span = (high - low) or 1.0
    origin = 0.0 if low > -OUTLIER_MARGIN * span / 5 else low - LOST_ORIGIN * span
    # From here on the bulk of the intensities spans 1, whatever the scanner's units.
    np.clip(image, low - OUTLIER_MARGIN * span, high + OUTLIER_MARGIN * span, out=image)
    image -= np.float32(origin)
    image /= np.float32(span)

    values = patches.values(image)
    noise, levels = noise_level(patches, values), values.mean(axis=0)
    usable = np.flatnonzero(levels > 0)
    flat = usable[flattest(values.var(axis=0)[usable])]
    positions, brain = (
        np.array(np.unravel_index(p, image.shape)) for p in (patches.places[flat], places)
    )
    field = fit_field(levels[flat], positions, noise / len(values) ** 0.5, brain, rng)
    gains = field.on_grid(image.shape)
    image /= gains
    # Grey and white matter fill most of a brain, so the quartiles fall one in each.
    lower, upper = np.quantile(levels / gains.ravel()[patches.places], (0.25, 0.75))
    del gains
    if noise > NEGLIGIBLE_NOISE * (upper - lower) > 0:
        image = diffuse(image, measured, region, noise, float(upper - lower))
    image *= np.float32(span)
    image += np.float32(origin)
    _fill_zeros(image, measured, region)
    return Channel(
        field, origin, noise * span, float(np.clip(sample, low, high).std(dtype=float)) or span
    ), image


def _fill_zeros(image: Floats, measured: Bools, region: Region) -> None:
    """Give a zero in the mask its neighbours' mean, unless it lies in a whole area of zeros."""
    holes = np.flatnonzero(region.inside & ~measured)
    jumps = np.array(region.strides)[np.array(region.steps) > 0]
    neighbours = holes + np.concatenate([jumps, -jumps])[:, None]
    known = measured.ravel()[neighbours]
    count = known.sum(axis=0)
    lone = 2 * count > region.inside.ravel()[neighbours].sum(axis=0)
    total = (image.ravel()[neighbours] * known).sum(axis=0)
    image.ravel()[holes] = np.where(lone, total / np.maximum(count, 1), 0)
