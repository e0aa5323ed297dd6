"""A synthetic brain: two folded hemispheres with ventricles and deep grey nuclei."""

import numpy as np
from scipy import ndimage

from anamode.core.arrays import Floats
from anamode.core.resources import require_memory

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


def folded_brain(voxel_size: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """(3, x, y, z) shares of CSF, grey and white matter in cubic voxels, and their affine."""
    parts = int(np.ceil(voxel_size / FINEST_STEP))
    step = voxel_size / parts
    shape = np.ceil(FIELD_OF_VIEW / voxel_size).astype(int)
    fine = (shape * parts).tolist()
    require_memory(4 * WORKING_ARRAYS * fine[0] * fine[1] * fine[2], f"A {voxel_size} mm phantom")
    axes = np.ix_(*[((np.arange(n) - (n - 1) / 2) * step).astype(np.float32) for n in fine])
    grid = (np.abs(axes[0]), axes[1], axes[2])

    def inside(distance: Floats) -> Floats:
        return np.clip(0.5 + distance / np.float32(step), 0, 1)

    depth = _depth(grid, (0, 0, 0), SKULL_RADII * rng.uniform(0.96, 1.04, 3))
    # The fissure between the hemispheres is a sulcus that stops at the corpus callosum.
    to_sulcus = np.minimum(
        np.hypot(_to_folds(fine, step, rng), np.maximum(depth - SULCUS_DEPTH, 0)),
        np.hypot(grid[0], np.maximum(depth - 1.8 * SULCUS_DEPTH, 0)),
    )
    below_pia = np.minimum(depth - CSF_LAYER, to_sulcus - SULCUS_HALF_WIDTH)
    ventricles, nuclei = (
        np.maximum.reduce([_depth(grid, c, np.array(r) * rng.uniform(0.9, 1.1)) for c, r in group])
        for group in (VENTRICLES, NUCLEI)
    )
    tissue = inside(np.minimum(below_pia, -ventricles))
    white = np.minimum(inside(np.minimum(below_pia - CORTEX_THICKNESS, -nuclei)), tissue)
    fractions = np.array([inside(depth) - tissue, tissue - white, white], np.float32)
    blocks = fractions.reshape(3, shape[0], parts, shape[1], parts, shape[2], parts)
    affine = np.diag([voxel_size, voxel_size, voxel_size, 1.0])
    affine[:3, 3] = -voxel_size * (shape - 1) / 2
    return blocks.mean(axis=(2, 4, 6)), affine


def _depth(grid: tuple[Floats, ...], centre: tuple[float, ...], radii: Floats) -> Floats:
    """Distance inside an ellipsoid, exact near its surface, and negative outside."""
    x, y, z = ((axis - c) / float(r) for axis, c, r in zip(grid, centre, radii, strict=True))
    radius = np.sqrt(x**2 + y**2 + z**2) + 1e-6
    a, b, c = radii.tolist()
    slope = np.sqrt((x / a) ** 2 + (y / b) ** 2 + (z / c) ** 2) + 1e-6 / min(a, b, c)
    depth: Floats = (1 - radius) * radius / slope
    return depth


def _to_folds(shape: list[int], step: float, rng: np.random.Generator) -> Floats:
    """Distance to the zero set of smooth noise, to first order."""
    noise = ndimage.gaussian_filter(
        rng.standard_normal(shape, np.float32), FOLD_SMOOTHING / step, mode="wrap"
    )
    slope = np.sqrt(sum(part**2 for part in np.gradient(noise, step)))
    distance: Floats = np.abs(noise) / np.maximum(slope, np.finfo(np.float32).tiny)
    return distance
