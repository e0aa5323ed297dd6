"""The one pipeline behind the three spectral commands."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.errors import AnamodeError, about
from anamode.core.image.grids import channel_on_grid, mask_on_grid
from anamode.core.image.masks import as_mask
from anamode.core.image.region import Region
from anamode.core.image.volume import Volume
from anamode.core.io.volumes import ImageLike, as_volume
from anamode.core.resources import require_memory
from anamode.core.tissue.foreground import find_brain
from anamode.core.tissue.gaps import fill_gaps, find_gaps
from anamode.core.tissue.mixture.anatomy import may_be_brain
from anamode.core.tissue.mixture.model import TissueModel
from anamode.core.tissue.mixture.tissues import NAMES, find_tissues
from anamode.core.tissue.restoration import Restoration, restore
from anamode.core.tissue.settings import Settings
from anamode.core.tissue.spectral import cluster_intensities
from anamode.core.tissue.spectral.cells import class_means
from anamode.core.tissue.tissue_map import TissueMap

# Measured peak bytes for each voxel of the mask's bounding box, in each channel.
BYTES_A_VOXEL = 16
# Distinct values are first counted among about this many voxels, which nearly always suffices.
GLANCE = 4096
# After restoration, the spectral step runs on at most this many voxels.
GRAPH_VOXELS = 30_000
# A class that merges two tissues holds over this share of the brain, and this of each.
MERGED_SHARE, MERGED_PART = 0.5, 0.35


def classify_tissue(
    images: ImageLike | Array | Sequence[ImageLike | Array],
    mask: ImageLike | Array | None = None,
    voxel_size: Sequence[float] | Floats | None = None,
    settings: Settings = Settings(),  # noqa: B008  (frozen)
    keep_features: bool = False,
) -> TissueMap:
    """Classify the voxels of one image, or of several registered ones.

    Args:
        images: Paths, volumes, nibabel images or (x, y, z) arrays. Further ones are resampled onto
            the first. Voxels that are not finite in the first stay unlabelled.
        mask: The voxels to classify, by `as_mask`; by default the first image's foreground.
        voxel_size: In mm, for arrays; 1 by default.
        settings: The method and its options.
        keep_features: Keep each voxel's own features from stochastic sampling, not only those
            pooled by intensity.
    """
    if mask is not None and not isinstance(mask, np.ndarray):
        mask = as_volume(mask, "mask")
    volumes, inside = _on_one_grid(images, mask, voxel_size)
    names = ", ".join(volume.name for volume in volumes if volume.name)
    names += f" with mask {mask.name}" if isinstance(mask, Volume) else ""
    with about(names) if names else nullcontext():
        return _classify(volumes, inside, settings, keep_features)


def _on_one_grid(
    images: ImageLike | Array | Sequence[ImageLike | Array],
    mask: Volume | Array | None,
    voxel_size: Sequence[float] | Floats | None,
) -> tuple[list[Volume], Array | None]:
    """The channels and the mask on the first's grid. An array is taken to lie on it already."""
    given = list(images) if isinstance(images, list | tuple) else [images]
    if not given:
        raise AnamodeError("`images` is empty.")
    if isinstance(given[0], np.ndarray):
        size = np.asarray((1, 1, 1) if voxel_size is None else voxel_size, float)
        if size.shape != (3,) or not (np.isfinite(size) & (size > 0)).all():
            raise AnamodeError(f"`voxel_size` must be three positive lengths, not {voxel_size}.")
        if not all(isinstance(other, np.ndarray | None) for other in (*given, mask)):
            raise AnamodeError("the first image is an array, with no place for others to go by.")
        first = Volume(given[0], np.diag([*size, 1]))
    elif voxel_size is None:
        first = as_volume(given[0], "images")
    else:
        raise AnamodeError("`voxel_size` is for arrays; an image has its own.")
    shapes = {a.shape for a in (first.data, mask, *given) if isinstance(a, np.ndarray)}
    if len(shapes) > 1 or first.data.ndim != 3:
        raise AnamodeError(f"the images and the mask must share one 3-D shape; found {shapes}.")

    if isinstance(mask, np.ndarray):
        mask = as_mask(mask)
    elif mask is not None:
        mask = mask_on_grid(mask, first)
    volumes = [first]
    for other in given[1:]:
        if isinstance(other, np.ndarray):
            volumes.append(Volume(other, first.affine))
        else:
            volume = as_volume(other, "images")
            data = channel_on_grid(volume, first, np.abs(first.data) > 0 if mask is None else mask)
            volumes.append(Volume(data, first.affine, volume.name))
    return volumes, mask


