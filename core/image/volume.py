"""A volume as every format delivers it, and the limits on its size."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anamode.core.arrays import Array, Floats
from anamode.core.errors import AnamodeError
from anamode.core.image.lattice import spacing_of
from anamode.core.resources import require_memory

# A whole head at 0.25 mm is 1024 x 1024 x 1024 voxels; this is twice that.
MAX_VOXELS = 2**31
# Two grids are one if no voxel centre moves by more than this fraction of a voxel.
GRID_TOLERANCE = 0.05


@dataclass(frozen=True)
class Segment:
    """A part of a 3D Slicer segmentation: where its `layer` (x, y, z) has its `value`."""

    number: int
    name: str
    layer: Array
    value: int


@dataclass(frozen=True)
class Volume:
    """`data` (x, y, z), with a last axis if read with frames; `affine` from voxels to RAS mm."""

    data: Array
    affine: Floats
    name: str = ""
    nifti_geometry: dict[str, Any] = field(default_factory=dict)
    segments: tuple[Segment, ...] = ()

    @property
    def voxel_size(self) -> Floats:
        """(3,) in mm."""
        return spacing_of(self.affine)

    @property
    def voxel_volume(self) -> float:
        """In mm³. On a sheared grid, it is less than the product of the voxel's edges."""
        return float(abs(np.linalg.det(self.affine[:3, :3])))


def check_size(shape: tuple[int, ...], bytes_each: int) -> None:
    """Refuse a header's claim, before anything is allocated for it."""
    voxels, claim = math.prod(map(int, shape)), " x ".join(map(str, shape))
    if min(shape, default=0) < 1 or voxels > MAX_VOXELS:
        raise AnamodeError(
            f"its header claims {claim} voxels; the limit is from 1 to {MAX_VOXELS:,} in all."
        )
    require_memory(voxels * bytes_each, f"a volume of {claim} voxels")


def is_valid_affine(affine: Floats) -> bool:
    """Whether it is (4, 4), finite, and gives the voxels a volume."""
    finite = np.shape(affine) == (4, 4) and np.isfinite(affine).all()
    return bool(finite and np.linalg.matrix_rank(np.asarray(affine)[:3, :3]) == 3)


def same_place(first: Floats, second: Floats, shape: tuple[int, ...]) -> bool:
    """Whether two affines put every voxel of a grid in the same place."""
    corners = np.ones((4, 8))
    corners[:3] = np.indices((2, 2, 2)).reshape(3, 8) * (np.array((*shape, 1, 1)[:3]) - 1)[:, None]
    apart = np.linalg.norm((first - second) @ corners, axis=0).max()
    return bool(apart <= GRID_TOLERANCE * spacing_of(first).min())
