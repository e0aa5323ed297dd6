"""Work on a volume a slab at a time, which keeps it in the cache and lets threads share it."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.resources import blocks, thread_map

_SLAB_VOXELS = 1 << 17


def slabs(shape: tuple[int, ...], multiple: int = 1) -> list[slice]:
    """Runs along the first axis, each a whole `multiple` of planes."""
    return blocks(shape[0], multiple * max(_SLAB_VOXELS // (multiple * shape[1] * shape[2]), 1))


def inside(mask: Bools, values_of: Callable[[slice], Array]) -> Array:
    """(n,): the mask's voxels of a volume that is made a slab at a time, in order."""
    return np.concatenate([values_of(slab)[mask[slab]] for slab in slabs(mask.shape)])


def blurred(volume: Floats, deviations: Floats, mode: Literal["reflect", "wrap"]) -> Floats:
    """SciPy's Gaussian filter of (3,) `deviations` in voxels, in place.

    It is applied as a matrix along each axis, which for a wide kernel is three times as quick.
    """
    from scipy.ndimage import gaussian_filter

    def blur(view: Floats, matrix: Floats, slab: slice) -> None:
        view[slab] = matrix @ view[slab]

    for view, deviation in zip((volume.swapaxes(0, 1), volume, volume.mT), deviations, strict=True):
        identity = np.eye(view.shape[1], dtype=volume.dtype)
        matrix = gaussian_filter(identity, (deviation, 0), mode=mode)
        thread_map(partial(blur, view, matrix), slabs(view.shape))
    return volume
