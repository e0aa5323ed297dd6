"""Working on a fine scan at about 1 mm, and carrying the results back to its own voxels."""

from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.image.lattice import interpolated
from anamode.core.image.volume import Volume

WORKING_SIZE = 0.95  # mm


@dataclass(frozen=True)
class Coarsening:
    """Blocks of (3,) `factors` voxels along x, y and z of a grid of this `shape`."""

    factors: Ints
    shape: tuple[int, ...]

    @classmethod
    def of(cls, volume: Volume) -> "Coarsening":
        factors = np.clip(np.rint(WORKING_SIZE / volume.voxel_size), 1, volume.data.shape)
        return cls(factors.astype(int), volume.data.shape)

    def reduced(self, volume: Volume) -> Volume:
        """The mean of each block; the last few voxels of an axis may fall in none."""
        if self.factors.max() == 1:
            return volume
        data = volume.data.T
        for axis, factor in enumerate(self.factors[::-1].tolist()):
            stop = data.shape[axis] // factor * factor
            parts = [data[(slice(None),) * axis + (slice(n, stop, factor),)] for n in range(factor)]
            data = parts[0].astype(np.float32)
            for part in parts[1:]:
                data += part
        data /= self.factors.prod()
        to_fine = np.diag([*self.factors, 1.0])
        to_fine[:3, 3] = (self.factors - 1) / 2
        return replace(volume, data=data.T, affine=volume.affine @ to_fine)

    def fine_box(self, box: tuple[slice, ...]) -> tuple[slice, ...]:
        """The (z, y, x) voxels of a box of blocks, with any that fall in no block beside it."""
        return tuple(
            slice(side.start * f, count if side.stop == count // f else side.stop * f)
            for side, f, count in zip(
                box, self.factors[::-1].tolist(), self.shape[::-1], strict=True
            )
        )

    def smooth(self, values: Floats, box: tuple[slice, ...], fine: tuple[slice, ...]) -> Floats:
        """Values on a (z, y, x) `box` of blocks, interpolated linearly to the voxels `fine`."""
        if self.factors.max() == 1:
            return values[_within(fine, box)]
        centres = [
            np.arange(side.start, side.stop) * factor + (factor - 1) / 2
            for side, factor in zip(box, self.factors[::-1], strict=True)
        ]
        return interpolated(values, centres, [np.arange(side.start, side.stop) for side in fine])


def _within(inner: tuple[slice, ...], outer: tuple[slice, ...]) -> tuple[slice, ...]:
    return tuple(
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True)
    )