def _classify(
    volumes: list[Volume], mask: Bools | None, settings: Settings, keep_features: bool
) -> TissueMap:
    images, voxel_size = [volume.data for volume in volumes], volumes[0].voxel_size
    region = Region.around(_finite_mask(images, mask, voxel_size), voxel_size)
    require_memory(BYTES_A_VOXEL * region.inside.size * len(images), "The classification")
    gaps = find_gaps(images, region)
    levels = _check_contrast(images, region, settings.classes)

    # An image of as many values as classes is a label map, and has nothing to restore.
    plain = settings.plain or levels == settings.classes
    restored = None if plain else restore(images, region)
    if restored is None:
        intensities = fill_gaps(np.array([region.gather(image) for image in images]), gaps)
        clustering = cluster_intensities(intensities, replace(settings, plain=True), keep_features)
        cells, classes = clustering.cells, clustering.classes()
        centres = class_means(cells.values, cells.counts, clustering.cell_classes)
        few = slice(None, None, 1 + len(classes) // GRAPH_VOXELS)
        model = TissueModel.of_classes(intensities[:, few], classes[few], centres)
        result = TissueMap(
            images=volumes,
            region=region,
            voxel_classes=classes,
            mixing=partial(model.fractions, intensities, classes),
            intensities=centres,
            clustering=clustering,
        )
        if settings.plain and settings.classes == len(NAMES):
            _refuse_merged_tissues(result)
        return result

    result = _classify_restored(volumes, restored, region, gaps, settings)
    if not result.voxel_counts.all():
        raise AnamodeError(
            f"the classification failed: only {np.count_nonzero(result.voxel_counts)} of the "
            f"{settings.classes} classes have any voxels. Ask for fewer classes."
        )
    return result


def _classify_restored(
    images: Sequence[Volume],
    restored: Restoration,
    region: Region,
    gaps: list[Ints],
    settings: Settings,
) -> TissueMap:
    samples = restored.samples
    few = samples.every(1 + len(samples.roughness) // GRAPH_VOXELS)
    clustering = cluster_intensities(few.intensities, settings)
    centres = class_means(clustering.cells.values, clustering.cells.counts, clustering.cell_classes)
    names = NAMES if settings.models_tissues and may_be_brain(few, clustering.classes()) else ()
    if names:
        model = find_tissues(samples, centres)
    else:
        model = TissueModel.of_classes(few.intensities, clustering.classes(), centres)
    intensities = fill_gaps(restored.intensities, gaps)
    classes = model.labels(intensities)
    return TissueMap(
        images=images,
        region=region,
        voxel_classes=classes,
        mixing=partial(model.fractions, intensities, classes),
        intensities=model.centres,
        names=names,
        channels=restored.channels,
        clustering=replace(clustering, voxels=intensities),
    )


def _refuse_merged_tissues(plain: TissueMap) -> None:
    """Refuse three classes of which one holds much of both grey and white matter.

    That takes a class of over half the brain, so the tissue model is consulted only then.
    """
    largest = int(plain.voxel_counts.argmax())
    share = plain.voxel_counts[largest] / plain.voxel_counts.sum()
    if share < MERGED_SHARE:
        return
    try:
        restored = restore([image.data for image in plain.images], plain.region)
        if restored is None:
            return
        tissues = _classify_restored(plain.images, restored, plain.region, [], Settings())
    except AnamodeError:
        return  # it is no brain that the model knows, and the classes may well be right
    held = np.bincount(tissues.voxel_classes[plain.voxel_classes == largest], minlength=len(NAMES))
    if tissues.names and (held > MERGED_PART * tissues.voxel_counts)[1:].all():
        raise AnamodeError(
            f"the classification failed: one class holds {share:.0%} of the voxels, and with them "
            "much of both grey and white matter. The tissue model tells them apart: leave out "
            "--plain."
        )


def _finite_mask(
    images: Sequence[Array], mask: Array | None, voxel_size: Sequence[float] | Floats
) -> Bools:
    inside = find_brain(images[0], voxel_size) if mask is None else mask
    chosen = np.count_nonzero(inside)
    if images[0].dtype.kind == "f":
        inside = inside & np.isfinite(images[0])
    if not inside.any():
        cause = f"all {chosen:,} in it are NaN" if chosen else f"0 of {inside.size:,} are in it"
        raise AnamodeError(f"the mask is empty, so there are no voxels to classify: {cause}.")
    return inside


def _check_contrast(images: Sequence[Array], region: Region, classes: int) -> int:
    """Refuse images with too few different values; return their number, or a lower bound."""
    voxels = np.count_nonzero(region.inside)
    for step in (max(1, round((voxels / GLANCE) ** (1 / 3))), 1):
        values = np.array([np.nan_to_num(region.gather(image, step)) for image in images])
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
