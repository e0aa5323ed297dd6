"""Noticing that two scans are plainly not registered, from their mutual information."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.image.volume import Volume

# Two scans are not registered if a shift or a turn that moves voxels by one of these distances,
# in mm, raises their mutual information by more than this factor. On registered scans, real and
# simulated, the best such move lowers it.
PROBE_DISTANCES = (3.0, 6.0, 12.0, 24.0)
MAX_GAIN_FROM_MOVE = 1.1
# Nor are they if they share less than this many nats; a real T1 and T2 had 0.08.
MIN_INFORMATION = 0.03
# Nor if their changes over this many mm share under this part of what their intensities do. Scans
# of one person measured 0.22 or more, and of two people in one template's space 0.12 or less.
DETAIL, MIN_DETAIL = 3.0, 0.17
PLAINLY_RELATED = 0.25  # nats; two people shared 0.17
WHOLE_BRAIN = 100.0  # mm; a smaller part has no outline to agree in
PROBE_VOXELS = 20_000
_DIRECTIONS = np.vstack([np.eye(3), -np.eye(3)])[:, :, None]
_MAX_BINS = 16
_VOXELS_PER_CELL = 30  # of the joint histogram, so that chance adds little information


def of_channel(first: Volume, where: Bools, second: Volume) -> str:
    """Why two scans are plainly not registered at the first's voxels `where`, or ""."""
    probes = _Probes.of(first, where, second, np.nan)
    if probes is None:
        return ""
    if probes.information < MIN_INFORMATION:
        return "their intensities are unrelated"
    if better := probes.better_move(PROBE_DISTANCES):
        return better
    whole = np.ptp(probes.places, axis=1).max() > WHOLE_BRAIN
    if (
        whole
        and probes.information < PLAINLY_RELATED
        and _shared_detail(first, second, probes.places) / MIN_DETAIL < probes.information
    ):
        return "they agree in outline but not in detail, as the scans of two people do"
    return ""


def of_mask(scan: Volume, where: Bools, mask: Volume) -> str:
    """Why a mask of 0 and 1 plainly does not outline anything in the scan; "" if it may."""
    probes = _Probes.of(scan, where, mask, 0)
    # A loose mask is still right, although a small move may fit it to the skull.
    return probes.better_move(PROBE_DISTANCES[1:]) if probes else ""


@dataclass(frozen=True)
class _Probes:
    """One scan's binned intensities, `rows` (n,), at `places` (3, n) in mm, and another scan.

    `beyond` is the other's value outside its grid, and `cuts` are the borders of its bins.
    """

    places: Floats
    rows: Ints
    second: Volume
    beyond: float
    cuts: Floats

    @classmethod
    def of(cls, first: Volume, where: Bools, second: Volume, beyond: float) -> "_Probes | None":
        step = max(1, int((np.count_nonzero(where) / PROBE_VOXELS) ** (1 / 3)))
        voxels = np.array(np.nonzero(where[::step, ::step, ::step])) * step
        voxels = voxels[:, :: 1 + voxels.shape[1] // PROBE_VOXELS]
        places = first.affine[:3, :3] @ voxels + first.affine[:3, 3:]
        values = np.nan_to_num(first.data[tuple(voxels)], posinf=0, neginf=0)
        others = _nearest(second, places, beyond)
        # Too few voxels, or a constant image, are errors of their own.
        if len(values) < 4 * _VOXELS_PER_CELL or np.ptp(np.nan_to_num(others)) == 0:
            return None
        bins = _bins(len(values))
        rows = np.searchsorted(_cuts(values, bins), values)
        return cls(places, rows, second, beyond, _cuts(others, bins))

    @cached_property
    def columns(self) -> Ints:
        return np.searchsorted(self.cuts, _nearest(self.second, self.places, self.beyond))

    @cached_property
    def information(self) -> float:
        return _information(self.rows, self.columns, len(self.cuts) + 1)

    def compare(self, points: Floats) -> tuple[float, float]:
        """The information in the probes that stay in view, before and after a move to `points`."""
        moved, bins = _nearest(self.second, points, self.beyond), len(self.cuts) + 1
        both = np.isfinite(moved)
        if both.mean() <= 0.5:
            return 0, 0
        before = _information(self.rows[both], self.columns[both], bins)
        return before, _information(self.rows[both], np.searchsorted(self.cuts, moved[both]), bins)

    def better_move(self, distances: Sequence[float]) -> str:
        chance = _chance(len(self.cuts) + 1, len(self.rows))
        for move, points in _moves(self.places, distances):
            before, after = self.compare(points)
            if after > max(MAX_GAIN_FROM_MOVE * before, before + chance):
                return f"they match better when one is {move}"
        return ""


def _shared_detail(first: Volume, second: Volume, places: Floats) -> float:
    """The mutual information of the two scans' changes over `DETAIL` mm, along any axis."""
    ends = places + DETAIL * np.eye(3)[:, np.arange(places.shape[1]) % 3]
    values = np.array([[_nearest(v, p, np.nan) for p in (places, ends)] for v in (first, second)])
    # The edge of a skull-stripped scan is no anatomy.
    changes = np.diff(values, axis=1)[:, 0, (np.isfinite(values) & (values != 0)).all(axis=(0, 1))]
    if changes.shape[1] < 4 * _VOXELS_PER_CELL:
        return np.inf
    bins = _bins(changes.shape[1])
    rows, columns = (np.searchsorted(_cuts(change, bins), change) for change in changes)
    return _information(rows, columns, bins)


def _bins(count: int) -> int:
    return int(np.clip(np.sqrt(count / _VOXELS_PER_CELL), 2, _MAX_BINS))


def _moves(places: Floats, distances: Sequence[float]) -> Iterator[tuple[str, Floats]]:
    """`places` mirrored in each axis, shifted along it and turned about it."""
    centre = places.mean(axis=1, keepdims=True)
    for axis in np.eye(3)[:, :, None]:
        yield "mirrored", places - 2 * axis * (places - centre)
    for corner in 2 * np.indices((2, 2, 2)).reshape(3, 8).T - 1:
        yield f"moved by {distances[0]:g} mm", places + distances[0] * corner[:, None] / 3**0.5
    for distance in distances:
        for axis in _DIRECTIONS:
            yield f"moved by {distance:g} mm", places + distance * axis
            radial = places - centre - axis * (axis.T @ (places - centre))
            angle = distance / max(np.sqrt((radial**2).sum(axis=0).mean()), distance)
            turn = (np.cos(angle) - 1) * radial + np.sin(angle) * np.cross(axis, radial, axis=0)
            yield f"turned by {np.degrees(angle):.0f} degrees", places + turn


def _nearest(volume: Volume, points: Floats, beyond: float) -> Floats:
    """Interpolation would average noise away, and so favour a half-voxel move."""
    to_voxels = np.linalg.inv(volume.affine)[:3]
    indices = np.rint(to_voxels[:, :3] @ points + to_voxels[:, 3:]).astype(np.intp)
    clipped = np.clip(indices, 0, np.array(volume.data.shape)[:, None] - 1)
    return np.where((indices == clipped).all(axis=0), volume.data[tuple(clipped)], beyond)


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
