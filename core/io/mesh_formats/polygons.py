"""From the polygons and strips of mesh files to arrays of triangles."""

import numpy as np

from anamode.core.arrays import Array, Ints
from anamode.core.errors import AnamodeError

# Ten million triangles is a real mesh; these leave room above it.
MAX_VERTICES = 50_000_000
MAX_TRIANGLES = 100_000_000
NO_FACES = np.empty((0, 3), np.int64)


def check_counts(vertices: int, faces: int) -> None:
    if not (0 <= vertices <= MAX_VERTICES and 0 <= faces <= MAX_TRIANGLES):
        raise AnamodeError(
            f"it claims {vertices:,} vertices and {faces:,} faces; the limits are "
            f"{MAX_VERTICES:,} and {MAX_TRIANGLES:,}."
        )


def triangulate(corners: Array, sizes: Ints, strips: bool = False) -> Ints:
    """(F, 3) from consecutive polygons, each as a fan, or from triangle strips."""
    if sizes.sum() != len(corners) or sizes.min(initial=3) < 3:
        raise ValueError("a face is incomplete, or has fewer than three corners")
    if corners.dtype.kind == "f" and (corners % 1 != 0).any():
        raise ValueError("a face's corner is not a whole number")
    if len(corners) == 3 * len(sizes):
        return corners.reshape(-1, 3).astype(np.int64)
    counts = sizes.astype(np.int64) - 2
    start = np.repeat(np.cumsum(sizes) - sizes, counts).astype(np.int64)
    step = np.arange(len(start)) - np.repeat(np.cumsum(counts) - counts, counts)
    picks = (step + step % 2, step + 1 - step % 2) if strips else (0 * step, step + 1)
    faces: Ints = corners[start[:, None] + np.stack([*picks, step + 2], axis=1)].astype(np.int64)
    if strips:  # a strip repeats a vertex to turn or to jump, which makes no triangle
        faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    return faces
