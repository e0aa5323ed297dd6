"""Wavefront OBJ: positions and faces only, in the file's order.

Parsed here because VTK's reader splits vertices at texture seams, and meshio's fails on them.
"""

import re

import numpy as np

from anamode.core.arrays import Ints
from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats import polygons, tags, text
from anamode.core.mesh import Mesh

_HEADING_BYTES = 2048


def parse(content: bytes) -> Mesh:
    if re.match(rb"\s*P\s+[\d.]+\s+[\d.]+\s", content):
        raise AnamodeError(
            "this is an MNI surface, not a Wavefront OBJ. Convert it to PLY, VTK or GIFTI."
        )
    statements = _statements(content)
    points = text.number_rows(re.findall(rb"\nv\b(.*)", statements), range(3))
    corners, sizes = _corners(re.findall(rb"\nf\b(.*)", statements))
    if corners.min() < 0:  # these count back from the latest vertex
        is_vertex = np.array(re.findall(rb"\n([vf])\b", statements)) == b"v"
        so_far = np.repeat(np.cumsum(is_vertex)[~is_vertex], sizes)
        corners = np.where(corners < 0, so_far + corners + 1, corners)
    faces = polygons.triangulate(corners - 1, sizes)
    _check_is_whole(content, len(points), len(sizes), faces)
    if scale := re.search(
        rb"#.*\b1\W+unit\W+([\d.eE+-]+)\W*mm", content[:_HEADING_BYTES]
    ):  # Mimics
        points *= float(scale[1])
    return tags.tagged(Mesh(points, faces), content)


def _statements(content: bytes) -> bytes:
    """The text with each statement on one line, directly after a line feed."""
    lines = b"\n" + text.plain(content).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\\" in lines:  # a backslash continues a vertex or a face, but may end a Windows path
        lines = re.sub(rb"(?<=[\d \t])\\\n(?=[ \t]*[-+.\d])", b" ", lines)
    return re.sub(rb"\n[ \t]+", b"\n", lines)


def _corners(lines: list[bytes]) -> tuple[Ints, Ints]:
    """The faces' vertex numbers run together, and how many each face has."""
    if not lines:
        raise ValueError("it has no faces; a bare point list belongs in a .particles file")
    # No vertex is number 0, so 0 can mark where each face starts.
    listed = b"0 " + b"\n0 ".join(lines)
    listed = re.sub(rb"/\S*", b"", re.sub(rb"#.*", b"", listed))  # "vertex/texture/normal"
    numbers = text.number_rows([listed.replace(b"\n", b" ")], kind=np.int64)[0]
    starts = np.flatnonzero(numbers == 0)
    if len(starts) != len(lines):
        raise AnamodeError("a face names vertex 0, but OBJ numbers vertices from 1.")
    if len(starts) == len(numbers):
        raise ValueError("its faces have no corners")
    return numbers[numbers != 0], np.diff(starts, append=len(numbers)) - 1


def _check_is_whole(content: bytes, vertices: int, face_lines: int, faces: Ints) -> None:
    """OBJ has no counts and no end mark, so a cut shows only by what it leaves behind."""
    declared = re.search(rb"# Faces: (\d+)", content[:_HEADING_BYTES])  # MeshLab's, and ours
    if declared and face_lines < int(declared[1]):
        raise ValueError(f"its heading declares {int(declared[1])} faces, and it has {face_lines}")
    if not content.endswith((b"\n", b"\r")):
        text.check_last_face(content, faces)
        if (unused := vertices - len(np.unique(faces))) > 0:
            raise text.cut_off(f"{unused} of its vertices are in no face")


def encode(mesh: Mesh) -> bytes:
    heading = f"# {tags.banner(mesh)}\n# Faces: {len(mesh.faces)}\n"
    vertices = "v %r %r %r\n" * len(mesh.points) % tuple(mesh.points.ravel().tolist())
    faces = "f %d %d %d\n" * len(mesh.faces) % tuple((mesh.faces + 1).ravel().tolist())
    return (heading + vertices + faces).encode()
