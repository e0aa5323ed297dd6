"""Noticing that two scans are plainly not registered, since they match better when one is moved.

That they share little proves nothing: each channel of a specimen may show classes of its own.
"""

from collections.abc import Iterator

import numpy as np

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.image.lattice import transformed
from anamode.core.image.volume import Volume, same_place

# The scans are tried under shifts and turns that move voxels by these distances, in mm.
DISTANCES = (3.0, 6.0, 12.0, 24.0)
# A move is clearly better if it raises the mutual information by this factor and these nats.
# Scans on one grid need more: they were put there on purpose, and may share only their fields.
GAIN, GAIN_NATS, ONE_GRID_NATS = 1.1, 0.005, 0.15
# Flat layers keep this share of their information about themselves under some long shift.
REGULAR = 0.5
# The sizes of two scans' changes correlate at over 0.4 in one brain, and under 0.15 in two.
LEAST_SHARED_EDGES = 0.2
PROBES, VOXELS_A_BIN, MOST_BINS = 20_000, 30, 16
_AXES = np.eye(3)[:, :, None]
_DIAGONALS = (2 * np.indices((2, 2, 2)).reshape(3, 8).T[:, :, None] - 1) / 3**0.5


def of_channel(first: Volume, where: Bools, second: Volume) -> str:
    """Why two scans are plainly not registered at the first's voxels `where`, or ""."""
    places = _probes(first, where)
    values = _nearest(first, places)
    shifts = (*_AXES, *_DIAGONALS[:4])
    near, far = (
        max(_information(values, _nearest(first, places + distance * way)) for way in shifts)
        for distance in DISTANCES[::2]
    )
    if far > REGULAR * near:
        return ""  # some move would match any two sets of layers
    nats = ONE_GRID_NATS if same_place(first.affine, second.affine, where.shape) else GAIN_NATS
    return _better_move(values, places, second, DISTANCES, np.nan, nats)


def of_mask(scan: Volume, where: Bools, mask: Volume) -> str:
    """Why a mask of 0 and 1 plainly does not outline anything in the scan; "" if it may."""
    places = _probes(scan, where)
    # A loose mask is still right, although a small move may fit it to the skull.
    return _better_move(_nearest(scan, places), places, mask, DISTANCES[1:], 0, GAIN_NATS)


def of_brain(first: Volume, where: Bools, second: Volume) -> str:
    """Why two scans plainly do not show one brain, whose edges every contrast shares; or ""."""
    places = _probes(first, where)
    ends = places + DISTANCES[0] * np.eye(3)[:, np.arange(places.shape[1]) % 3]
    values = np.array([[_nearest(v, p) for p in (places, ends)] for v in (first, second)])
    # The edge of a skull-stripped scan is no anatomy.
    changes = np.diff(values, axis=1)[:, 0, (np.isfinite(values) & (values != 0)).all(axis=(0, 1))]
    if changes.shape[1] < 4 * VOXELS_A_BIN:
        return ""
    ranks = np.argsort(np.argsort(np.abs(changes)))
    shared = np.min(np.corrcoef(ranks)) > LEAST_SHARED_EDGES
    return "" if shared else "their edges lie in different places, as in the scans of two people"


def _better_move(
    values: Floats,
    places: Floats,
    second: Volume,
    distances: tuple[float, ...],
    beyond: float,
    nats: float,
) -> str:
    """A move of the (3, n) `places` after which `second` tells clearly more of the (n,) values."""
    if len(values) < 4 * VOXELS_A_BIN:
        return ""
    unmoved = _nearest(second, places, beyond)
    for move, points in _moves(places, distances):
        moved = _nearest(second, points, beyond)
        if (both := np.isfinite(moved)).mean() > 0.5:
            before, after = (_information(values[both], v[both]) for v in (unmoved, moved))
            if after > GAIN * before + nats:
                return f"they match better when one is {move}"
    return ""


def _probes(volume: Volume, where: Bools) -> Floats:
    """(3, n) places in mm, evenly spread over the voxels `where`."""
    step = max(1, int((np.count_nonzero(where) / PROBES) ** (1 / 3)))
    voxels = np.array(np.nonzero(where[::step, ::step, ::step])) * float(step)
    return transformed(volume.affine, voxels[:, :: 1 + voxels.shape[1] // PROBES])


def _moves(places: Floats, distances: tuple[float, ...]) -> Iterator[tuple[str, Floats]]:
    """`places` mirrored in each axis, shifted along it and turned about it."""
    offsets = places - places.mean(axis=1, keepdims=True)
    for axis in _AXES:
        yield "mirrored", places - 2 * axis * offsets
    for diagonal in _DIAGONALS:
        yield f"moved by {distances[0]:g} mm", places + distances[0] * diagonal
    for distance in distances:
        for axis in (*_AXES, *-_AXES):
            yield f"moved by {distance:g} mm", places + distance * axis
            radial = offsets - axis * (axis.T @ offsets)
            angle = distance / max(np.sqrt((radial**2).sum(axis=0).mean()), distance)
            turn = (np.cos(angle) - 1) * radial + np.sin(angle) * np.cross(axis, radial, axis=0)
            yield f"turned by {np.degrees(angle):.0f} degrees", places + turn


def _nearest(volume: Volume, points: Floats, beyond: float = np.nan) -> Floats:
    """Interpolation would average noise away, and so favour a half-voxel move."""
    indices = np.rint(transformed(np.linalg.inv(volume.affine), points)).astype(np.intp)
    clipped = np.clip(indices, 0, np.array(volume.data.shape)[:, None] - 1)
    return np.where((indices == clipped).all(axis=0), volume.data[tuple(clipped)], beyond)


def _information(first: Array, second: Array) -> float:
    """The mutual information of the finite pairs of two (n,) samples, in nats, less chance's."""
    both = np.isfinite(first) & np.isfinite(second)
    if (count := np.count_nonzero(both)) < 4 * VOXELS_A_BIN:
        return 0
    bins = min(int(np.sqrt(count / VOXELS_A_BIN)), MOST_BINS)
    codes = _binned(first[both], bins) * bins + _binned(second[both], bins)
    joint = np.bincount(codes, minlength=bins**2).reshape(bins, bins) / count
    seen, independent = joint > 0, np.outer(joint.sum(axis=1), joint.sum(axis=0))
    total = joint[seen] @ np.log(joint[seen] / independent[seen])
    return float(total - (bins - 1) ** 2 / (2 * count))  # Miller and Madow


def _binned(values: Array, bins: int) -> Ints:
    """Which of some equally full bins each value is in."""
    few = np.sort(values[:: 1 + len(values) // 2000])
    codes: Ints = (values > few[np.arange(1, bins) * len(few) // bins, None]).sum(axis=0)
    return codes
