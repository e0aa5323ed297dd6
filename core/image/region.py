"""The voxels to classify, cropped to their bounding box."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.image.voxels import bounding_box

# Neighbours are taken about this many mm away in finer images, where tissue is no more detailed
# and the noise of adjacent voxels is seldom independent.
NEIGHBOUR_DISTANCE = 1.0
# An axis gives no neighbours if the brain spans fewer voxels than this along it, or if its voxels
# are this many times longer than along the finest axis.
SHORTEST_EXTENT = 5
LONGEST_SPACING = 2.6


@dataclass(frozen=True)
class Region:
    """A mask inside its bounding box, widened so that every masked voxel has all its neighbours.

    Axes are reversed to (z, y, x), the order in which image files store their voxels.

    Attributes:
        inside: The mask in the widened box.
        spacing: (3,) voxel size in mm.
        steps: Voxels to a neighbour along each axis; 0 along an axis that gives none.
        box: Where the unwidened box lies in the reversed image.
        shape: The (x, y, z) shape of the whole image.
    """

    inside: Bools
    spacing: Floats
    steps: tuple[int, ...]
    box: tuple[slice, ...]
    shape: tuple[int, ...]

    @classmethod
    def around(cls, mask: Bools, voxel_size: Sequence[float] | Floats) -> "Region":
        """The region of a non-empty (x, y, z) mask."""
        reversed_mask, spacing = mask.T, np.array(voxel_size, float)[::-1]
        box = bounding_box(reversed_mask)
        extent = np.array([side.stop - side.start for side in box])
        usable = extent >= SHORTEST_EXTENT
        usable &= spacing <= LONGEST_SPACING * spacing.min(where=usable, initial=np.inf)
        steps = np.clip(np.rint(NEIGHBOUR_DISTANCE / spacing), 1, np.maximum(extent // 32, 1))
        steps = (steps * usable).astype(int)
        inside = np.zeros(extent + 2 * steps, bool)
        region = cls(inside, spacing, tuple(steps.tolist()), box, mask.shape)
        inside[region.core] = reversed_mask[box]
        return region

    @property
    def strides(self) -> tuple[int, int, int]:
        """Places between adjacent voxels along each axis of the flattened box."""
        _, rows, columns = self.inside.shape
        return rows * columns, columns, 1

    @property
    def jumps(self) -> Ints:
        """Places to a neighbour in the flattened box, along each axis that gives one."""
        jumps: Ints = np.multiply(self.steps, self.strides)[np.array(self.steps) > 0]
        return jumps

    @property
    def distances(self) -> Floats:
        """To a neighbour along each axis that has one, in units of `NEIGHBOUR_DISTANCE`, or 1."""
        steps = np.array(self.steps)
        distances: Floats = np.maximum(self.spacing * steps / NEIGHBOUR_DISTANCE, 1)[steps > 0]
        return distances

    @property
    def core(self) -> tuple[slice, ...]:
        """Where the unwidened box lies in the widened one."""
        return tuple(slice(s, n - s) for s, n in zip(self.steps, self.inside.shape, strict=True))

    def positions(self, places: Ints) -> Ints:
        """(3, n) voxel indices in the box of (n,) places in the flattened box."""
        return np.array(np.unravel_index(places, self.inside.shape))

    def crop(self, image: Array) -> Floats:
        """An (x, y, z) image as float32 in the widened box, 0 outside the mask or if NaN."""
        cropped = np.zeros(self.inside.shape, np.float32)
        np.copyto(cropped[self.core], image.T[self.box], "unsafe", self.inside[self.core])
        cropped[~np.isfinite(cropped)] = 0
        return cropped

    def gather(self, image: Array, step: int = 1) -> Floats:
        """(voxels,) float32 values of an (x, y, z) image in the mask, at every `step`th voxel."""
        few = (slice(None, None, step),) * 3
        inside = self.inside[self.core][few]
        values: Floats = image.T[self.box][few][inside].astype(np.float32, copy=False)
        return values

    def scatter(self, values: Array, background: float = 0) -> Array:
        """The (x, y, z) image of (voxels,) values."""
        image = np.full(self.shape[::-1], background, values.dtype)
        image[self.box][self.inside[self.core]] = values
        return image.T
