"""Bringing a head's channels to one working grid of about 1 mm."""

from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.errors import AnamodeError
from anamode.core.image import misregistration
from anamode.core.image.channels import rigid_motion
from anamode.core.image.coarsening import Coarsening
from anamode.core.image.grids import resampled
from anamode.core.image.lattice import Lattice, transformed
from anamode.core.image.volume import Volume, same_place
from anamode.core.image.warp import Warp
from anamode.core.tissue.atlas import Atlas, diagnostics
from anamode.core.tissue.atlas.placement import inside_skull, place_atlas

# Voxels are restored where the blurred atlas gives the brain this probability, and the noise and
# the field are measured where it gives this.
NEAR, WITHIN = 0.1, 0.8
# A mask may have this share of its voxels away from the brain.
MOST_ASTRAY = 0.1
REGISTRATION_DISTANCE = 3.5  # mm between samples


@dataclass(frozen=True)
class Head:
    """A scan on the working grid, with the atlas placed on it.

    Attributes:
        volume: The scan.
        warp: A stiff warp onto the atlas.
        near: (z, y, x) the voxels in or near the brain.
        within: (z, y, x) those well within it.
    """

    volume: Volume
    warp: Warp
    near: Bools
    within: Bools

    @classmethod
    def find(cls, scan: Volume, atlas: Atlas) -> "Head":
        volume = _working(scan)
        image, affine = zyx(volume)
        warp = place_atlas(image, affine, atlas)
        diagnostics.check_placement(image, affine, warp, atlas)
        lattice = Lattice.over(warp.box, affine, 4)
        chances = lattice.enlarged(inside_skull(warp, lattice, atlas), warp.box)
        near, within = np.zeros((2, *image.shape), bool)
        near[warp.box], within[warp.box] = chances > NEAR, chances > WITHIN
        return cls(volume, warp, near, within)

    def check_mask(self, mask: Bools) -> None:
        """Refuse a (z, y, x) mask that is not of this brain."""
        if not mask.any():
            raise AnamodeError("the mask is empty, so there are no voxels to label.")
        astray = 1 - np.count_nonzero(mask & self.near) / np.count_nonzero(mask)
        if astray > MOST_ASTRAY:
            raise AnamodeError(
                f"{astray:.0%} of the mask lies outside the brain that was found. Give a mask of "
                "this scan's brain, or none."
            )

    def register(self, other: Volume, atlas: Atlas) -> tuple[Volume, Array]:
        """A further channel with the affine that puts it on this one, and its voxels there."""
        image, affine = zyx(self.volume)
        lattice = Lattice.over(self.warp.box, affine, REGISTRATION_DISTANCE)
        places = np.flatnonzero(inside_skull(self.warp, lattice, atlas) > NEAR)
        points, moving = lattice.points(places), _working(other)
        # The headers usually agree to a few mm. If they don't, the atlas tells where each head is.
        through = np.linalg.solve(place_atlas(*zyx(moving), atlas).matrix, self.warp.matrix)
        starts = [np.eye(4), _nearest_rigid(through, points.mean(axis=1))]
        motion = rigid_motion(points, image[lattice.box].ravel()[places], moving, starts)
        moves = np.linalg.norm(transformed(motion, points) - points, axis=0)
        if moves.max() < self.volume.voxel_size.min() / 2:
            motion = np.eye(4)  # resampling would blur it more than that motion does

        back, grid = np.linalg.inv(motion), (self.volume.affine, self.volume.data.shape)
        moved = replace(moving, affine=back @ moving.affine)
        same = moved.data.shape == grid[1] and same_place(moved.affine, *grid)
        data = moved.data if same else np.nan_to_num(resampled(moved, *grid), copy=False)
        if evidence := misregistration.of_channel(self.volume, self.within.T & (data != 0), moved):
            raise AnamodeError(
                f"it could not be registered to the first image: {evidence}. Check that they are "
                "of one person."
            )
        return replace(other, affine=back @ other.affine), data


def zyx(volume: Volume) -> tuple[Array, Floats]:
    """The voxels in (z, y, x) order, and their affine."""
    return volume.data.T, volume.affine[:, [2, 1, 0, 3]]


def _working(scan: Volume) -> Volume:
    """At about 1 mm, with 0 for what is not finite and for a background that was shifted from 0."""
    volume = Coarsening.of(scan).reduced(scan)
    data = volume.data
    if data.dtype.kind == "f":
        data = np.where(np.isfinite(data), data, 0)
    corners = data[np.ix_(*[[0, -1]] * 3)]
    if corners.flat[0] != 0 and (corners == corners.flat[0]).all():
        data = np.subtract(data, corners.flat[0], dtype=np.float32)
    return replace(volume, data=data)


def _nearest_rigid(matrix: Floats, centre: Floats) -> Floats:
    """The (4, 4) rigid motion that turns as `matrix` does, and agrees with it at `centre`."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    rigid = np.eye(4)
    rigid[:3, :3] = left @ right
    rigid[:3, 3] = matrix[:3, 3] + (matrix[:3, :3] - rigid[:3, :3]) @ centre
    return rigid
