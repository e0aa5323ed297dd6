"""Choosing labels in a label image, or segments in a 3D Slicer segmentation."""

from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np

from anamode.core.arrays import Array, Bools
from anamode.core.errors import AnamodeError
from anamode.core.image.volume import Volume

Label = int | str  # a number, or a segment's name

# Labels stored under a scan's intensity scaling come back this far from whole, at worst.
LABEL_ROUNDING = 0.1
# Thin layers of tissue give one or two values that lie between their neighbours' nearly everywhere.
MAX_THIN_LAYERS = 2
_NEARLY_EVERYWHERE = 0.7
# Of a label's voxels that touch a higher label, the share that also touch a lower one was over 0.6
# in resampled hippocampi, and under 0.45 in traced labels with this much body.
_FILM_OF_CONTACT, _LEAST_FILM, _LEAST_BODY = 0.55, 0.08, 0.2
_SEARCHED_VOXELS, _TESTED_VOXELS = 1_000_000, 30_000
_LISTED_LABELS = 12


def select_labels(volume: Volume, labels: Label | Iterable[Label] | None = None) -> Bools:
    """(x, y, z): the voxels that have any of `labels`; by default, the only label that there is.

    A map of fractions from 0 to 1 is cut at a half. Other interpolated labels are refused.
    """
    if volume.data.ndim != 3:
        raise AnamodeError(f"its shape is {volume.data.shape}; one 3-D image was expected.")
    data = as_whole(volume.data)
    if not volume.segments:
        check_not_interpolated(data)
    if labels is None:
        labels = _labels_in(volume, data)
        if len(labels) != 1:
            raise AnamodeError(
                f"{_describe(volume, data)}." + " Choose with `label`." * bool(labels)
            )
    inside = np.zeros_like(data, bool)
    for label in as_labels(labels):
        own = segment(volume, label) if volume.segments else data == _number(label)
        if not own.any():
            raise AnamodeError(f"no voxel has label {label}: {_describe(volume, data)}.")
        inside |= own
    return inside


def as_labels(labels: Label | Iterable[Label]) -> list[Label]:
    listed = list(labels) if np.iterable(labels) and not isinstance(labels, str) else [labels]
    if not listed or not all(
        isinstance(n, str) or (isinstance(n, Integral) and n > 0) for n in listed
    ):
        raise AnamodeError(f"labels are whole numbers from 1 or segments' names, not {labels!r}.")
    return [label if isinstance(label, str) else int(label) for label in listed]


def segment(volume: Volume, label: Label) -> Bools:
    """(x, y, z): all of a segment, also where others overlap it. Empty if there is no such one."""
    found = [each for each in volume.segments if label in (each.number, each.name)]
    if len(found) > 1:
        numbers = " and ".join(str(each.number) for each in found)
        raise AnamodeError(f"segments {numbers} are all {label!r}. Choose by number.")
    return found[0].layer == found[0].value if found else np.zeros_like(volume.data, bool)


def check_not_interpolated(data: Array) -> None:
    """Refuse labels that were interpolated and then rounded, going by a sample of their voxels.

    Interpolation puts lower values on the boundary of each label. Those that are no label lie on
    slopes nearly everywhere. The lowest label gains a film over the others, besides its own body.
    """
    rng = np.random.default_rng(0)
    stride = max(round((data.size / _SEARCHED_VOXELS) ** (1 / 3)), 1)
    places = stride * np.argwhere(data[::stride, ::stride, ::stride])
    if not len(places):
        return
    places = places[rng.integers(len(places), size=min(len(places), _TESTED_VOXELS))]
    steps = np.stack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])[:, :, None]
    values = data[tuple(places.T)]
    around = data[tuple(np.moveaxis(np.clip(places + steps, 0, np.array(data.shape) - 1), -1, 0))]
    above, below = around > values, around < values  # (2 sides, 3 axes, n)
    found, which, counts = np.unique(values, return_inverse=True, return_counts=True)

    def share(voxels: Array) -> Array:
        return np.asarray(np.bincount(which, voxels) / counts)

    slopes = (above.any(axis=0) & below.any(axis=0)).sum(axis=0)
    extremes = (above.all(axis=0) | below.all(axis=0)).sum(axis=0)  # as in noise
    between = np.count_nonzero(share(slopes > extremes) > _NEARLY_EVERYWHERE)
    if between > max(MAX_THIN_LAYERS, len(found) / 3):
        raise _interpolated(f"{between} of its values occur only on slopes between others")
    touching, exposed = above.any(axis=(0, 1)), below.any(axis=(0, 1))
    contact, film, body = (
        share(v)[0] for v in (touching, touching & exposed, ~touching & ~exposed)
    )
    if film > max(_FILM_OF_CONTACT * contact, _LEAST_FILM) and body > _LEAST_BODY:
        raise _interpolated(f"label {found[0]:g} coats the higher labels, one voxel deep")


def as_whole(data: Array) -> Array:
    if data.dtype.kind != "f":
        return data
    whole = np.rint(data)
    whole[~np.isfinite(whole)] = 0
    if whole.max() > 1 and (between := np.abs(data - whole) > LABEL_ROUNDING).any():
        raise _interpolated(f"it holds values between labels, such as {data[between][0]:.2f}")
    return whole


def _interpolated(sign: str) -> AnamodeError:
    return AnamodeError(
        f"{sign}, so it is no label image, or one that was interpolated, which moves its "
        "boundaries. Resample labels by nearest neighbour, or one at a time as masks of 0 and 1."
    )


def _number(label: Label) -> int:
    if isinstance(label, str):
        raise AnamodeError(f"only a .seg.nrrd names its labels; give a number for {label!r}.")
    return label


def _labels_in(volume: Volume, data: Array) -> list[int]:
    if volume.segments:
        return [each.number for each in volume.segments]
    flat = data.ravel("K")
    values = np.unique(flat[np.r_[True, flat[1:] != flat[:-1]]])  # the first of each run
    return [int(value) for value in values if value]


def _describe(volume: Volume, data: Array) -> str:
    if volume.segments:
        listed = (f"{each.number} ({each.name or 'unnamed'})" for each in volume.segments)
        return f"its segments are {', '.join(listed)}"
    labels = _labels_in(volume, data)
    return f"its labels are {listing(labels)}" if labels else "it is all background"


def listing(labels: Sequence[Label]) -> str:
    if len(labels) > _LISTED_LABELS:
        return f"{len(labels):,} in all, from {labels[0]} to {labels[-1]}"
    return ", ".join(map(str, labels))
