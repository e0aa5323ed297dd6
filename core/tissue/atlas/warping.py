"""Drawing the atlas onto a restored brain, from coarse to fine."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.image.class_map import binned, learnt
from anamode.core.image.lattice import Lattice
from anamode.core.image.warp import Stiffness, Warp
from anamode.core.tissue.atlas import CSF, OUTSIDE, PURE_GROUPS, Atlas

# Each level: the samples' distance in mm, the warp's stiffness, and its steps.
LEVELS = (
    (3.0, Stiffness(bending=30, stretching=0.1, detail=14), 3),
    (3.0, Stiffness(bending=25, stretching=0.1, detail=9), 3),
    (2.0, Stiffness(bending=25, stretching=0.1, detail=8), 2),
)
# The groups' histograms are learnt in this many steps, from about this many samples.
EM_STEPS, EM_SAMPLES = 4, 60_000
# A lesion can fill a nucleus. So no intensity is over this many times as likely there as in the
# cortex and the white matter together.
LIKELIEST = 5


@dataclass(frozen=True)
class AtlasFit:
    """The warped atlas at samples of a scan.

    Attributes:
        lattice: The samples.
        places: (n,) those in or near the brain, in the flattened lattice.
        points: (3, n) where they lie in the atlas.
        values: (channels, n) their restored intensities; 0 where blank.
        priors: (n, groups) the atlas there.
        ratios: (n, groups) the intensities' likelihood in each group, over that in any.
    """

    lattice: Lattice
    places: Ints
    points: Floats
    values: Floats
    priors: Floats
    ratios: Floats
    warp: Warp

    def on_lattice(self, values: Floats) -> Floats:
        """(..., a, b, c) images of (..., n) values; 0 far from the brain."""
        images = np.zeros((*values.shape[:-1], np.prod(self.lattice.shape)), np.float32)
        images[..., self.places] = values
        return images.reshape(*values.shape[:-1], *self.lattice.shape)


def warp_atlas(
    images: list[Floats], near: Bools, affine: Floats, warp: Warp, atlas: Atlas
) -> AtlasFit:
    """Refine a `warp` on the voxels of (z, y, x) `images` that are `near` the brain."""
    classes, brain = atlas.by_group, atlas.group_tissues != OUTSIDE
    solid, large = atlas.group_tissues > CSF, [atlas.group_names.index(g) for g in PURE_GROUPS[1:]]
    for distance, stiffness, steps in LEVELS:
        lattice = Lattice.over(warp.box, affine, distance)
        places = np.flatnonzero(near[lattice.box])
        values = np.array([image[lattice.box].ravel()[places] for image in images])
        few = slice(None, None, 1 + len(places) // EM_SAMPLES)
        points = warp.points(lattice, places[few])
        priors, left = classes.at(points), atlas.is_left(points)
        ratios = np.ones((len(places), len(brain)), np.float32)
        for channel in values:
            bins = binned(channel, channel[few][priors @ brain > 0.5])
            table = learnt(priors, bins[few], steps=EM_STEPS, left=left)
            ceiling = LIKELIEST * table[:, large].sum(axis=1, keepdims=True)
            ratios *= np.where(solid, np.minimum(table, ceiling), table).take(bins, axis=0)
        if len(values) > 1:
            ratios /= (ratios @ priors.mean(axis=0))[:, None]
        warp = warp.improved(classes, lattice, places, ratios, stiffness, steps)
    points = warp.points(lattice, places)
    return AtlasFit(lattice, places, points, values, classes.at(points), ratios, warp)
