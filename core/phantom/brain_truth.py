"""From tissue fractions to the truth that a simulated scan is scored against."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.errors import AnamodeError

# A tight mask bridges sulci up to about twice this many mm wide.
SULCUS_BRIDGING = 1.5


def as_fractions(amounts: Array) -> Floats:
    """(3, x, y, z) tissue shares from amounts in any unit: shares, percent, sub-voxel counts."""
    fractions = amounts.astype(np.float32, order="C")
    if not np.isfinite(fractions).all():
        np.nan_to_num(fractions, copy=False)
    total = fractions.sum(axis=0)
    if len(fractions) != 3 or fractions.min() < 0 or not total.any():
        raise AnamodeError(
            f"Found {len(fractions)} tissue map(s) with values from {fractions.min():g} to "
            f"{fractions.max():g}. Expected three (CSF, grey, white), not negative and not empty."
        )
    fractions /= np.median(total[total > total.max() / 2])
    return fractions


def thicken(fractions: Floats, affine: Floats, thickness: float) -> tuple[Floats, Floats]:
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


def majority(fractions: Floats, head: Bools, rng: np.random.Generator) -> NDArray[np.uint8]:
    """The label of each voxel's main tissue within `head`, given shares that sum to 1."""
    # Ties are common in counted sub-voxels; a tiny jitter shares them out evenly.
    csf, grey, white = (
        share[head] + rng.random(head.shape, np.float32)[head] * 1e-4 for share in fractions
    )
    labels = np.zeros(head.shape, np.uint8)
    labels[head] = np.where(white > np.maximum(csf, grey), np.uint8(3), np.uint8(1) + (grey > csf))
    return labels


def radius_in(head: Bools) -> Floats:
    """Distance from the brain's centre, about 1 at its surface."""
    squares = np.zeros(head.shape, np.float32)
    axes = np.ix_(*map(np.arange, head.shape))
    for axis, within in zip(axes, np.nonzero(head), strict=True):
        # A solid ellipsoid's radius is sqrt(5) standard deviations.
        squares += (axis - within.mean()) ** 2 / max(5 * within.var(), 1)
    return np.sqrt(squares)


def trace_tightly(
    labels: NDArray[np.uint8], radius: Floats, spacing: Floats, share: float
) -> NDArray[np.uint8]:
    """Labels that keep only the widest central CSF, and count narrow sulci as grey."""
    csf = labels == 1
    tissue_near, csf_near = (
        gaussian_filter(part.astype(np.float32), SULCUS_BRIDGING / spacing)
        for part in (labels > 1, csf)
    )
    traced = np.where(csf, 2 * (tissue_near > 0.5), labels).astype(np.uint8)
    order = np.argsort((radius - csf_near / 3)[csf], kind="stable")
    kept = np.flatnonzero(csf)[order[: round(share * np.count_nonzero(traced))]]
    traced.flat[kept] = 1
    return traced
