"""From a head scan to its tissues and structures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.errors import AnamodeError, about, warn
from anamode.core.image.coarsening import Coarsening
from anamode.core.image.grids import mask_on_grid
from anamode.core.image.lattice import Lattice
from anamode.core.image.region import Region
from anamode.core.image.volume import Volume
from anamode.core.resources import require_memory
from anamode.core.tissue.atlas import LESION, Atlas, diagnostics
from anamode.core.tissue.atlas.fitting import fit_model
from anamode.core.tissue.atlas.labelling import Voxels, intracranial
from anamode.core.tissue.atlas.preparation import Head, unwrapped
from anamode.core.tissue.atlas.result import Quality, Segmentation
from anamode.core.tissue.atlas.structures import likeliest_structures
from anamode.core.tissue.partial_volumes import likeliest
from anamode.core.tissue.restoration import Channel
from anamode.core.tissue.tissue_map import NAMES

# Measured peak bytes: for each voxel of the first image, and for the atlas and the working grid.
BYTES_A_VOXEL, WORKING_BYTES = 24, 5e8


def segment_head(
    scans: Sequence[Volume],
    atlas: Atlas,
    mask: Volume | None = None,
    lesion_mask: Volume | None = None,
    force: bool = False,
) -> Segmentation:
    """Label the first of the `scans`, with the help of the others."""
    scans, doubts = [unwrapped(scan) for scan in scans], list[str]()
    first, name = scans[0], scans[0].name or "the first image"

    def judge(reasons: Iterable[str]) -> None:
        for reason in reasons:
            if not force:
                raise AnamodeError(f"{reason} With `force=True` it is segmented all the same.")
            doubts.append(reason)

    given, excluded = (mask_on_grid(m, first) if m else None for m in (mask, lesion_mask))
    with about(name):
        diagnostics.require_head_size(first)
        require_memory(WORKING_BYTES + BYTES_A_VOXEL * first.data.size, "The segmentation")
        head = Head.find(first, atlas, given, excluded)
        judge(diagnostics.doubts_of_placement(head, atlas))
        image, channel = head.restored(head.volume.data)
        information, decoy = diagnostics.atlas_information(image, head, atlas)
        judge(diagnostics.doubts_of_anatomy(information, decoy))
    registered, images, channels = [first], [image], [channel]
    for other in scans[1:]:
        with about(other.name or "a further image"):
            moved, data, faults = head.register(other, atlas)
            judge(faults)
            image, channel = head.restored(data, further=True)
        registered.append(moved)
        images.append(image)
        channels.append(channel)

    fit, box = fit_model(images, head.blank, head.affine, head.warp, atlas), head.region.box
    skull, lattice = intracranial(fit, atlas), fit.samples.lattice
    found = (lattice.enlarged(skull, box) > 0.5) & np.isfinite(images[0][box])
    inside = found if head.wanted is None else head.wanted[box]
    values = np.array([image[box][inside] for image in images])
    values[0] = np.nan_to_num(values[0])  # a mask may hold CSF that was set to 0
    slope = diagnostics.steepest_slope(images[0][box], found, head.region.spacing)
    del images, image

    voxels = Voxels(fit, box, inside)
    shares, lesions = voxels.shares(values, atlas)
    native = _Native.of(first, box, inside, given, excluded)
    fractions = native.fractions(shares)
    classes = likeliest(fractions)
    everywhere = fit.warp.points(lattice, np.arange(np.prod(lattice.shape)))
    points = np.array(
        [native.sampled(axis, lattice) for axis in everywhere.reshape(3, *lattice.shape)]
    )
    structures = likeliest_structures(atlas, points, classes)
    structures[(native.spread(lesions) > 0.5) & (classes == 2)] = LESION

    view = diagnostics.View.of(fit, head, atlas)
    intensities = np.array([look.centres[atlas.pure_groups] for look in fit.looks]).T
    _, grey, white = intensities[:, 0].tolist()
    gains = partial(native.gains, head.region, tuple(channels))
    low, high = np.quantile(gains(0)[::50], (0.01, 0.99)).tolist()
    sample_ml = abs(float(np.linalg.det(lattice.to_mm))) / 1000
    quality = Quality(
        int(np.count_nonzero(fit.outliers > 0.25)) * sample_ml,
        abs(white - grey) / channels[0].noise,
        grey / (white or np.inf),
        slope / (abs(white - grey) or np.inf),
        low,
        high,
        information,
        view.share,
    )
    for concern in diagnostics.concerns(quality, view, atlas):
        warn(f"{name}: {concern}")
    for doubt in doubts:
        warn(f"check the result for {name}: {doubt}")
    return Segmentation(
        images=registered,
        region=native.region,
        voxel_classes=classes,
        mixing=fractions,
        intensities=intensities,
        names=NAMES,
        channels=tuple(channels),
        gains=gains,
        doubts=tuple(doubts),
        voxel_structures=structures,
        structure_names=atlas.structure_names,
        coverage=view.coverage,
        intracranial_ml=max(
            view.intracranial * sample_ml, len(classes) * first.voxel_volume / 1000
        ),
        quality=quality,
        warp=fit.warp,
        warp_affine=head.affine,
        seen=view.seen,
        unseen=view.unseen,
    )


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
        box: tuple[slice, ...],
        inside: Bools,
        mask: Bools | None,
        excluded: Bools | None,
    ) -> "_Native":
        coarsening = Coarsening.of(scan)
        if mask is None:
            mask, fine = np.zeros(scan.data.shape, bool, "F"), coarsening.fine_box(box)
            mask.T[fine] = coarsening.smooth(inside.astype(np.float32), box, fine) > 0.5
        if excluded is not None:
            mask = mask & ~excluded
        if not mask.any():
            raise AnamodeError("no voxels are left to label.")
        return cls(Region.around(mask, scan.voxel_size), coarsening, box, inside)

    @cached_property
    def _chosen(self) -> Bools:
        return self.region.inside[self.region.core]

    def smooth(self, image: Floats) -> Floats:
        """(voxels,) the values of an image on the working box."""
        return self.coarsening.smooth(image, self.box, self.region.box)[self._chosen]

    def spread(self, values: Floats | Bools) -> Floats:
        """(voxels,) from the values of the working voxels."""
        image = np.zeros(self.inside.shape, np.float32)
        image[self.inside] = values
        return self.smooth(image)

    def sampled(self, image: Floats, lattice: Lattice) -> Floats:
        """(voxels,) the values of an image on a lattice of the working grid."""
        return self.smooth(lattice.enlarged(image, self.box))

    def gains(self, fitted: Region, channels: Sequence[Channel], number: int) -> Floats:
        """(voxels,) the field of one of the `channels`, which were `fitted` on the working grid."""
        return self.smooth(channels[number].field.on_grid(fitted.inside.shape)[fitted.core])

    def fractions(self, shares: Floats) -> Floats:
        fractions = np.array([self.spread(share) for share in shares])
        fractions[0, ~fractions.any(axis=0)] = 1  # a voxel of a mask that is in no block
        fractions /= fractions.sum(axis=0)
        return fractions
