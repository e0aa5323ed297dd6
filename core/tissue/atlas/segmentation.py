"""From a head scan to its tissues and structures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.errors import AnamodeError, about, warn
from anamode.core.image.coarsening import Coarsening
from anamode.core.image.grids import mask_on_grid
from anamode.core.image.region import Region
from anamode.core.image.volume import Volume
from anamode.core.resources import require_memory
from anamode.core.tissue.atlas import Atlas, diagnostics
from anamode.core.tissue.atlas.intensities import measure_groups
from anamode.core.tissue.atlas.labelling import intracranial, likeliest_structures, tissue_shares
from anamode.core.tissue.atlas.preparation import Head, zyx
from anamode.core.tissue.atlas.result import WHOLE, Quality, Segmentation
from anamode.core.tissue.atlas.warping import warp_atlas
from anamode.core.tissue.gaps import fill_gaps, find_gaps
from anamode.core.tissue.mixture.posterior import likeliest
from anamode.core.tissue.restoration import Channel, restore
from anamode.core.tissue.tissue_map import NAMES

# A further channel may miss this share of the voxels in and near the brain.
MOST_MISSING = 0.35
# Measured peak bytes: for each voxel of the first image, and for the atlas and the working grid.
BYTES_A_VOXEL, WORKING_BYTES = 12, 5e8


def segment_head(
    scans: Sequence[Volume],
    atlas: Atlas,
    mask: Volume | None = None,
    lesion_mask: Volume | None = None,
    force: bool = False,
) -> Segmentation:
    """Label the first of the `scans`, with the help of the others."""
    first, name = scans[0], scans[0].name or "the first image"
    given = None if mask is None else mask_on_grid(mask, first)
    coarsening = Coarsening.of(first)
    with about(name):
        diagnostics.require_head_size(first)
        require_memory(WORKING_BYTES + BYTES_A_VOXEL * first.data.size, "The segmentation")
        head = Head.find(first, atlas)
    image, affine = zyx(head.volume)
    registered, channels = [first], [head.volume.data]
    for other in scans[1:]:
        with about(other.name or "a further image"):
            moved, data = head.register(other, atlas)
        registered.append(moved)
        channels.append(data)

    with about(name):
        wanted, near = None, head.near & (image != 0)
        if given is not None:
            wanted = coarsening.reduced(replace(first, data=given)).data.T > 0
            head.check_mask(wanted)
            near |= wanted
        region = Region.around(near.T, head.volume.voxel_size)
        restored, measured = _restored(channels, region, head.within)
        information = diagnostics.check_anatomy(restored[0], affine, head.warp, atlas)

    box, fit = region.box, warp_atlas(restored, head.near, affine, head.warp, atlas)
    lengths = np.array([scan.voxel_size.max() for scan in (head.volume, *scans[1:])])
    groups = measure_groups(fit, atlas, np.maximum(lengths / lengths[0], 1) ** 0.5)
    skull = intracranial(fit, atlas)
    found = (fit.lattice.enlarged(skull, box) > 0.5) & (restored[0][box] != 0)
    inside = found if wanted is None else wanted[box]
    if lesion_mask is not None:
        hidden = replace(first, data=mask_on_grid(lesion_mask, first))
        inside = inside & (coarsening.reduced(hidden).data.T[box] < 0.5)
    values = np.array([channel[box][inside] for channel in restored])
    slope = diagnostics.steepest_slope(restored[0][box], found, region.spacing)
    del restored, channels

    native = _Native.of(first, coarsening, box, inside, given)
    fractions = native.fractions(tissue_shares(values, inside, box, fit, atlas, groups))
    classes = likeliest(fractions)
    structures = native.labels(likeliest_structures(fit, atlas, box), classes)

    field = measured[0].field.on_grid(region.inside.shape)[region.core][inside]
    low, high = np.quantile(field[::50], (0.01, 0.99)).tolist()
    _, grey, white = groups.pure[:, 0].tolist()
    seen = diagnostics.in_view(head.warp, affine, atlas)
    quality = Quality(
        diagnostics.unexplained_ml(fit, atlas, groups),
        abs(white - grey) / measured[0].noise,
        grey / (white or np.inf),
        slope / (abs(white - grey) or np.inf),
        low,
        high,
        information,
        float(seen.mean()),
    )
    if quality.in_view < WHOLE:
        warn(f"{name} covers {quality.in_view:.0%} of the brain; its volumes are of that part.")
    capacity = max(
        np.count_nonzero(skull > 0.5) * fit.lattice.spacing.prod(),
        len(classes) * first.voxel_size.prod(),
    )
    return Segmentation(
        images=registered,
        region=native.region,
        voxel_classes=classes,
        mixing=fractions,
        intensities=groups.pure,
        names=NAMES,
        channels=measured,
        gains=partial(native.gains, region, measured),
        voxel_structures=structures,
        structure_names=atlas.structure_names,
        coverage=dict.fromkeys(atlas.structure_names, quality.in_view),
        intracranial_ml=float(capacity / 1000),
        quality=quality,
        warp=fit.warp,
        warp_affine=affine,
        seen=atlas.brain[:, seen],
        unseen=atlas.brain[:, ~seen],
    )


def _restored(
    channels: list[Array], region: Region, brain: Bools
) -> tuple[list[Floats], tuple[Channel, ...]]:
    """(z, y, x) images freed of bias and noise in the region, and what was measured of each."""
    gaps = find_gaps(channels, region, MOST_MISSING)
    try:
        restoration = restore(channels, region, brain.T)
    except AnamodeError as error:
        raise diagnostics.not_found("the best fit holds only noise") from error
    if restoration is None:
        raise diagnostics.not_found("too little of the best fit holds any signal")
    images = [region.scatter(values).T for values in fill_gaps(restoration.intensities, gaps)]
    return images, restoration.channels


@dataclass(frozen=True)
class _Native:
    """Carries results from the voxels `inside` a working `box` to a `region` of the scan's own."""

    region: Region
    coarsening: Coarsening
    box: tuple[slice, ...]
    inside: Bools

    @classmethod
    def of(
        cls,
        scan: Volume,
        coarsening: Coarsening,
        box: tuple[slice, ...],
        inside: Bools,
        mask: Bools | None,
    ) -> "_Native":
        if mask is None:
            mask, fine = np.zeros(scan.data.shape, bool, "F"), coarsening.fine_box(box)
            mask.T[fine] = coarsening.smooth(inside.astype(np.float32), box, fine) > 0.5
        return cls(Region.around(mask, scan.voxel_size), coarsening, box, inside)

    @cached_property
    def _chosen(self) -> Bools:
        return self.region.inside[self.region.core]

    def smooth(self, image: Floats) -> Floats:
        return self.coarsening.smooth(image, self.box, self.region.box)[self._chosen]

    def gains(self, fitted: Region, channels: Sequence[Channel], number: int) -> Floats:
        """(voxels,) the field of one of the `channels`, which were `fitted` on the working grid."""
        return self.smooth(channels[number].field.on_grid(fitted.inside.shape)[fitted.core])

    def fractions(self, shares: Floats) -> Floats:
        fractions = np.empty((3, np.count_nonzero(self._chosen)), np.float32)
        for fraction, share in zip(fractions, shares, strict=True):
            image = np.zeros(self.inside.shape, np.float32)
            image[self.inside] = share
            fraction[:] = self.smooth(image)
        fractions[0, ~fractions.any(axis=0)] = 1  # a voxel of a mask that is in no block
        fractions /= fractions.sum(axis=0)
        return fractions

    def labels(self, choices: Array, classes: Ints) -> Ints:
        """Each voxel's label in that of the (3, *box) `choices` which belongs to its class."""
        labels = np.zeros(len(classes), choices.dtype)
        for tissue, image in enumerate(choices):
            nearest = self.coarsening.nearest(image, self.box, self.region.box)[self._chosen]
            np.copyto(labels, nearest, where=classes == tissue)
        return labels
