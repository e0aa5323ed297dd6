"""Finding the brain in a head of any contrast and pose, before any intensity is known."""

import numpy as np

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.errors import AnamodeError
from anamode.core.image.class_map import binned, learnt
from anamode.core.image.lattice import Lattice, blurred, interpolated, spacing_of, transformed
from anamode.core.image.registration import Alignment, Stretch, register, rotation
from anamode.core.image.voxels import bounding_box
from anamode.core.image.warp import Stiffness, Warp
from anamode.core.tissue.atlas import OUTSIDE, Atlas

# The atlas is about this much larger than a head, and heads vary about that by this share.
STRETCH = Stretch(1.08, 0.07)
# The search starts from the centre of this top part of the head, in mm. Each start is a turn in
# degrees about the right, front and upward axes, and a height. The large turns find out a header
# whose orientation is wrong.
CROWN = 130.0
STARTS = (
    *(((pitch, 0, 0), height) for pitch in (0, 25, -25) for height in (0, -25, 25)),
    *((turn * axis, 0) for axis in np.eye(3)[1:] for turn in (25, -25)),
    *((turn * axis, 0) for axis in np.eye(3) for turn in (90, -90, 180)),
)
# Each round: the samples' distance and the atlas's blur in mm, its steps, and the fits that go on.
ROUNDS = ((11, 6, 3, 4), (11, 6, 10, 2), (6, 3, 10, 1))
FIRST_WARP = Stiffness(bending=300, stretching=0.1, detail=20)
BRIGHTNESS_BLUR = 20.0  # mm
MARGIN = 12.0  # mm about the inside of the skull


def place_atlas(image: Array, affine: Floats, atlas: Atlas) -> Warp:
    """A stiff warp of a (z, y, x) image onto the atlas."""
    view = field_of_view(image)
    whole = Lattice.over(view, affine, 4)
    values = image[whole.box].astype(np.float32)
    head = _foreground(values)
    # A coil's field would smear the classes' histograms, so the local brightness is divided out.
    sizes = np.minimum(np.abs(values), np.quantile(np.abs(values[head]), 0.99))
    sums = blurred(np.array([sizes * head, head], np.float32), BRIGHTNESS_BLUR / whole.spacing)
    brightness = (sums[0] + 0.02 * sizes[head].mean()) / (sums[1] + 0.02)

    def flattened(lattice: Lattice) -> Floats:
        return (image[lattice.box] / interpolated(brightness, whole.axes, lattice.axes)).ravel()

    points = whole.points(np.flatnonzero(head))
    crown = points[:, points[2] > np.quantile(points[2], 0.998) - CROWN]
    centre, target = crown.mean(axis=1), atlas.cranium.mean(axis=1)
    fits = []
    for degrees, height in STARTS:
        matrix = np.diag([*[STRETCH.scale] * 3, 1])
        matrix[:3, 3] = target + np.array([0, 0, height]) - STRETCH.scale * centre
        fits.append(Alignment(rotation(np.array(degrees), target) @ matrix))

    box = _box_about(crown, 25, affine, view)
    # Where the air is not blank, blank voxels were cut away with the face, and say nothing.
    above = whole.points()[2].reshape(head.shape) > centre[2]
    defaced = 2 * np.count_nonzero(above & (values == 0)) < np.count_nonzero(above & ~head)
    for number, (distance, blur, steps, kept) in enumerate(ROUNDS):
        lattice = Lattice.over(box, affine, distance)
        bins = binned(flattened(lattice))
        seen = np.flatnonzero(bins >= defaced)
        samples = lattice.points(seen), bins[seen]
        # A scale that is free from the start can shrink the head into a part of the brain.
        stretch = STRETCH if number else None
        fits = [register(atlas.blurred(blur), *samples, f.matrix, steps, stretch) for f in fits]
        fits = sorted(fits, key=lambda fit: -fit.score)[:kept]

    matrix = fits[0].matrix
    box = _box_about(transformed(np.linalg.inv(matrix), atlas.cranium), MARGIN, affine, view)
    warp, lattice = Warp.affine(matrix, box), Lattice.over(box, affine, 4)
    places = np.flatnonzero(inside_skull(warp, lattice, atlas) > 0.02)
    classes, bins, ratios = atlas.blurred(ROUNDS[-1][1]), binned(flattened(lattice)[places]), None
    for _ in range(2):
        points = warp.points(lattice, places)
        ratios = learnt(classes.at(points), bins, ratios, 3, atlas.is_left(points))
        warp = warp.improved(classes, lattice, places, ratios.take(bins, axis=0), FIRST_WARP, 2)
    return warp


def field_of_view(image: Array) -> tuple[slice, ...]:
    """The box of a scan's data. Blank slices round it are padding, and may hide part of a brain."""
    if not image.any():
        raise AnamodeError("it is blank, so there is no head to find.")
    return bounding_box(image)


def inside_skull(warp: Warp, lattice: Lattice, atlas: Atlas) -> Floats:
    """The blurred atlas's probability, on a lattice, of lying within the skull."""
    priors = atlas.blurred(ROUNDS[0][1]).at(warp.points(lattice, np.arange(np.prod(lattice.shape))))
    inside: Floats = priors[:, atlas.group_tissues != OUTSIDE].sum(axis=1).reshape(lattice.shape)
    return inside


def _foreground(values: Floats) -> Bools:
    """Voxels that are brighter than the air; or all but the blank, if the scan was z-scored."""
    measured = values[values != 0]
    if not measured.size or np.ptp(values) == 0:
        raise AnamodeError("it is constant, so there is no head to find.")
    low, high = np.quantile(measured, (0.002, 0.9))
    if np.mean(values == 0) > 0.4 and low < -high / 2:
        return np.not_equal(values, 0)
    return values >= float(min(low, 0) + (high - min(low, 0)) / 5)


def _box_about(
    points: Floats, margin: float, affine: Floats, view: tuple[slice, ...]
) -> tuple[slice, ...]:
    """The part of a `view` that holds (3, n) points in mm, and a margin; never empty."""
    indices, extra = transformed(np.linalg.inv(affine), points), margin / spacing_of(affine)
    first, last = np.array([(side.start, side.stop) for side in view]).T
    starts = np.clip(indices.min(axis=1) - extra, first, last - 1).astype(int)
    stops = np.clip(indices.max(axis=1) + extra + 1, starts + 1, last).astype(int)
    return tuple(map(slice, starts.tolist(), stops.tolist()))
