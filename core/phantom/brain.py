"""Simulated T1 and T2 scans of a brain whose tissue fractions are known."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.errors import AnamodeError
from anamode.core.phantom.brain_conditions import Conditions

# CSF, grey and white matter as shares of the brightest, typical of spoiled gradient-echo T1 and
# fast spin-echo T2 scans.
CONTRASTS = {"t1": (0.30, 0.72, 1.0), "t2": (1.0, 0.42, 0.29)}
BRIGHTEST = 1000.0
STORED_STEPS = 256
FWHM_PER_DEVIATION = 2.3548
# The field is a sum of this many plane waves, whose wavelengths are in lengths of the brain.
FIELD_WAVES = 8
FIELD_WAVELENGTHS = (1.5, 4.0)
# Deep grey gives way to cortex between these shares of the brain's radius.
DEEP_GREY_RADII = (0.35, 0.5)
# Tissue texture is correlated over this many mm.
TEXTURE_SMOOTHING = 6.0
# A tight mask bridges sulci up to about twice this many mm wide.
SULCUS_BRIDGING = 1.5


@dataclass(frozen=True)
class BrainPhantom:
    """Scans and their truth, all (x, y, z) and 0 outside the mask.

    Attributes:
        scans: int16 images, by contrast.
        fields: The float32 bias field of each, with mean 1 over the mask.
        labels: uint8; 1 CSF, 2 grey matter, 3 white matter.
        fractions: (3, x, y, z) float32 shares of the three, which sum to 1 in the mask.
        affine: (4, 4) voxel indices to mm.
    """

    scans: dict[str, NDArray[np.int16]]
    fields: dict[str, Floats]
    labels: NDArray[np.uint8]
    fractions: Floats
    affine: Floats

    def images(self) -> dict[str, Array]:
        """Every image, by name. Fractions and fields are rounded so that they compress well."""
        truths = {f"truth_pve_{number}": share for number, share in enumerate(self.fractions)}
        truths |= {f"{name}_bias": field for name, field in self.fields.items()}
        rounded = {
            name: np.rint(image * STORED_STEPS) / STORED_STEPS for name, image in truths.items()
        }
        mask = (self.labels > 0).astype(np.uint8)
        return {**self.scans, "mask": mask, "truth": self.labels, **rounded}


def as_fractions(amounts: Array) -> Floats:
    """(3, x, y, z) tissue shares from amounts in any unit: shares, percent, sub-voxel counts."""
    fractions = np.nan_to_num(amounts.astype(np.float32, order="C"), copy=False)
    total = fractions.sum(axis=0)
    if len(fractions) != 3 or fractions.min() < 0 or not total.any():
        raise AnamodeError(
            f"Found {len(fractions)} tissue map(s) with values from {fractions.min():g} to "
            f"{fractions.max():g}. Expected three (CSF, grey, white), not negative and not empty."
        )
    fractions /= np.median(total[total > total.max() / 2])
    return fractions


def scan_brain(
    fractions: Floats, affine: Floats, conditions: Conditions, rng: np.random.Generator
) -> BrainPhantom:
    """Scan (3, x, y, z) shares of CSF, grey and white matter on the grid that `affine` gives."""
    if conditions.slice_thickness is not None:
        fractions, affine = _thicken(fractions, affine, conditions.slice_thickness)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    total = fractions.sum(axis=0)
    head = total >= 0.5
    if not head.any():
        raise AnamodeError("No voxel is at least half tissue, so there is no brain to scan.")
    fractions = fractions / np.maximum(total, 1e-6)
    fractions[0, total <= 0] = 1
    # Ties are common in counted sub-voxels; a tiny jitter shares them out evenly.
    jitter = rng.random(fractions.shape, np.float32) * 1e-4
    labels = ((fractions + jitter).argmax(axis=0) + 1).astype(np.uint8) * head
    if conditions.csf is not None:
        labels = _trace_tightly(labels, _radius(head), spacing, conditions.csf / 100)
    mask = labels > 0

    grey, white = (
        share * (1 + conditions.texture / 100 * _texture(mask, spacing, rng))
        if conditions.texture
        else share
        for share in fractions[1:]
    )
    if conditions.deep_grey:
        inner, outer = DEEP_GREY_RADII
        whiteness = conditions.deep_grey * np.clip((outer - _radius(head)) / (outer - inner), 0, 1)
        grey, white = grey * (1 - whiteness), white + grey * whiteness
    tissues = (fractions[0], grey, white)
    cut = _cut_voxels(mask, conditions.zeros / 100, rng)
    scans, fields = {}, {}
    for name, contrast in CONTRASTS.items():
        field = _field(mask, spacing, conditions.field / 100, rng)
        signal = field * sum(level * share for level, share in zip(contrast, tissues, strict=True))
        scans[name] = _acquire(signal, mask, spacing, conditions, rng) * (mask & ~cut)
        fields[name] = field * mask
    return BrainPhantom(scans, fields, labels, fractions * mask, affine)


def _thicken(fractions: Floats, affine: Floats, thickness: float) -> tuple[Floats, Floats]:
    """Average along the third axis into slices of this thickness in mm."""
    spacing = float(np.linalg.norm(affine[:3, 2]))
    ratio, slices = thickness / spacing, fractions.shape[3]
    if not 1 - 1e-3 <= ratio <= slices:
        raise AnamodeError(
            f"Slices of {thickness:g} mm cannot be made from {slices} slices of {spacing:g} mm."
        )
    edges = np.arange(int(slices / ratio) + 1) * ratio
    overlap = np.diff(np.clip(edges - np.arange(slices)[:, None], 0, 1), axis=1) / ratio
    stretch = np.diag([1, 1, ratio, 1.0])
    stretch[2, 3] = (ratio - 1) / 2
    return fractions @ overlap.astype(np.float32), affine @ stretch


def _axes(volume: Array) -> tuple[Array, ...]:
    return np.ix_(*map(np.arange, volume.shape))


def _radius(head: Bools) -> Floats:
    """Distance from the brain's centre, about 1 at its surface."""
    squares = np.zeros(head.shape, np.float32)
    for axis, inside in zip(_axes(head), np.nonzero(head), strict=True):
        # A solid ellipsoid's radius is sqrt(5) standard deviations.
        squares += (axis - inside.mean()) ** 2 / max(5 * inside.var(), 1)
    return np.sqrt(squares)


