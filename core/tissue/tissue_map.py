"""The result of a spectral command, and the images and tables that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anamode.core.arrays import Array, Floats, Ints
from anamode.core.image.region import Region
from anamode.core.resources import require_memory
from anamode.core.tissue.mixture.model import TissueModel
from anamode.core.tissue.restoration import Channel
from anamode.core.tissue.spectral import Clustering
from anamode.core.tissue.spectral.cells import class_means, coarsen
from anamode.core.tissue.spectral.kmeans import nearest

# The classes' scatter is measured on about this many voxels.
SCATTER_VOXELS = 1 << 16
# Voxels that were not in the graph take the features of the nearest of this many groups that were.
FEATURE_GROUPS = 512


@dataclass(frozen=True)
class TissueMap:
    """A classification. The images beyond `labels` are worked out when asked for.

    Attributes:
        images: The (x, y, z) channels, as they were given.
        region: The voxels that were classified.
        intensities: (channels, voxels) what the labels were read from: restored, unless plain.
        voxel_classes: (voxels,) uint8 classes from 0.
        clustering: The spectral step.
        fitted: The tissue model that gave the labels; None if the spectral step did.
        channels: The noise and the field of each image; empty if they were not measured.
        names: The tissue of each class; empty if they are only numbered by intensity.
    """

    images: Sequence[Array]
    region: Region
    intensities: Floats
    voxel_classes: Ints
    clustering: Clustering
    fitted: TissueModel | None = None
    channels: tuple[Channel, ...] = ()
    names: tuple[str, ...] = ()

    @cached_property
    def labels(self) -> Ints:
        """(x, y, z) uint8: 0 outside the mask, then the classes from 1."""
        return self.region.scatter(self.voxel_classes + np.uint8(1))

    @cached_property
    def model(self) -> TissueModel:
        """The classes' intensities and scatter."""
        if self.fitted is not None:
            return self.fitted
        cells, classes = self.clustering.cells, self.clustering.cell_classes
        few = cells.index[:: max(1, len(cells.index) // SCATTER_VOXELS)]
        centres = class_means(cells.values, cells.counts, classes)
        return TissueModel.of_classes(cells.values[:, few], classes[few], centres)

    @property
    def voxel_ml(self) -> float:
        """The volume of one voxel."""
        return float(self.region.spacing.prod()) / 1000

    @cached_property
    def voxel_counts(self) -> Ints:
        """(classes,) voxels with each label."""
        numbers = range(self.clustering.cell_classes.max() + 1)
        return np.array([np.count_nonzero(self.voxel_classes == number) for number in numbers])

    @cached_property
    def fractions(self) -> Floats:
        """(classes, voxels) partial volumes."""
        require_memory(4 * len(self.voxel_counts) * len(self.voxel_classes), "Partial volumes")
        return self.model.fractions(self.intensities, self.voxel_classes)

    def partial_volume(self, number: int) -> Floats:
        """(x, y, z) the share of each voxel that the class of this `number`, from 0, fills."""
        return self.region.scatter(self.fractions[number])

    def volumes(self) -> list[dict[str, float | str]]:
        """A row for each class: its volume by labels and by fractions, and its intensities."""
        partial = self.fractions.sum(axis=1, dtype=np.float64) * self.voxel_ml
        return [
            {
                "class": number + 1,
                "voxels": int(count),
                "volume_ml": count * self.voxel_ml,
                "pve_volume_ml": partial[number],
                **{
                    f"intensity_{n}": value for n, value in enumerate(self.model.centres[number], 1)
                },
                **({"name": self.names[number]} if self.names else {}),
            }
            for number, count in enumerate(self.voxel_counts)
        ]

    def bias(self, channel: int = 0) -> Floats:
        """(x, y, z) the multiplicative field of one image; 1 outside the mask."""
        return self.region.scatter(self._gains(channel), background=1)

    def _gains(self, channel: int) -> Floats:
        """(voxels,) the field in the mask."""
        if not self.channels:
            return np.ones(len(self.voxel_classes), np.float32)
        return self.channels[channel].field.on_grid(self.region.inside.shape)[self.region.inside]

    def corrected(self, channel: int = 0) -> Floats:
        """An (x, y, z) image divided by its field, and not smoothed; 0 outside the mask."""
        values = self.region.gather(self.images[channel])
        if self.channels:
            values = self.channels[channel].corrected(values, self._gains(channel))
        return self.region.scatter(values)

    def features(self) -> Floats:
        """(voxels, classes) spectral features, in the order of `image[labels > 0]`."""
        clustering = self.clustering
        if self.fitted is None:
            features = clustering.features()
        else:
            groups = coarsen(clustering.cells, FEATURE_GROUPS)
            means = class_means(
                clustering.embedding.features.T, clustering.cells.counts, groups.index
            )
            centre, widths = clustering.cells.mean(), clustering.widths
            points, anchors = ((v.T - centre) / widths for v in (self.intensities, groups.values))
            features = means.astype(np.float32)[nearest(points, anchors)]
        rows = self.region.scatter(np.arange(len(features)))[self.labels > 0]
        ordered: Floats = features[rows]
        return ordered
