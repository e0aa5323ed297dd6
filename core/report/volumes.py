"""Label volumes in slices, over a scan if there is one."""

from collections.abc import Iterator, Mapping

import numpy as np

from anamode.core.errors import AnamodeError
from anamode.core.image.grids import on_same_grid
from anamode.core.image.volume import Volume
from anamode.core.image.voxels import label_counts
from anamode.core.report.canvas import printable
from anamode.core.report.slices import draw_slices

_MOST_LABELS = 300
# In a label image, at least this share of the labelled voxels have the next voxel's label.
_LEAST_ALIKE = 0.5


def volume_pictures(volumes: Mapping[str, Volume]) -> Iterator[bytes]:
    """A PNG of each label volume over the first scan. With no labels, one of each scan."""
    for name, volume in volumes.items():
        if volume.data.ndim != 3 or not np.nan_to_num(volume.data).any():
            raise AnamodeError(f"{name}: it is empty or not 3-D, so there is nothing to draw.")
    labelled = {name: volume for name, volume in volumes.items() if _holds_labels(volume)}
    scans = {name: volume for name, volume in volumes.items() if name not in labelled}
    scan = next(iter(scans.values()), None)
    for name, volume in labelled.items():
        counts = label_counts(volume.data.astype(np.int32))
        counts |= {s.number: int((s.layer == s.value).sum()) for s in volume.segments}
        names = {each.number: each.name for each in volume.segments if each.name}
        numbers, voxel_ml = sorted(counts), abs(np.linalg.det(volume.affine)) / 1000
        captions = [f"{names.get(n, n)}: {counts[n] * voxel_ml:,.4g} ml" for n in numbers]
        labels = np.searchsorted(numbers, volume.data, "right")
        under = on_same_grid(scan, volume) if scan else (labels > 0).view(np.uint8)
        yield draw_slices(
            under, labels, volume.affine, list(map(printable, captions)), printable(name)
        )
    for name, volume in list(scans.items())[bool(labelled) :]:
        inside = (np.nan_to_num(volume.data) != 0).view(np.uint8)
        yield draw_slices(volume.data, inside, volume.affine, ["not zero"], printable(name))


def _holds_labels(volume: Volume) -> bool:
    values = volume.data.ravel("K")
    inside = np.flatnonzero(values[:-1])
    if volume.segments or not len(inside):
        return bool(volume.segments)
    found = np.unique(values[inside]).astype(float)
    whole = len(found) <= _MOST_LABELS and (found == np.clip(np.rint(found), 1, 2**31 - 1)).all()
    return bool(
        whole and (len(found) <= 2 or np.mean(values[inside] == values[inside + 1]) >= _LEAST_ALIKE)
    )