def _trace_tightly(
    labels: NDArray[np.uint8], radius: Floats, spacing: Floats, share: float
) -> NDArray[np.uint8]:
    """Labels that keep only the widest central CSF, and count narrow sulci as grey."""
    fluid = labels == 1
    tissue_near, fluid_near = (
        ndimage.gaussian_filter(part.astype(np.float32), SULCUS_BRIDGING / spacing)
        for part in (labels > 1, fluid)
    )
    traced = np.where(fluid, 2 * (tissue_near > 0.5), labels).astype(np.uint8)
    order = np.argsort((radius - fluid_near / 3)[fluid], kind="stable")
    kept = np.flatnonzero(fluid)[order[: round(share * np.count_nonzero(traced))]]
    traced.flat[kept] = 1
    return traced


def _smooth_noise(shape: tuple[int, ...], deviation: Floats, rng: np.random.Generator) -> Floats:
    """Noise of unit variance, correlated by a Gaussian of (3,) `deviation` voxels."""
    noise = rng.standard_normal(shape, np.float32)
    if deviation.any():
        noise = ndimage.gaussian_filter(noise, deviation.tolist(), mode="wrap")
        noise /= noise.std()
    return noise


def _texture(mask: Bools, spacing: Floats, rng: np.random.Generator) -> Floats:
    return _smooth_noise(mask.shape, TEXTURE_SMOOTHING / spacing, rng)


def _field(mask: Bools, spacing: Floats, span: float, rng: np.random.Generator) -> Floats:
    """A smooth random field whose range over the mask is `span`, and whose mean there is 1."""
    length = max(
        np.ptp(inside) * s + s for inside, s in zip(np.nonzero(mask), spacing, strict=True)
    )
    axes = [a * s for a, s in zip(_axes(mask), spacing, strict=True)]
    field = np.zeros(mask.shape, np.float32)
    for _ in range(FIELD_WAVES):
        direction = rng.standard_normal(3)
        wavelength = length * rng.uniform(*FIELD_WAVELENGTHS)
        wave = 2 * np.pi / wavelength * direction / np.linalg.norm(direction)
        x, y, z = ((k * axis).astype(np.float32) for k, axis in zip(wave, axes, strict=True))
        field += np.cos(x + y + rng.uniform(0, 2 * np.pi) + z)
    inside = field[mask]
    scaled: Floats = 1 + span * (field - inside.mean()) / max(np.ptp(inside), np.float32(1e-6))
    return scaled


def _cut_voxels(mask: Bools, share: float, rng: np.random.Generator) -> Bools:
    """Voxels to set to zero: half along the mask's edge, half anywhere in it."""
    cut = np.zeros(mask.shape, bool)
    if share:
        count = round(share * np.count_nonzero(mask) / 2)
        for region in (mask & ~ndimage.binary_erosion(mask), mask):
            places = np.flatnonzero(region)
            cut.flat[rng.choice(places, min(count, len(places)), replace=False)] = True
    return cut


def _acquire(
    signal: Floats, mask: Bools, spacing: Floats, conditions: Conditions, rng: np.random.Generator
) -> NDArray[np.int16]:
    """The magnitude image: blurred, with noise in both quadratures, and stored as integers."""
    blur = conditions.blur / FWHM_PER_DEVIATION / spacing
    real, imaginary = (
        conditions.noise / 100 * _smooth_noise(signal.shape, blur, rng) for _ in range(2)
    )
    real += ndimage.gaussian_filter(signal, blur.tolist()) if conditions.blur else signal
    magnitude = np.sqrt(real * real + imaginary * imaginary)
    scale = BRIGHTEST if conditions.levels is None else conditions.levels / magnitude[mask].max()
    stored: NDArray[np.int16] = np.clip(np.rint(magnitude * scale), 1, 32767).astype(np.int16)
    return stored
