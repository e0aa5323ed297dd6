"""Putting masks, label maps and further channels onto the first image's grid."""

import numpy as np

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.errors import AnamodeError, warn
from anamode.core.io.volumes import Volume, same_place

# The share of the first image's foreground that a resampled channel must reach: nearly all of
# a mask that the user chose, or else enough to show that the two scans are of one place.
MASK_COVERAGE = 0.99
MIN_COVERAGE = 0.1
# Two scans are plainly not registered if one of these shifts, in mm, raises their mutual
# information by more than this factor, or if they share less than this many nats to begin with.
PROBE_SHIFTS = (3.0, 6.0, 12.0, 24.0)
MAX_GAIN_FROM_SHIFT = 1.1
MIN_INFORMATION = 0.03
_PROBE_VOXELS = 40_000
_BINS = 16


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
    voxels = np.array(np.nonzero(foreground), dtype=float)
    source = np.nan_to_num(volume.data.astype(np.float32), posinf=0, neginf=0)
    to_source = np.linalg.solve(volume.affine, reference.affine)
    positions = to_source[:3, :3] @ voxels + to_source[:3, 3:]
    values = _sample(source, positions)
    reached = np.flatnonzero(np.isfinite(values))
    coverage = len(reached) / max(len(values), 1)
    if coverage < (MASK_COVERAGE if masked else MIN_COVERAGE):
        doubt = f"it covers {coverage:.0%} of the voxels to classify"
    else:
        probes = reached[:: max(len(reached) // _PROBE_VOXELS, 1)]
        first = reference.data[foreground][probes]
        doubt = _registration_doubt(first, source, positions[:, probes], volume.affine)
    if doubt:
        raise AnamodeError(
            f"{volume.name} is on another grid than {reference.name} ({describe_grid(volume)}, "
            f"against {describe_grid(reference)}) and is not registered to it: {doubt}. "
            "Register it first, or give a mask that both scans cover."
        )
    rest = f" It covers {coverage:.1%} of it; the rest is left unlabelled." * (coverage < 1)
    warn(f"{volume.name} was resampled onto the grid of {reference.name}.{rest}")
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
    from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

    turn = io_orientation(np.linalg.solve(reference.affine, volume.affine))
    data: Array = apply_orientation(volume.data, turn)
    affine = volume.affine @ inv_ornt_aff(turn, volume.data.shape[:3])
    shape = reference.data.shape[:3]
    return data if data.shape[:3] == shape and same_place(reference.affine, affine, shape) else None


def _sample(source: Floats, positions: Floats) -> Floats:
    """Linear interpolation at voxel coordinates (3, n); NaN beyond the outer voxels' faces."""
    from scipy.ndimage import map_coordinates

    values: Floats = map_coordinates(source, positions, order=1, mode="nearest")
    beyond = (positions < -0.5) | (positions > np.array(source.shape)[:, None] - 0.5)
    values[beyond.any(axis=0)] = np.nan
    return values


def _registration_doubt(first: Array, source: Floats, positions: Floats, affine: Floats) -> str:
    """Why the scans are plainly not registered, or "" if they may be."""
    second = _sample(source, positions)
    if _mutual_information(first, second) < MIN_INFORMATION:
        return "their intensities are unrelated"
    directions = np.linalg.inv(affine[:3, :3]) @ np.hstack([np.eye(3), -np.eye(3)])
    for shift in PROBE_SHIFTS:
        for direction in directions.T:
            moved = _sample(source, positions + shift * direction[:, None])
            both = np.isfinite(moved + second)
            if both.mean() > 0.5 and _mutual_information(
                first[both], moved[both]
            ) > MAX_GAIN_FROM_SHIFT * _mutual_information(first[both], second[both]):
                return f"they match better when one is moved by {shift:g} mm"
    return ""


def _mutual_information(first: Array, second: Array) -> float:
    """In nats, from a joint histogram of equally full bins."""
    both = np.isfinite(first) & np.isfinite(second)
    if not both.any():
        return 0.0
    cuts = np.arange(1, _BINS) / _BINS
    rows, columns = (np.digitize(v[both], np.quantile(v[both], cuts)) for v in (first, second))
    joint = np.bincount(rows * _BINS + columns, minlength=_BINS**2).reshape(_BINS, _BINS)
    seen, independent = joint > 0, np.outer(joint.sum(axis=1), joint.sum(axis=0)) / both.sum()
    return float(np.sum(joint[seen] * np.log(joint[seen] / independent[seen])) / both.sum())
