"""From the polygons, strips and text numbers of mesh files to arrays of triangles."""

import re

import numpy as np

from anamode.core.arrays import Floats, Ints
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


def triangulate(corners: Ints, sizes: Ints, strips: bool = False) -> Ints:
    """(F, 3) from consecutive polygons, each as a fan, or from triangle strips."""
    if sizes.sum() != len(corners) or sizes.min(initial=3) < 3:
        raise ValueError("a face has fewer than three corners")
    if len(corners) == 3 * len(sizes):
        return corners.reshape(-1, 3).astype(np.int64)
    counts = sizes.astype(np.int64) - 2
    start = np.repeat(np.cumsum(sizes) - sizes, counts).astype(np.int64)
    step = np.arange(len(start)) - np.repeat(np.cumsum(counts) - counts, counts)
    picks = (step + step % 2, step + 1 - step % 2) if strips else (0 * step, step + 1)
    return corners[start[:, None] + np.stack([*picks, step + 2], axis=1)].astype(np.int64)


def number_rows(lines: list[bytes], columns: range) -> Floats:
    """(lines, columns) of numbers; whatever follows them on a line is ignored."""
    if not lines:
        return np.empty((0, len(columns)))
    return np.loadtxt(lines, usecols=columns, ndmin=2, encoding="latin-1")


def counted_faces(lines: list[bytes]) -> Ints:
    """Triangles from lines of the form "n i1 ... in", which may go on with colours."""
    if all(line.startswith(b"3 ") for line in lines):
        return np.loadtxt(lines, np.int64, usecols=(1, 2, 3), ndmin=2) if lines else NO_FACES
    rows = [line.split() for line in lines]
    corners = [int(word) for row in rows for word in row[1 : 1 + int(row[0])]]
    return triangulate(np.array(corners), np.array([int(row[0]) for row in rows]))


def content_lines(text: bytes) -> list[bytes]:
    """The lines that are neither blank nor comments, stripped."""
    lines = map(bytes.strip, text.removeprefix(b"\xef\xbb\xbf").splitlines())
    return [line for line in lines if line and line[0] != ord("#")]


def space_tag(header: bytes) -> str:
    """3D Slicer's coordinate tag, as it appears in a header or a comment."""
    match = re.search(rb"SPACE=(LPS|RAS)", header)
    return match[1].decode() if match else ""


def banner(space: str) -> str:
    return f"anamode output. SPACE={space}" if space else "anamode output."


def check_last_face(text: bytes, faces: Ints) -> None:
    """Catch text that was cut inside its last index, which leaves a valid but wrong triangle."""
    if len(faces) < 2 or not text[-1:].isdigit():
        return
    *others, last = faces[-1]
    around = faces[:-1][(faces[:-1] == last).any(axis=1)]
    if last in others or (len(around) and not np.isin(others, around).any()):
        raise ValueError("it stops in the middle of its last face")
