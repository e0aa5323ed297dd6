"""Simulated scans with their truth, as named volumes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anamode.core.errors import about
from anamode.core.image.grids import on_same_grid
from anamode.core.io.volumes import ImageLike, Volume, as_volume
from anamode.core.phantom.brain import scan_brain
from anamode.core.phantom.brain_anatomy import folded_brain
from anamode.core.phantom.brain_conditions import Conditions, require_ranges
from anamode.core.phantom.brain_truth import as_fractions


def phantom_brain(
    fractions: ImageLike | Sequence[ImageLike] = (),
    voxel_size: float = 2.0,
    seed: int = 0,
    **conditions: Any,
) -> dict[str, Volume]:
    """A stripped brain's "t1" and "t2", with "mask", "truth", the true fractions and fields.

    `fractions` are your own maps of CSF, grey and white matter, as three images or one of three
    frames; without them the brain is synthetic, at `voxel_size` mm. `conditions` are the other
    options of `anamode phantom brain`, such as `noise=5` or `slice_thickness=3`.
    """
    require_ranges(voxel_size=voxel_size)
    rng, scanner = np.random.default_rng(seed), Conditions(**conditions)
    given: Any = fractions if isinstance(fractions, list | tuple) else [fractions]
    if volumes := [as_volume(image, "fractions", frames=True) for image in given]:
        maps = [on_same_grid(volume, volumes[0]) for volume in volumes]
        frames = np.concatenate([data.reshape(*data.shape[:3], -1) for data in maps], axis=3)
        with about(", ".join(volume.name for volume in volumes)):
            anatomy, affine = as_fractions(np.moveaxis(frames, 3, 0)), volumes[0].affine
    else:
        anatomy, affine = folded_brain(voxel_size, rng)
    phantom = scan_brain(anatomy, affine, scanner, rng)
    return {name: Volume(data, phantom.affine, name) for name, data in phantom.images().items()}


def phantom_head(
    voxel_size: float = 2.0,
    noise: float = Conditions.noise,
    field: float = Conditions.field,
    tilt: float = 0.0,
    ventricles: float = 1.0,
    seed: int = 0,
) -> dict[str, Volume]:
    """A whole head's "t1" and "t2", with "mask", "truth" and "structures".

    `noise` and `field` are in %. The head is tipped back by `tilt` degrees, and its ventricles are
    `ventricles` times as wide as usual. Each `seed` draws another head from the atlas of `segment`.
    """
    from anamode.core.io.atlas import read_atlas
    from anamode.core.phantom.head import simulate_head

    require_ranges(voxel_size=voxel_size, tilt=tilt, ventricles=ventricles)
    conditions, rng = Conditions(noise, field), np.random.default_rng(seed)
    images, affine = simulate_head(read_atlas(), voxel_size, tilt, ventricles, conditions, rng)
    return {name: Volume(data, affine, name) for name, data in images.items()}
