"""The brain's mask, tissues and structures, from the warped atlas and the restored voxels."""

import numpy as np

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.image.class_map import OUTLIERS
from anamode.core.image.lattice import blurred, interpolated
from anamode.core.image.voxels import bounding_box
from anamode.core.tissue.atlas import CSF, OUTSIDE, Atlas
from anamode.core.tissue.atlas.intensities import (
    MISFIT_BLUR,
    Intensities,
    local_centres,
    tissue_priors,
)
from anamode.core.tissue.atlas.warping import AtlasFit
from anamode.core.tissue.mixture.posterior import partial_volumes

# The inside of the skull is smooth over this many mm.
SKULL_BLUR = 2.0
# A structure can be found this many mm from where the atlas has it, with this share of its prior.
REACH, STRAY_SHARE = 12.0, 0.02
LAST_RESORT = 1e-6  # decides only where no structure of a voxel's tissue is near


def intracranial(fit: AtlasFit, atlas: Atlas) -> Floats:
    """The probability, on the lattice, of lying within the skull: one piece, with no holes."""
    from scipy import ndimage

    posteriors = fit.priors * (fit.ratios + np.float32(OUTLIERS))
    inside = posteriors[:, atlas.group_tissues != OUTSIDE].sum(axis=1) / (
        posteriors.sum(axis=1) + 1e-9
    )
    chances = blurred(fit.on_lattice(inside), SKULL_BLUR / fit.lattice.spacing)
    pieces, _ = ndimage.label(chances > 0.5)
    largest = np.bincount(pieces.ravel(), minlength=2)[1:].argmax() + 1
    chances[(pieces != largest) & (pieces > 0)] = 0
    spaces, _ = ndimage.label(np.pad(pieces != largest, 1, constant_values=True))
    chances[spaces[1:-1, 1:-1, 1:-1] > 1] = 1
    return chances


def tissue_shares(
    values: Floats,
    mask: Bools,
    box: tuple[slice, ...],
    fit: AtlasFit,
    atlas: Atlas,
    groups: Intensities,
) -> Floats:
    """The (3, n) partial volumes of (channels, n) values in a box's mask."""
    scales = groups.deviations.astype(np.float32)[:, None]
    priors = np.array([fit.lattice.enlarged(p, box)[mask] for p in tissue_priors(fit, atlas)])
    centres = np.empty((3, *values.shape), np.float32)
    centres[0] = groups.pure[0][:, None]
    for tissue, fields in zip(centres[1:], local_centres(fit, atlas, groups), strict=True):
        for channel, field in zip(tissue, fields, strict=True):
            channel[:] = fit.lattice.enlarged(field, box)[mask]
    centres /= scales
    return partial_volumes(values / scales, centres, priors)


def likeliest_structures(fit: AtlasFit, atlas: Atlas, box: tuple[slice, ...]) -> Array:
    """(3, *box) for each tissue, the label of its likeliest structure at each voxel of a box."""
    shape = tuple(side.stop - side.start for side in box)
    labels, best = np.zeros((3, *shape), np.int16), np.zeros((3, *shape), np.float32)
    brain, spacing = atlas.tissues != OUTSIDE, fit.lattice.spacing
    priors = atlas.by_class.at(fit.points).T.copy()
    margins = np.ceil(REACH / spacing).astype(int)
    voxels = [np.arange(side.start, side.stop) for side in box]
    nearest = [np.searchsorted(a[:-1], v) for a, v in zip(fit.lattice.axes, voxels, strict=True)]
    for label in np.unique(atlas.labels[brain]):
        members = atlas.labels[brain] == label
        image = fit.on_lattice(priors[members].sum(axis=0))
        if not (image > 0.01).any():
            continue
        part = tuple(
            slice(max(side.start - margin, 0), side.stop + margin)
            for side, margin in zip(bounding_box(image > 0.01), margins, strict=True)
        )
        scores = image[part] + STRAY_SHARE * blurred(image[part], MISFIT_BLUR / spacing)
        scores += LAST_RESORT * blurred(image[part], REACH / spacing)
        known = [axis[side] for axis, side in zip(fit.lattice.axes, part, strict=True)]
        # Each voxel goes with its next sample, so that a mask can reach beyond the lattice.
        wanted = [
            axis[(side.start <= samples) & (samples < side.stop)]
            for axis, samples, side in zip(voxels, nearest, part, strict=True)
        ]
        if not all(map(len, wanted)):
            continue
        where = (
            atlas.tissues[brain][members][0] - CSF,
            *(slice(a[0] - s.start, a[-1] + 1 - s.start) for a, s in zip(wanted, box, strict=True)),
        )
        scores = interpolated(scores, known, wanted)
        np.copyto(labels[where], label, where=scores > best[where])
        np.maximum(best[where], scores, out=best[where])
    return labels
