"""A synthetic brain: two folded hemispheres with ventricles and deep grey nuclei."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from anamode.core.arrays import Floats
from anamode.core.resources import blocks, require_memory, thread_map

# All lengths are in mm, near those of an adult, but with a cortex that 2 mm voxels resolve.
# Axes are right, anterior, superior.
FIELD_OF_VIEW = np.array([156.0, 192.0, 144.0])
SKULL_RADII = np.array([70.0, 88.0, 64.0])
CSF_LAYER = 2.5
CORTEX_THICKNESS = 4.0
SULCUS_HALF_WIDTH = 0.8
SULCUS_DEPTH = 23.0
# Sulci are the zero set of noise smoothed this much, which spaces them about 20 mm apart.
FOLD_SMOOTHING = 4.6
# Centres and radii of the right hemisphere's structures; the left ones mirror them.
VENTRICLES = (((10, 4, 14), (6, 30, 8)), ((17, -27, 5), (6, 13, 10)))
NUCLEI = (((11, -10, -4), (9, 15, 9)), ((26, 8, -2), (5, 16, 10)), ((17, 20, 8), (5, 10, 7)))
# The anatomy is drawn at least this finely, and averaged into voxels.
FINEST_STEP = 1.0
WORKING_ARRAYS = 16
SLAB_PLANES = 4  # drawn at a time, which bounds the memory


def folded_brain(voxel_size: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """(3, x, y, z) shares of CSF, grey and white matter in cubic voxels, and their affine."""
    parts = int(np.ceil(voxel_size / FINEST_STEP))
    step = voxel_size / parts
    shape = np.ceil(FIELD_OF_VIEW / voxel_size).astype(int)
    fine = (shape * parts).tolist()
    require_memory(4 * WORKING_ARRAYS * fine[0] * fine[1] * fine[2], f"A {voxel_size} mm phantom")
    axes = np.ix_(*[((np.arange(n) - (n - 1) / 2) * step).astype(np.float32) for n in fine])
    skull = SKULL_RADII * rng.uniform(0.96, 1.04, 3)
    noise = rng.standard_normal(fine, np.float32)
    folds = gaussian_filter(noise, FOLD_SMOOTHING / step, mode="wrap")
    ventricles, nuclei = (
        [(centre, np.array(radii) * rng.uniform(0.9, 1.1)) for centre, radii in group]
        for group in (VENTRICLES, NUCLEI)
    )
    fractions = np.empty((3, *shape), np.float32)

    def draw(slab: slice) -> None:
        grid = (np.abs(axes[0][slab]), axes[1], axes[2])
        depths = [
            np.maximum.reduce([_depth(grid, *ellipsoid) for ellipsoid in group])
            for group in ([((0, 0, 0), skull)], ventricles, nuclei)
        ]
        shares = _tissues(grid[0], _to_folds(folds, slab, step), depths, step)
        voxels = shares.reshape(3, -1, parts, shape[1], parts, shape[2], parts)
        coarse = sum(voxels[:, :, x, :, y, :, z] for x, y, z in np.ndindex(parts, parts, parts))
        fractions[:, slab.start // parts : slab.stop // parts] = coarse / parts**3

    thread_map(draw, blocks(len(folds), SLAB_PLANES * parts))
    affine = np.diag([voxel_size, voxel_size, voxel_size, 1.0])
    affine[:3, 3] = -voxel_size * (shape - 1) / 2
    return fractions, affine


def _tissues(to_midline: Floats, to_folds: Floats, depths: list[Floats], step: float) -> Floats:
    """The three shares, from the `depths` inside the skull, the ventricles and the nuclei."""

    def inside(distance: Floats) -> Floats:
        return np.clip(0.5 + distance / np.float32(step), 0, 1)

    depth, ventricles, nuclei = depths
    # The fissure between the hemispheres is a sulcus that stops at the corpus callosum.
    squares = np.minimum(
        to_folds**2 + np.maximum(depth - SULCUS_DEPTH, 0) ** 2,
        to_midline**2 + np.maximum(depth - 1.8 * SULCUS_DEPTH, 0) ** 2,
    )
    below_pia = np.minimum(depth - CSF_LAYER, np.sqrt(squares) - SULCUS_HALF_WIDTH)
    tissue = inside(np.minimum(below_pia, -ventricles))
    white = np.minimum(inside(np.minimum(below_pia - CORTEX_THICKNESS, -nuclei)), tissue)
    return np.array([inside(depth) - tissue, tissue - white, white], np.float32)


def _depth(grid: tuple[Floats, ...], centre: Sequence[float], radii: Floats) -> Floats:
    """Distance inside an ellipsoid, exact near its surface, and negative outside."""
    x, y, z = ((axis - c) / float(r) for axis, c, r in zip(grid, centre, radii, strict=True))
    radius = np.sqrt(x**2 + y**2 + z**2) + 1e-6
    a, b, c = radii.tolist()
    slope = np.sqrt((x / a) ** 2 + (y / b) ** 2 + (z / c) ** 2) + 1e-6 / min(a, b, c)
    depth: Floats = (1 - radius) * radius / slope
    return depth


def _to_folds(noise: Floats, slab: slice, step: float) -> Floats:
    """A slab's distances to the zero set of smooth noise, to first order."""
    start = max(slab.start - 1, 0)
    slopes = [np.gradient(noise[start : slab.stop + 1], step, axis=axis) for axis in range(3)]
    slope = np.sqrt(sum(part[slab.start - start : slab.stop - start] ** 2 for part in slopes))
    distance: Floats = np.abs(noise[slab]) / np.maximum(slope, np.finfo(np.float32).eps ** 2)
    return distance
