"""Simulated T1 and T2 scans of a brain whose tissue fractions are known."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_erosion, gaussian_filter

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.errors import AnamodeError
from anamode.core.image.voxels import bounding_box
from anamode.core.phantom.brain_conditions import Conditions
from anamode.core.phantom.brain_truth import majority, radius_in, thicken, trace_tightly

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
        rounded = {name: _rounded(image) for name, image in truths.items()}
        mask = (self.labels > 0).astype(np.uint8)
        return {**self.scans, "mask": mask, "truth": self.labels, **rounded}


def scan_brain(
    fractions: Floats, affine: Floats, conditions: Conditions, rng: np.random.Generator
) -> BrainPhantom:
    """Scan (3, x, y, z) shares of CSF, grey and white matter on the grid that `affine` gives."""
    if conditions.slice_thickness is not None:
        fractions, affine = thicken(fractions, affine, conditions.slice_thickness)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    total = fractions.sum(axis=0)
    head = total >= 0.5
    if not head.any():
        raise AnamodeError("No voxel is at least half tissue, so there is no brain to scan.")
    fractions = fractions / np.maximum(total, 1e-6)
    fractions[0][total <= 0] = 1
    labels = majority(fractions, head, rng)
    if conditions.csf is not None:
        labels = trace_tightly(labels, radius_in(head), spacing, conditions.csf / 100)
    mask = labels > 0
    # From here on arrays hold only the voxels that matter, and blur carries in those outside.
    seen = np.ones_like(mask) if conditions.blur else mask
    masked = mask[seen]

    csf, grey, white = (share[seen] for share in fractions)
    if conditions.texture:
        for share in (grey, white):
            share *= 1 + conditions.texture / 100 * _noise(seen, TEXTURE_SMOOTHING / spacing, rng)
    if conditions.deep_grey:
        inner, outer = DEEP_GREY_RADII
        depth = np.clip((outer - radius_in(head)[seen]) / (outer - inner), 0, 1)
        whiteness = conditions.deep_grey * depth
        grey, white = grey * (1 - whiteness), white + grey * whiteness
    kept = ~_cut_voxels(mask, conditions.zeros / 100, rng)[mask]
    scans, fields = {}, {}
    for name, levels in CONTRASTS.items():
        field = smooth_field(mask, seen, spacing, conditions.field / 100, rng)
        signal = field * (levels[0] * csf + levels[1] * grey + levels[2] * white)
        scans[name] = _image(acquire(signal, mask, spacing, conditions, rng) * kept, mask)
        fields[name] = _image(field[masked], mask)
    fractions *= mask
    return BrainPhantom(scans, fields, labels, fractions, affine)


def _rounded(image: Floats) -> Floats:
    steps = image * STORED_STEPS
    return np.divide(np.rint(steps, out=steps), STORED_STEPS, out=steps)


def _image(values: Array, mask: Bools) -> Array:
    image = np.zeros(mask.shape, values.dtype)
    image[mask] = values
    return image


def _noise(mask: Bools, deviation: Floats, rng: np.random.Generator) -> Floats:
    """(n,): unit noise in a mask, correlated by a Gaussian of (3,) `deviation` voxels."""
    if not deviation.any():
        return rng.standard_normal(mask.shape, np.float32)[mask]
    noise = gaussian_filter(rng.standard_normal(mask.shape, np.float32), deviation, mode="wrap")
    return np.asarray(noise[mask] / noise.std())


def smooth_field(
    mask: Bools, seen: Bools, spacing: Floats, span: float, rng: np.random.Generator
) -> Floats:
    """(n,): a smooth random field where `seen`, whose range over the mask is `span`, and mean 1."""
    length = (np.array([side.stop - side.start for side in bounding_box(mask)]) * spacing).max()
    x, y, z = (np.arange(count) * step for count, step in zip(mask.shape, spacing, strict=True))
    in_plane, across = [], []
    for _ in range(FIELD_WAVES):
        direction = rng.standard_normal(3)
        wavelength = length * rng.uniform(*FIELD_WAVELENGTHS)
        a, b, c = 2 * np.pi / wavelength * direction / np.linalg.norm(direction)
        phases = a * x[:, None] + b * y + rng.uniform(0, 2 * np.pi)
        # The cosine of a sum, expanded, makes the waves one matrix product.
        in_plane += [np.cos(phases), -np.sin(phases)]
        across += [np.cos(c * z), np.sin(c * z)]
    left, right = np.stack(in_plane, -1, dtype=np.float32), np.array(across, np.float32)
    field = (left @ right)[seen]
    within = field[mask[seen]]
    scaled: Floats = 1 + span * (field - within.mean()) / max(np.ptp(within), np.float32(1e-6))
    return scaled


def _cut_voxels(mask: Bools, share: float, rng: np.random.Generator) -> Bools:
    """Voxels to set to zero: half along the mask's edge, half anywhere in it."""
    cut = np.zeros(mask.shape, bool)
    if share:
        count = round(share * np.count_nonzero(mask) / 2)
        for region in (mask & ~binary_erosion(mask), mask):
            places = np.flatnonzero(region)
            cut.flat[rng.choice(places, min(count, len(places)), replace=False)] = True
    return cut


def acquire(
    signal: Floats, mask: Bools, spacing: Floats, conditions: Conditions, rng: np.random.Generator
) -> NDArray[np.int16]:
    """(n,) magnitudes in the mask: blurred, with noise in both quadratures, and made integers."""
    blur = conditions.blur / FWHM_PER_DEVIATION / spacing
    real, imaginary = (conditions.noise / 100 * _noise(mask, blur, rng) for _ in range(2))
    real += gaussian_filter(signal.reshape(mask.shape), blur)[mask] if blur.any() else signal
    magnitude = np.sqrt(real * real + imaginary * imaginary)
    scale = BRIGHTEST if conditions.levels is None else conditions.levels / magnitude.max()
    stored: NDArray[np.int16] = np.clip(np.rint(magnitude * scale), 1, 32767).astype(np.int16)
    return stored
