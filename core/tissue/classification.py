"""The one pipeline behind the three spectral commands."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.image.region import Region
from anamode.core.resources import require_memory, thread_map
from anamode.core.tissue.foreground import find_brain
from anamode.core.tissue.mixture.centres import (
    are_distinct,
    as_three_tissues,
    halves_a_tissue,
    model_of,
)
from anamode.core.tissue.mixture.model import TissueModel
from anamode.core.tissue.restoration import Channel, Restoration, restore
from anamode.core.tissue.settings import MOST_CLASSES, Settings
from anamode.core.tissue.spectral import Clustering, cluster_intensities
from anamode.core.tissue.spectral.cells import class_means, coarsen
from anamode.core.tissue.spectral.kmeans import nearest

# Measured peak bytes for each voxel of the mask's bounding box, in each channel.
BYTES_A_VOXEL = 16
# Distinct values are first counted among about this many voxels, which nearly always suffices.
GLANCE = 4096
# Voxels that were not in the graph take the features of the nearest of this many groups that were.
FEATURE_GROUPS = 512


@dataclass(frozen=True)
class TissueMap:
    """A classification. The images beyond `labels` are worked out when asked for.

    Attributes:
        region: The voxels that were classified.
        intensities: (channels, voxels) what the labels were read from: restored, unless plain.
        voxel_classes: (voxels,) uint8 classes from 0.
        clustering: The spectral step.
        fitted: The tissue model that gave the labels; None if the spectral step did.
        channels: The noise and the field of each image; empty if they were not measured.
    """

    region: Region
    intensities: Floats
    voxel_classes: Ints
    clustering: Clustering
    fitted: TissueModel | None = None
    channels: tuple[Channel, ...] = ()

    @cached_property
    def labels(self) -> Ints:
        """(x, y, z) uint8: 0 outside the mask, then classes by intensity in the first image."""
        return self.region.scatter(self.voxel_classes + np.uint8(1))

    @cached_property
    def model(self) -> TissueModel:
        """The classes' intensities and scatter."""
        if self.fitted is not None:
            return self.fitted
        cells, classes = self.clustering.cells, self.clustering.cell_classes
        few = cells.index[:: max(1, len(cells.index) // (16 * GLANCE))]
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
        """(classes, voxels) partial volumes; `region.scatter` makes an image of a row."""
        require_memory(4 * len(self.voxel_counts) * len(self.voxel_classes), "Partial volumes")
        return self.model.fractions(self.intensities, self.voxel_classes)

    def volumes(self) -> list[dict[str, float]]:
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

    def corrected(self, image: Array, channel: int = 0) -> Floats:
        """An (x, y, z) image divided by its field, and not smoothed; 0 outside the mask."""
        origin = np.float32(self.channels[channel].origin if self.channels else 0)
        values = (self.region.gather(image) - origin) / self._gains(channel)
        return self.region.scatter(values + origin)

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


def classify_tissue(
    images: Sequence[Array],
    mask: Array | None = None,
    voxel_size: Sequence[float] | Floats = (1.0, 1.0, 1.0),
    settings: Settings = Settings(),  # noqa: B008  (frozen)
    keep_features: bool = False,
) -> TissueMap:
    """Classify the voxels of registered (x, y, z) images.

    Args:
        images: One or more channels on one grid. Voxels that are not finite stay unlabelled.
        mask: The voxels to classify; by default the first image's foreground.
        voxel_size: In mm.
        settings: The method and its options.
        keep_features: Keep each voxel's own features from stochastic sampling, not only those
            pooled by intensity.
    """
    if not 2 <= settings.classes <= MOST_CLASSES:
        raise AnamodeError(f"{settings.classes} classes were asked for; give 2 to {MOST_CLASSES}.")
    region = Region.around(_finite_mask(images, mask, voxel_size), voxel_size)
    require_memory(BYTES_A_VOXEL * region.inside.size * len(images), "The classification")
    levels = _check_contrast(images, region, settings.classes)

    # An image of as many values as classes is a label map, and has nothing to restore.
    plain = settings.plain or levels == settings.classes
    restored = None if plain else restore(images, region, np.random.default_rng(settings.seed))
    if restored is None:
        gathered = thread_map(region.gather, images)
        intensities = np.array(gathered) if len(images) > 1 else gathered[0][None]
        del gathered
        clustering = cluster_intensities(intensities, settings, keep_features)
        return TissueMap(region, intensities, clustering.classes(), clustering)

    clustering, model = _find_tissues(restored, settings)
    classes = model.labels(restored.intensities)
    result = TissueMap(region, restored.intensities, classes, clustering, model, restored.channels)
    if not result.voxel_counts.all():
        raise AnamodeError(
            f"the classification failed: only {np.count_nonzero(result.voxel_counts)} of the "
            f"{settings.classes} classes have any voxels. Try fewer --classes."
        )
    return result


def _find_tissues(restored: Restoration, settings: Settings) -> tuple[Clustering, TissueModel]:
    """Cluster the unmixed voxels, among which tissues stand farthest apart."""

    def cluster(intensities: Floats) -> tuple[Clustering, TissueModel]:
        clustering = cluster_intensities(intensities, settings)
        return clustering, model_of(intensities, clustering.classes(), settings.classes)

    samples = restored.samples
    try:
        clustering, model = cluster(samples.pure)
    except AnamodeError:
        # A class may be too thin to have unmixed voxels. Any other cause is raised again.
        clustering, model = cluster(samples.mixed)
    if settings.classes == 2:
        return clustering, model
    if settings.classes == 3:
        model = as_three_tissues(model, restored)
        if not halves_a_tissue(model, restored):
            return clustering, model
    elif are_distinct(model, samples.pure):
        return clustering, model
    # The unmixed voxels hold fewer tissues than there are classes. The spare ones should go to
    # mixtures and thin structures, and not to the noise.
    with suppress(AnamodeError):
        return cluster(samples.mixed)
    return clustering, model


def _finite_mask(
    images: Sequence[Array], mask: Array | None, voxel_size: Sequence[float] | Floats
) -> Bools:
    shapes = {array.shape for array in (*images, *([] if mask is None else [mask]))}
    if len(shapes) != 1 or images[0].ndim != 3:
        raise AnamodeError(f"the images and the mask must share one 3-D shape; found {shapes}.")
    inside = find_brain(images[0], voxel_size) if mask is None else mask > 0
    chosen = np.count_nonzero(inside)
    for image in images:
        if image.dtype.kind == "f":
            inside &= np.isfinite(image)
    if not inside.any():
        cause = f"all {chosen:,} in it are NaN" if chosen else f"0 of {inside.size:,} are in it"
        raise AnamodeError(f"the mask is empty, so there are no voxels to classify: {cause}.")
    return inside


def _check_contrast(images: Sequence[Array], region: Region, classes: int) -> int:
    """Refuse images with too few different values; return their number, or a lower bound."""
    voxels = np.count_nonzero(region.inside)
    for step in (max(1, round((voxels / GLANCE) ** (1 / 3))), 1):
        values = np.array([region.gather(image, step) for image in images])
        levels = [len(np.unique(channel)) for channel in values]
        if min(levels) > classes:
            return min(levels)
    if min(levels) == 1:
        which = levels.index(1)
        name = f"image {which + 1}" if len(images) > 1 else "the image"
        raise AnamodeError(
            f"{name} is constant: all {voxels:,} voxels in the mask are {values[which, 0]:g}."
        )
    distinct = max(levels) if max(levels) > classes else np.unique(values, axis=1).shape[1]
    if distinct < classes:
        raise AnamodeError(
            f"the {voxels:,} voxels in the mask have only {distinct} distinct values, too few for "
            f"{classes} classes."
        )
    return distinct
