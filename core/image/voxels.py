"""Elementary facts of masks and label maps."""

import numpy as np

from anamode.core.arrays import Array, Ints

# Up to this label, a comparison for each is quicker than one sort or histogram.
FEW_LABELS = 16


def bounding_box(image: Array) -> tuple[slice, ...]:
    """The least box that holds every non-zero voxel of a 3-D image that has one."""
    if abs(image.strides[0]) < abs(image.strides[2]):  # reduce along memory, not across it
        return bounding_box(image.T)[::-1]
    shadow = np.asarray(image.any(axis=0))
    reached = (image.any(axis=(1, 2)), shadow.any(axis=1), shadow.any(axis=0))
    return tuple(slice(int(run[0]), int(run[-1]) + 1) for run in map(np.flatnonzero, reached))


def label_counts(labels: Ints) -> dict[int, int]:
    """How many voxels have each label above 0 that occurs."""
    highest = int(labels.max(initial=0))
    if highest <= FEW_LABELS:
        counts = {label: int(np.count_nonzero(labels == label)) for label in range(1, highest + 1)}
        return {label: count for label, count in counts.items() if count}
    values, numbers = np.unique(labels[labels > 0], return_counts=True)
    return dict(zip(values.tolist(), numbers.tolist(), strict=True))
