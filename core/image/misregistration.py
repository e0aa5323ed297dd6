"""Noticing that two scans are plainly not registered, from their mutual information."""

from collections.abc import Iterator

import numpy as np

from anamode.core.arrays import Array, Floats, Ints

# Two scans are not registered if a shift or a turn that moves voxels by one of these distances,
# in mm, raises their mutual information by more than this factor. On registered scans, real and
# simulated, the best such move lowers it.
PROBE_DISTANCES = (3.0, 6.0, 12.0, 24.0)
MAX_GAIN_FROM_MOVE = 1.1
# Nor are they if they share less than this many nats; a real T1 and T2 had 0.08.
MIN_INFORMATION = 0.03
PROBE_VOXELS = 30_000
_MAX_BINS = 16
_VOXELS_PER_CELL = 30  # of the joint histogram, so that chance adds little information


def doubt(first: Array, places: Floats, second: Array, affine: Floats) -> str:
    """Why the scans are plainly not registered, or "" if they may be.

    `first` (n,) holds one scan's intensities at `places` (3, n), in mm. `second` is the other
    scan, and `affine` takes its voxels to mm.
    """
    to_voxels = np.linalg.inv(affine)[:3]

    def at(points: Floats) -> Floats:
        return _nearest(second, to_voxels[:, :3] @ points + to_voxels[:, 3:])

    bins = int(np.clip(np.sqrt(len(first) / _VOXELS_PER_CELL), 2, _MAX_BINS))
    unmoved = at(places)
    rows, cuts = np.searchsorted(_cuts(first, bins), first), _cuts(unmoved, bins)
    columns = np.searchsorted(cuts, unmoved)
    if _information(rows, columns, bins) < MIN_INFORMATION:
        return "their intensities are unrelated"
    for move, points in _moves(places):
        moved = at(points)
        both = np.isfinite(moved)
        if both.mean() > 0.5:
            before = _information(rows[both], columns[both], bins)
            after = _information(rows[both], np.searchsorted(cuts, moved[both]), bins)
            if after > max(MAX_GAIN_FROM_MOVE * before, before + _chance(bins, int(both.sum()))):
                return f"they match better when one is {move}"
    return ""


def _moves(places: Floats) -> Iterator[tuple[str, Floats]]:
    """`places` mirrored in each axis, shifted along it and turned about it."""
    centre = places.mean(axis=1, keepdims=True)
    for axis in np.eye(3)[:, :, None]:
        yield "mirrored", places - 2 * axis * (places - centre)
    for distance in PROBE_DISTANCES:
        for axis in np.vstack([np.eye(3), -np.eye(3)])[:, :, None]:
            yield f"moved by {distance:g} mm", places + distance * axis
            radial = places - centre - axis * (axis.T @ (places - centre))
            angle = distance / max(np.sqrt((radial**2).sum(axis=0).mean()), distance)
            turn = (np.cos(angle) - 1) * radial + np.sin(angle) * np.cross(axis, radial, axis=0)
            yield f"turned by {np.degrees(angle):.0f} degrees", places + turn


def _nearest(image: Array, voxels: Floats) -> Floats:
    """NaN outside. Interpolation would average noise away, and so favour a half-voxel move."""
    indices = np.rint(voxels).astype(np.intp)
    clipped = np.clip(indices, 0, np.array(image.shape)[:, None] - 1)
    return np.where((indices == clipped).all(axis=0), image[tuple(clipped)], np.nan)


def _cuts(values: Array, bins: int) -> Floats:
    """The borders of equally full bins."""
    return np.nanquantile(values, np.arange(1, bins) / bins)


def _information(rows: Ints, columns: Ints, bins: int) -> float:
    """The mutual information of two binned samples in nats, less what chance gives."""
    joint = np.bincount(rows * bins + columns, minlength=bins**2).reshape(bins, bins) / len(rows)
    seen, independent = joint > 0, np.outer(joint.sum(axis=1), joint.sum(axis=0))
    total = float(joint[seen] @ np.log(joint[seen] / independent[seen]))
    return total - _chance(bins, len(rows))


def _chance(bins: int, count: int) -> float:
    """The expected information of independent samples (Miller and Madow)."""
    return (bins - 1) ** 2 / (2 * count)
