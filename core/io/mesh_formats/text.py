"""Lines and numbers, for the mesh formats that are text."""

import codecs

import numpy as np

from anamode.core.arrays import Array, Ints
from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats import polygons, tags
from anamode.core.mesh import Mesh


def plain(content: bytes) -> bytes:
    """`content` without a byte-order mark, if it is text at all."""
    if b"\0" in content:
        raise ValueError("it holds zero bytes, which ASCII and UTF-8 text do not")
    return content.removeprefix(codecs.BOM_UTF8)


def content_lines(content: bytes) -> list[bytes]:
    """The lines that are neither blank nor comments, stripped."""
    lines = filter(None, map(bytes.strip, plain(content).splitlines()))
    return [line for line in lines if line[:1] != b"#"] if b"#" in content else list(lines)


def number_rows(lines: list[bytes], columns: range | None = None, kind: type = float) -> Array:
    """A row for each line: these columns of its numbers, or all, if each line has as many."""
    # NumPy warns of input without numbers, and threads can't safely silence a warning.
    rows: Array = np.empty((0, len(columns or [0])), kind)
    if lines and lines[0].decode("latin-1").partition("#")[0].strip():
        rows = np.loadtxt(lines, kind, usecols=columns, ndmin=2, encoding="latin-1")
    if len(rows) != len(lines):
        raise ValueError("a line lacks its numbers")
    return rows


def check_last_face(content: bytes, faces: Ints) -> None:
    """Catch text that was cut inside its last index, which leaves a valid but wrong triangle."""
    if len(faces) < 2 or not content[-1:].isdigit():
        return
    *others, last = faces[-1]
    around = faces[:-1][(faces[:-1] == last).any(axis=1)]
    if last in others or (len(around) and not np.isin(others, around).any()):
        raise cut_off("its last face does not fit the surface")


def cut_off(sign: str) -> AnamodeError:
    return AnamodeError(
        f"it seems cut off: it stops in mid-line, and {sign}. Copy it again or, if it is whole, "
        "end it with a line break."
    )


def parse_points(content: bytes) -> Mesh:
    """A bare point list, as ShapeWorks writes it: x, y and z on each line."""
    lines = content_lines(content)
    if not lines:
        raise ValueError("it has no points")
    points = number_rows(lines)
    if points.shape[1] != 3:
        raise ValueError(f"its lines have {points.shape[1]} numbers, not x, y and z")
    return tags.tagged(Mesh(points, polygons.NO_FACES), content)


def encode_points(mesh: Mesh) -> bytes:
    return ("%r %r %r\n" * len(mesh.points) % tuple(mesh.points.ravel().tolist())).encode()
