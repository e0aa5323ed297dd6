"""Putting masks, label maps and further channels onto the first image's grid."""

import numpy as np

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.errors import AnamodeError, warn
from anamode.core.image import misregistration
from anamode.core.image.volume import Volume, same_place

# The share of the first image's foreground that a resampled channel must reach: nearly all of
# a mask that the user chose, or else enough to show that the two scans are of one place.
MASK_COVERAGE = 0.99
MIN_COVERAGE = 0.1


def on_same_grid(volume: Volume, reference: Volume) -> Array:
    """The voxels of `volume` in the axis order of `reference`. Any other grid is an error."""
    data = _reoriented(volume, reference)
    if data is None:
        raise AnamodeError(
            f"{volume.name} is not on the grid of {reference.name}: {describe_grid(volume)}, "
            f"against {describe_grid(reference)}. Resample one onto the other."
        )
    return data


def channel_on_grid(
    volume: Volume, reference: Volume, foreground: Bools, masked: bool = False
) -> Array:
    """A further channel on the grid of `reference`, resampled linearly if its own grid differs.

    `foreground` marks the reference's voxels that matter; `masked` says that the user chose
    them. Those that the channel does not reach are NaN, and are to be left unlabelled.
    """
    data = _reoriented(volume, reference)
    if data is not None:
        return data
    voxels = np.array(np.nonzero(foreground))
    source = np.nan_to_num(volume.data.astype(np.float32), posinf=0, neginf=0)
    to_source = np.linalg.solve(volume.affine, reference.affine)
    positions = to_source[:3, :3] @ voxels + to_source[:3, 3:]
    values = _sample(source, positions)
    reached = np.flatnonzero(np.isfinite(values))
    coverage = len(reached) / max(len(values), 1)
    if coverage < (MASK_COVERAGE if masked else MIN_COVERAGE):
        doubt = f"it covers {coverage:.0%} of the voxels to classify"
    else:
        probes = voxels[:, reached[:: 1 + len(reached) // misregistration.PROBE_VOXELS]]
        places = reference.affine[:3, :3] @ probes + reference.affine[:3, 3:]
        first = np.nan_to_num(reference.data[tuple(probes)], posinf=0, neginf=0)
        doubt = misregistration.doubt(first, places, source, volume.affine)
    if doubt:
        raise AnamodeError(
            f"{volume.name} is on another grid than {reference.name} ({describe_grid(volume)}, "
            f"against {describe_grid(reference)}) and is not registered to it: {doubt}. "
            "Register it first, or give a mask that both scans cover."
        )
    missed = len(values) - len(reached)
    rest = f" It misses {missed:,} of the {len(values):,} voxels, which are left unlabelled."
    warn(f"{volume.name} was resampled onto the grid of {reference.name}.{rest if missed else ''}")
    resampled = np.zeros(foreground.shape, np.float32)
    resampled[foreground] = values
    return resampled


def describe_grid(volume: Volume) -> str:
    from nibabel.orientations import aff2axcodes

    shape = " x ".join(map(str, volume.data.shape[:3]))
    size = " x ".join(f"{side:.4g}" for side in volume.voxel_size)
    origin = ", ".join(f"{place + 0:.5g}" for place in volume.affine[:3, 3])
    return f"{shape} voxels of {size} mm, {''.join(aff2axcodes(volume.affine))} from ({origin})"


def _reoriented(volume: Volume, reference: Volume) -> Array | None:
    shape = reference.data.shape[:3]
    if volume.data.shape[:3] == shape and same_place(reference.affine, volume.affine, shape):
        return volume.data
    from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

    turn = io_orientation(np.linalg.solve(reference.affine, volume.affine))
    if np.isnan(turn).any():  # an axis has no counterpart
        return None
    data: Array = apply_orientation(volume.data, turn)
    affine = volume.affine @ inv_ornt_aff(turn, volume.data.shape[:3])
    return data if data.shape[:3] == shape and same_place(reference.affine, affine, shape) else None


def _sample(source: Floats, positions: Floats) -> Floats:
    """Linear interpolation at voxel coordinates (3, n); NaN beyond the outer voxels' faces."""
    from scipy.ndimage import map_coordinates

    values: Floats = map_coordinates(source, positions, order=1, mode="nearest")
    beyond = (positions < -0.5) | (positions > np.array(source.shape)[:, None] - 0.5)
    values[beyond.any(axis=0)] = np.nan
    return values
