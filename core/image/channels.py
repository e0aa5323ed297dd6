"""Rigid registration of a further channel to the first, by mutual information."""

from collections.abc import Iterable

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.image.class_map import BINS, ClassMap, binned
from anamode.core.image.lattice import Lattice
from anamode.core.image.registration import Alignment, register
from anamode.core.image.volume import Volume

# The moving scan's intensities are shared among this many classes, on samples this many mm apart.
CLASSES, DISTANCE = 8, 1.5
# Each round: the blur in mm, every how many samples the map keeps, and every how many voxels count.
ROUNDS = ((5.0, 2, 6), (2.0, 1, 3), (0.7, 1, 1))
STEPS = 15


def rigid_motion(
    points: Floats, values: Floats, moving: Volume, starts: Iterable[Floats]
) -> Floats:
    """The (4, 4) motion that takes a scan's (3, n) `points` in mm to where they lie in `moving`.

    `values` (n,) are its intensities there. The best of the (4, 4) `starts` is refined.
    """
    lattice = Lattice.over([slice(0, side) for side in moving.data.shape], moving.affine, DISTANCE)
    levels = binned(np.nan_to_num(moving.data[lattice.box], posinf=0, neginf=0))
    table = np.maximum(1 - np.abs(np.linspace(0, CLASSES - 1, BINS) - np.c_[:CLASSES]), 0)
    shares = np.rint(255 * table).astype(np.uint8).take(levels, axis=1)
    # Beyond its grid the scan could be anything, so what leaves its view gains and loses little.
    padded = np.empty((CLASSES, *np.add(levels.shape, 2)), np.uint8)
    padded[:] = shares[:, levels > 0].mean(axis=1)[:, None, None, None]
    padded[:, 1:-1, 1:-1, 1:-1] = shares
    to_mm = lattice.to_mm
    to_mm[:3, 3] -= to_mm[:3, :3].sum(axis=1)

    bins, fits = binned(values), [Alignment(start) for start in starts]
    for blur, step, thinning in ROUNDS:
        classes = ClassMap.of(padded, to_mm, blur, step)
        samples = points[:, ::thinning], bins[::thinning]
        fits = [register(classes, *samples, fit.matrix, STEPS) for fit in fits]
        fits = [max(fits, key=lambda fit: fit.score)]
    return fits[0].matrix
