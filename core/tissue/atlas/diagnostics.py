"""Whether the atlas has found an adult human brain in an MR scan, and what it cannot explain."""

import numpy as np

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.errors import AnamodeError
from anamode.core.image.class_map import OUTLIERS, binned, learnt
from anamode.core.image.lattice import Lattice, blurred, transformed
from anamode.core.image.volume import Volume
from anamode.core.image.warp import Warp
from anamode.core.tissue.atlas import CSF, GREY, OUTSIDE, PURE_GROUPS, SKULL, WHITE, Atlas
from anamode.core.tissue.atlas.intensities import Intensities
from anamode.core.tissue.atlas.warping import AtlasFit

# An adult brain is over this many mm wide and long, and no scan of a head spans this many.
NARROWEST, WIDEST = 100.0, 1000.0
THINNEST, THICKEST_SLICE = 40.0, 8.0
# The inside of an adult's skull is between these shares of the atlas's in each direction.
SIZES = (0.7, 1.2)
LEAST_IN_VIEW = 0.4
# No head lies turned by more degrees than this from where its header says.
LARGEST_TURN = 65
# The scan must say this many nats about which of the brain's groups each voxel is in. Real scans
# of every contrast measured 0.2 or more, and balls and shells of a head's size 0.13 or less.
LEAST_INFORMATION = 0.15
# A group explains intensities within this many deviations of its own. Brain is unexplained where
# the groups that do have under this probability, on average over this many mm.
UNEXPLAINED_DISTANCE, LEAST_EXPLAINED, UNEXPLAINED_BLUR = 3.0, 0.4, 3.0

_OTHERS = "For animals, infants, specimens and other organs, use the spectral commands with a mask."


def require_head_size(volume: Volume) -> None:
    thin, middle, wide = np.sort(volume.voxel_size * volume.data.shape)
    if thin < THINNEST or middle < NARROWEST or wide > WIDEST:
        size = " x ".join(f"{side:.3g}" for side in volume.voxel_size * volume.data.shape)
        raise AnamodeError(
            f"it spans {size} mm, which is not the size of an adult human brain, or of a good part "
            f"of one. Check the voxel size in its header. {_OTHERS}"
        )
    if volume.voxel_size.max() > THICKEST_SLICE:
        raise AnamodeError(
            f"its slices are {volume.voxel_size.max():.3g} mm; the limit is {THICKEST_SLICE:g}."
        )


def in_view(warp: Warp, affine: Floats, atlas: Atlas) -> Bools:
    """Which places of the brain the scan covers. The warp's box holds all that it does."""
    indices = transformed(np.linalg.inv(warp.matrix @ affine), atlas.brain).T + 0.5
    starts, stops = np.array([(side.start, side.stop) for side in warp.box]).T
    seen: Bools = ((indices > starts) & (indices < stops)).all(axis=1)
    return seen


def check_placement(image: Array, affine: Floats, warp: Warp, atlas: Atlas) -> None:
    """Refuse a CT, and a placement that no head has."""
    lattice = Lattice.over(warp.box, affine, 4)
    values = image[lattice.box].ravel()
    priors = atlas.by_group.at(warp.points(lattice, np.arange(len(values))))
    bone = values[priors[:, atlas.group_names.index(SKULL)] > 0.7]
    brain = values[priors[:, atlas.group_tissues > CSF].sum(axis=1) > 0.9]
    if bone.size and brain.size:
        low, middle, high = np.quantile(brain, (0.2, 0.5, 0.8))
        if bone.any() and np.median(bone) - middle > max(2 * (high - low), abs(middle)):
            raise AnamodeError(
                "its skull is far brighter than its brain, as in a CT. `segment` needs an MR scan."
            )
    left, scales, right = np.linalg.svd(warp.matrix[:3, :3])
    sizes, turn = (
        1 / scales,
        np.degrees(np.arccos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1))),
    )
    if not SIZES[0] < sizes.min() <= sizes.max() < SIZES[1]:
        odd = sizes[np.abs(np.log(sizes)).argmax()]
        raise not_found(f"the best fit is {odd:.0%} of the atlas's size in one direction")
    if turn > LARGEST_TURN:
        raise not_found(f"the best fit is turned by {turn:.0f} degrees from what its header says")
    if (seen := in_view(warp, affine, atlas).mean()) < LEAST_IN_VIEW:
        raise not_found(f"only {seen:.0%} of the best fit lies in view")


