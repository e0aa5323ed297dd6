"""Total accumulated overlap (TAO) of label maps and fuzzy maps, over labels and image pairs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Array, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.image.voxels import label_counts

# A label's weight is its volume to this power.
WEIGHT_POWERS = {"volume": 0, "equal": -1, "inverse-volume": -2}
# Labels stored under a scan's intensity scaling come back this far from whole, at worst.
LABEL_ROUNDING = 0.1
# So stored, a mask still has two values; a probability map has a continuum.
_ROUNDED_MASK_VALUES = 2


@dataclass(frozen=True)
class Overlap:
    """One label in one pair of images, in voxels: Σ min(A, B) and Σ max(A, B)."""

    intersection: float
    union: float


def as_membership(image: Array) -> Array:
    """An image as integer labels (x, y, z), or as fuzzy maps (x, y, z, labels) within 0 to 1.

    A 3-D fuzzy map is label 1; frame k of a 4-D one is label k. NaN is background.
    """
    if image.dtype.kind in "iub" and image.ndim == 3:
        if image.min() < 0:
            raise AnamodeError(f"it holds {image.min()}, and labels can't be negative.")
        return image
    image = np.where(np.isnan(image), 0, image)
    low, high = float(image.min()), float(image.max())
    fractions = low >= -LABEL_ROUNDING and high <= 1 + LABEL_ROUNDING
    if image.ndim == 3 and low >= -LABEL_ROUNDING and high < 2**31:
        whole = np.rint(image)
        error = np.abs(image - whole).max()
        if error == 0 or (
            error <= LABEL_ROUNDING
            and (not fractions or (high > 0.5 and len(np.unique(image)) <= _ROUNDED_MASK_VALUES))
        ):
            return whole.astype(np.min_scalar_type(round(high)))
    if not fractions:
        raise AnamodeError(
            f"its values, from {low:g} to {high:g}, are neither whole labels in one volume nor "
            "fractions from 0 to 1."
        )
    return np.clip(image, 0, 1).astype(np.float32).reshape(*image.shape[:3], -1)


def label_overlaps(first: Array, second: Array) -> dict[int, Overlap]:
    """The overlap of each label that is in either of two results of `as_membership`."""
    if first.ndim == second.ndim == 3:
        return _crisp_overlaps(first, second)
    frames = {image.shape[3] for image in (first, second) if image.ndim == 4}
    count = max(frames)
    highest = max((int(image.max()) for image in (first, second) if image.ndim == 3), default=0)
    if len(frames) > 1 or highest > count:
        raise AnamodeError(
            f"one has fractions for {min(frames)} label(s), the other has {max(count, highest)} "
            "labels. Give one fuzzy map for each label, as frames of a 4-D image or as pairs."
        )
    overlaps = {}
    for label in range(1, count + 1):
        a, b = (m[..., label - 1] if m.ndim == 4 else m == label for m in (first, second))
        union = float(np.maximum(a, b).sum(dtype=float))
        if union > 0:
            overlaps[label] = Overlap(float(np.minimum(a, b).sum(dtype=float)), union)
    return overlaps


def _crisp_overlaps(first: Ints, second: Ints) -> dict[int, Overlap]:
    first, second = first.ravel("F"), second.ravel("F")
    differ = first != second
    # Most voxels agree, so the images are counted once, and then only where they differ.
    in_first, first_only, second_only = map(label_counts, (first, first[differ], second[differ]))
    return {
        label: Overlap(
            in_first.get(label, 0) - first_only.get(label, 0),
            in_first.get(label, 0) + second_only.get(label, 0),
        )
        for label in sorted({*in_first, *second_only} - {0})
    }


def total_overlap(
    pairs: Iterable[Mapping[int, Overlap]],
    labels: Sequence[int] | None = None,
    weights: str = "volume",
    form: str = "dice",
) -> float:
    """T = Σ α min(A, B) / Σ α max(A, B) over pairs and labels, or its Dice form 2T / (1 + T).

    α is 1, 1/volume or 1/volume², a label's volume being the mean over its pair. The result
    is NaN if none of `labels` is in any image.
    """
    chosen: Floats = np.array(
        [
            (overlap.intersection, overlap.union)
            for pair in pairs
            for label, overlap in pair.items()
            if labels is None or label in labels
        ],
        dtype=float,
    )
    if not len(chosen):
        return float("nan")
    intersection, union = chosen.mean(axis=1) ** WEIGHT_POWERS[weights] @ chosen
    tanimoto = float(intersection / union)
    return {"tanimoto": tanimoto, "dice": 2 * tanimoto / (1 + tanimoto)}[form]


def tao(first: Array, second: Array) -> float:
    """The paper's TAO of two label maps or fuzzy maps on one grid."""
    if first.shape[:3] != second.shape[:3]:
        raise AnamodeError(f"The images' shapes differ: {first.shape} and {second.shape}.")
    return total_overlap([label_overlaps(as_membership(first), as_membership(second))])
