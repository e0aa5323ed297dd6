"""The result of a spectral command or of `segment`, and the images and tables that follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.checks import require_choice
from anamode.core.errors import AnamodeError
from anamode.core.image.grids import resampled
from anamode.core.image.region import Region
from anamode.core.image.volume import Volume, same_place
from anamode.core.tissue.restoration import Channel

if TYPE_CHECKING:
    from nibabel import Nifti1Image
    from pandas import DataFrame

    from anamode.core.tissue.spectral import Clustering

NAMES = ("CSF", "grey matter", "white matter")


@dataclass(frozen=True, kw_only=True)
class TissueMap:
    """Classes on the first image's grid. The images are worked out when they are asked for.

    Attributes:
        images: The channels, each with the affine that registers it to the first.
        region: The voxels that were classified.
        voxel_classes: (voxels,) uint8 classes from 0.
        mixing: (classes, voxels) partial volumes, or a function that gives them.
        intensities: (classes, channels) of the pure classes.
        names: The tissue of each class; empty if they are only numbered by intensity.
        channels: The noise and the field of each image; empty if they were not measured.
        gains: Gives the (voxels,) field of a channel, if that was not fitted on `region`.
        clustering: The spectral step, if there was one.
        doubts: The refusals that `force` overruled. A result with any is one to check.
    """

    images: Sequence[Volume]
    region: Region
    voxel_classes: Ints
    mixing: Floats | Callable[[], Floats]
    intensities: Floats
    names: tuple[str, ...] = ()
    channels: tuple[Channel, ...] = ()
    gains: Callable[[int], Floats] | None = None
    clustering: "Clustering | None" = None
    doubts: tuple[str, ...] = ()

    IMAGES: ClassVar[tuple[str, ...]] = ("labels", "mask")

    @cached_property
    def labels(self) -> Ints:
        """(x, y, z) uint8: 0 outside the mask, then the classes from 1."""
        return self.region.scatter(self.voxel_classes + np.uint8(1))

    @property
    def mask(self) -> Bools:
        """(x, y, z) the labelled voxels."""
        return self.labels > 0

    @property
    def voxel_ml(self) -> float:
        """The volume of one voxel."""
        return self.images[0].voxel_volume / 1000

    @cached_property
    def voxel_counts(self) -> Ints:
        """(classes,) voxels with each label."""
        numbers = range(len(self.intensities))
        return np.array([np.count_nonzero(self.voxel_classes == number) for number in numbers])

    @cached_property
    def fractions(self) -> Floats:
        """(classes, voxels) partial volumes."""
        return self.mixing() if callable(self.mixing) else self.mixing

    def partial_volume(self, number: int) -> Floats:
        """(x, y, z) the share of each voxel that the class of this `number`, from 0, fills."""
        return self.region.scatter(self.fractions[number])

    def bias(self, channel: int = 0) -> Floats:
        """(x, y, z) the multiplicative field of one image; 1 outside the mask."""
        return self.region.scatter(self._gains(channel), background=1)

    def corrected(self, channel: int = 0) -> Floats:
        """An (x, y, z) image divided by its field, and not smoothed; 0 outside the mask."""
        first, image = self.images[0], self.images[channel]
        shape, data = first.data.shape, image.data
        if data.shape != shape or not same_place(first.affine, image.affine, shape):
            data = resampled(image, first.affine, shape)
        values = self.region.gather(data)
        if self.channels:
            values = self.channels[channel].corrected(values, self._gains(channel))
        return self.region.scatter(values)

    def features(self) -> Floats:
        """(voxels, classes) spectral features, in the order of `image[labels > 0]`."""
        if self.clustering is None:
            raise AnamodeError("only `classify_tissue` finds spectral features.")
        rows = self.region.scatter(np.arange(len(self.voxel_classes)))[self.mask]
        ordered: Floats = self.clustering.features()[rows]
        return ordered

    def volumes(self) -> list[dict[str, Any]]:
        """A row for each class: its volume by labels and by fractions, and its intensities."""
        partial = self.fractions.sum(axis=1, dtype=np.float64) * self.voxel_ml
        return [
            {
                "class": number + 1,
                "voxels": int(count),
                "volume_ml": count * self.voxel_ml,
                "pve_volume_ml": partial[number],
                **{f"intensity_{n}": value for n, value in enumerate(self.intensities[number], 1)},
                **({"name": self.names[number]} if self.names else {}),
                **({"check": " ".join(self.doubts)} if self.doubts else {}),
            }
            for number, count in enumerate(self.voxel_counts)
        ]

    def to_frame(self) -> "DataFrame":
        """`volumes` as a data frame."""
        import pandas

        return pandas.DataFrame(self.volumes())

    def image(self, name: str) -> Array:
        """One of `IMAGES`, `pve_0` and so on, or `bias` or `corrected` with a frame a channel."""
        shares = [f"pve_{number}" for number in range(len(self.intensities))]
        require_choice("name", name, [*self.IMAGES, "bias", "corrected", *shares])
        if name in shares:
            return self.partial_volume(shares.index(name))
        if name in self.IMAGES:
            return np.asarray(getattr(self, name))
        frames: list[Array] = [getattr(self, name)(n) for n in range(len(self.images))]
        # Stacked in the order of a file, with the first axis running fastest.
        return frames[0] if len(frames) == 1 else np.stack([frame.T for frame in frames]).T

    def to_nibabel(self, name: str = "labels") -> "Nifti1Image":
        """The `image` of this `name`, with the first image's geometry."""
        from anamode.core.io.volumes import to_nibabel

        image = self.image(name)
        return to_nibabel(image.view(np.uint8) if image.dtype == bool else image, self.images[0])

    def _gains(self, channel: int) -> Floats:
        if self.gains is not None:
            return self.gains(channel)
        if not self.channels:
            return np.ones(len(self.voxel_classes), np.float32)
        return self.channels[channel].field.on_grid(self.region.inside.shape)[self.region.inside]