def check_anatomy(image: Floats, affine: Floats, warp: Warp, atlas: Atlas) -> float:
    """What a restored (z, y, x) image tells of the atlas's brain, in nats; refused if slight.

    It is measured under the stiff warp, which cannot bend to fit just anything, and within the
    brain, since any head-sized object has an outline that fits.
    """
    lattice = Lattice.over(warp.box, affine, 3)
    priors = atlas.by_group.at(warp.points(lattice, np.arange(np.prod(lattice.shape))))
    outer = atlas.group_tissues == OUTSIDE
    solid = (atlas.group_tissues > CSF) | np.equal(atlas.group_names, PURE_GROUPS[0])
    inside = priors[:, solid].sum(axis=1).reshape(lattice.shape)
    deep = blurred(inside, 3 / lattice.spacing).ravel() > 0.85
    values = image[lattice.box].ravel()
    blank = np.mean(values[deep] == 0) if deep.any() else 1
    deep &= values != 0
    if blank > 1 - LEAST_IN_VIEW:
        raise not_found(f"{blank:.0%} of the best fit is blank")
    priors, bins = priors[deep][:, ~outer], binned(values[deep])
    chances = (priors * learnt(priors, bins, steps=4).take(bins, axis=0)).sum(axis=1)
    information = float(np.log((chances + OUTLIERS) / (priors.sum(axis=1) + OUTLIERS)).mean())
    if information < LEAST_INFORMATION:
        raise not_found(
            f"the inside of the best fit hardly resembles the atlas ({information:.3f} nats; a "
            f"brain has over {LEAST_INFORMATION})"
        )
    return information


def unexplained_ml(fit: AtlasFit, atlas: Atlas, groups: Intensities) -> float:
    """The volume of the brain whose intensity fits little that the atlas expects there."""
    scaled, centres = fit.values.T / groups.deviations, groups.centres / groups.deviations
    csf, grey, _ = groups.pure / groups.deviations

    def fits(points: Floats) -> Bools:
        near: Bools = np.square(scaled - points).mean(axis=1) < UNEXPLAINED_DISTANCE**2
        return near

    priors = [fit.priors[:, atlas.group_tissues == t].sum(axis=1) for t in (CSF, GREY, WHITE)]
    shares = np.clip((scaled - grey) @ (csf - grey) / (np.square(csf - grey).sum() + 1e-9), 0, 1)
    chances = 4 * priors[0] * priors[1] * fits(grey + shares[:, None] * (csf - grey))
    for group in np.flatnonzero(atlas.group_tissues != OUTSIDE):
        chances += fit.priors[:, group] * fits(centres[group])
    brain = (priors[1] + priors[2]) * (fit.values[0] != 0)
    images = fit.on_lattice(np.array([chances * brain, brain]))
    explained, solid = blurred(images, UNEXPLAINED_BLUR / fit.lattice.spacing)
    odd = (explained < LEAST_EXPLAINED * solid) & (solid > 0.5)
    return float(np.count_nonzero(odd) * fit.lattice.spacing.prod() / 1000)


def steepest_slope(image: Floats, brain: Bools, spacing: Floats) -> float:
    """The 95th percentile of an image's slope in the brain, along the axis where it is least."""
    slopes = []
    for axis, size in enumerate(spacing):
        lines = np.moveaxis(image, axis, 0)[:, ::4, ::4]
        inside = np.moveaxis(brain, axis, 0)[:, ::4, ::4]
        steps = np.abs(np.diff(lines, axis=0))[inside[1:] & inside[:-1]]
        slopes.append(np.quantile(steps, 0.95) / size if steps.size else 0)
    return float(min(slopes))


def not_found(cause: str) -> AnamodeError:
    return AnamodeError(
        f"no adult human brain was found in it: {cause}. If it does show one, check the "
        f"orientation and voxel size in its header. {_OTHERS}"
    )
