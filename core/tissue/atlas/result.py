"""A segmented head, and the images and tables that follow from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.image.grids import resampled
from anamode.core.image.lattice import Lattice, spacing_of, transformed
from anamode.core.image.region import Region
from anamode.core.image.volume import Volume
from anamode.core.image.warp import Warp
from anamode.core.tissue.mixture.tissues import NAMES
from anamode.core.tissue.restoration import Channel

# Under this share in view, a volume is that of a part.
WHOLE = 0.97


@dataclass(frozen=True)
class Quality:
    """Measures by which to find the bad scans of a study. Intensities are the first image's.

    Attributes:
        unexplained_ml: Brain whose intensity the model cannot explain, such as a tumour.
        contrast_to_noise: The gap between cortex and white matter, over the noise.
        grey_to_white: The cortex's intensity over white matter's: under 1 in a T1, over 1 in a T2.
        sharpness: The steepest slopes along the most blurred axis, in grey-to-white gaps a mm.
        field_low: The 1st percentile of the bias field.
        field_high: The 99th percentile of the bias field.
        atlas_information: Nats that a voxel's intensity tells of the atlas's classes in the brain.
        in_view: The share of the brain that the scan covers.
    """

    unexplained_ml: float
    contrast_to_noise: float
    grey_to_white: float
    sharpness: float
    field_low: float
    field_high: float
    atlas_information: float
    in_view: float


@dataclass(frozen=True)
class Segmentation:
    """Tissues and structures on the first image's grid.

    Attributes:
        images: The channels, each with the affine that registers it to the first.
        region: The voxels that were labelled.
        voxel_classes: (voxels,) uint8: 0 CSF, 1 grey matter, 2 white matter.
        fractions: (3, voxels) their partial volumes.
        voxel_structures: (voxels,) the atlas's labels.
        structure_names: Of all the atlas's labels within the skull.
        intensities: (3, channels) of the ventricles, the cortex and the white matter.
        intracranial_ml: The volume within the skull. In a stripped scan, the atlas estimates it.
        channels: The noise and the field of each image.
        gains: Gives the (voxels,) field of the channel with a number.
        quality: How far to trust the result.
        warp: From the first image's mm to the atlas's.
        warp_affine: (4, 4) from the (z, y, x) indices of the warp's box to mm.
        seen: (3, n) evenly spread places of the atlas's brain, in its mm, that the scan shows.
        unseen: (3, n) the others.
        overruled: The refusals that `force` overruled. If there are any, check the result.
    """

    images: Sequence[Volume]
    region: Region
    voxel_classes: Ints
    fractions: Floats
    voxel_structures: Ints
    structure_names: dict[int, str]
    intensities: Floats
    intracranial_ml: float
    channels: tuple[Channel, ...]
    gains: Callable[[int], Floats]
    quality: Quality
    warp: Warp
    warp_affine: Floats
    seen: Floats
    unseen: Floats
    overruled: tuple[str, ...] = ()
    names = NAMES

    def atlas_places(self, distance: float = 2.0) -> Volume:
        """(x, y, z, 3) the atlas's RAS mm, about every `distance` mm over the first image."""
        first = self.images[0]
        ends = np.array([[-0.5] * 3, np.subtract(first.data.shape, 0.5)]).T
        ends = transformed(np.linalg.solve(self.warp_affine, first.affine), ends)
        margins = 2 * distance / spacing_of(self.warp_affine)
        box = map(slice, (ends[:, 0] - margins).astype(int), (ends[:, 1] + margins + 1).astype(int))
        lattice = Lattice.over(list(box), self.warp_affine, distance)
        points = self.warp.points(lattice, np.arange(np.prod(lattice.shape)))
        return Volume(points.reshape(3, *lattice.shape).T, lattice.to_mm[:, [2, 1, 0, 3]])

    @cached_property
    def labels(self) -> Ints:
        """(x, y, z) uint8: 0 outside the brain, 1 CSF, 2 grey matter, 3 white matter."""
        return self.region.scatter(self.voxel_classes + np.uint8(1))

    @cached_property
    def voxel_counts(self) -> Ints:
        """(3,) voxels of each tissue."""
        return np.array([np.count_nonzero(self.voxel_classes == number) for number in range(3)])

    @property
    def structures(self) -> Ints:
        """(x, y, z) int16 structures, by FreeSurfer's numbers."""
        return self.region.scatter(self.voxel_structures)

    def partial_volume(self, number: int) -> Floats:
        """(x, y, z) the share of each voxel that the tissue of this `number`, from 0, fills."""
        return self.region.scatter(self.fractions[number])

    def bias(self, channel: int = 0) -> Floats:
        """(x, y, z) the multiplicative field of one image; 1 outside the brain."""
        return self.region.scatter(self.gains(channel), background=1)

    def corrected(self, channel: int = 0) -> Floats:
        """One image on the first's grid, divided by its field; 0 outside the brain."""
        first, image = self.images[0], self.images[channel]
        data = resampled(image, first.affine, first.data.shape) if channel else first.data
        values = self.channels[channel].corrected(self.region.gather(data), self.gains(channel))
        return self.region.scatter(values)

    def totals(self) -> dict[str, float]:
        """`csf_ml`, `gm_ml`, `wm_ml` and `intracranial_ml`."""
        csf, grey, white = (self.voxel_counts * self.region.spacing.prod() / 1000).tolist()
        return {
            "csf_ml": csf,
            "gm_ml": grey,
            "wm_ml": white,
            "lesion_ml": np.count_nonzero(self.voxel_structures == 77)
            * self.images[0].voxel_volume
            / 1000,
            "intracranial_ml": self.intracranial_ml,
        }

    def volumes(self) -> list[dict[str, float | str | None]]:
        """A row for each tissue, one for the inside of the skull, and one for each structure."""
        ml = float(self.region.spacing.prod()) / 1000
        partial = self.fractions.sum(axis=1, dtype=np.float64) * ml
        counts = np.bincount(self.voxel_structures, minlength=max(self.structure_names) + 1)
        rows: list[tuple[str, str, int | None, float, float | None]] = [
            (name, "tissue", n + 1, self.voxel_counts[n] * ml, partial[n])
            for n, name in enumerate(NAMES)
        ]
        rows.append(("intracranial", "total", None, self.intracranial_ml, None))
        rows += [(s, "structure", n, counts[n] * ml, None) for n, s in self.structure_names.items()]
        columns = ("name", "kind", "label", "volume_ml", "pve_volume_ml")
        return [dict(zip(columns, row, strict=True)) for row in rows]
