"""Wavefront OBJ, OFF and point lists: positions and faces only, in the file's order.

Parsed here because the libraries split vertices at texture seams or refuse colours and quads.
"""

import re

import numpy as np

from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats import polygons
from anamode.core.mesh import Mesh

_COMMENT_BYTES = 2048


def parse_obj(content: bytes) -> Mesh:
    if re.match(rb"\s*P\s+[\d.]+\s+[\d.]+\s", content):
        raise AnamodeError(
            "this is an MNI surface, not a Wavefront OBJ. Convert it to PLY, VTK or GIFTI."
        )
    joined = re.sub(rb"\\\r?\n", b" ", content) if b"\\" in content else content
    lines = polygons.content_lines(joined.replace(b"\t", b" "))
    is_vertex = [line.startswith(b"v ") for line in lines]
    points = polygons.number_rows([line for line in lines if line[:2] == b"v "], range(1, 4))
    rows = [row for row, line in enumerate(lines) if line[:2] == b"f " or line == b"f"]
    if not rows:
        raise ValueError("it has no faces; a bare point list belongs in a .particles file")
    # A corner is "vertex/texture/normal". No index is 0, so 0 can mark where each face starts.
    listed = re.sub(rb"/\S*|#.*", b"", b"\n".join(b"0" + lines[row][1:] for row in rows))
    indices = np.array(listed.split(), np.int64)
    if np.count_nonzero(indices == 0) != len(rows):
        raise AnamodeError("a face names vertex 0, but OBJ numbers vertices from 1.")
    sizes = np.diff(np.flatnonzero(np.r_[indices == 0, True])) - 1
    corners = indices[indices != 0]
    vertices_so_far = np.repeat(np.cumsum(is_vertex)[rows], sizes)
    faces = polygons.triangulate(
        np.where(corners < 0, vertices_so_far + corners, corners - 1), sizes
    )
    polygons.check_last_face(content, faces)
    _check_obj_is_whole(content, len(points), len(faces), len(np.unique(faces)))
    return Mesh(points, faces, polygons.space_tag(content[:_COMMENT_BYTES]))


def _check_obj_is_whole(content: bytes, vertices: int, faces: int, used: int) -> None:
    """OBJ has no counts and no end mark, so a cut shows only by what it leaves behind."""
    declared = re.search(rb"# Faces: (\d+)", content[:_COMMENT_BYTES])
    if declared and faces < int(declared[1]):
        raise ValueError(f"its heading declares {int(declared[1])} faces, and it has {faces}")
    if used < vertices and not content.endswith((b"\n", b"\r")):
        raise ValueError(f"it stops in mid-line, with {vertices - used} vertices still unused")


def parse_off(content: bytes) -> Mesh:
    lines = polygons.content_lines(content)
    heading = re.fullmatch(rb"(?:ST|C|N)*OFF\s*([\d\s]*)(?:#.*)?", lines[0])
    if not heading:
        raise ValueError("it does not start with OFF")
    counts, body = (heading[1], lines[1:]) if heading[1] else (lines[1], lines[2:])
    vertices, faces = map(int, counts.split()[:2])
    polygons.check_counts(vertices, faces)
    if len(body) != vertices + faces:
        raise ValueError(f"it declares {vertices + faces} vertices and faces, and has {len(body)}")
    triangles = polygons.counted_faces(body[vertices:])
    polygons.check_last_face(content, triangles)
    points = polygons.number_rows(body[:vertices], range(3))
    return Mesh(points, triangles, polygons.space_tag(content[:_COMMENT_BYTES]))


def parse_points(content: bytes) -> Mesh:
    lines = polygons.content_lines(content)
    if not lines:
        raise ValueError("it has no points")
    points = np.loadtxt(lines, ndmin=2, encoding="latin-1")
    if points.shape[1] != 3:
        raise ValueError(f"its lines have {points.shape[1]} numbers, not x, y and z")
    return Mesh(points, polygons.NO_FACES, polygons.space_tag(content[:_COMMENT_BYTES]))


def encode_obj(mesh: Mesh) -> bytes:
    heading = f"# {polygons.banner(mesh.space)}\n# Faces: {len(mesh.faces)}\n"
    vertices = "v %r %r %r\n" * len(mesh.points) % tuple(mesh.points.ravel().tolist())
    faces = "f %d %d %d\n" * len(mesh.faces) % tuple((mesh.faces + 1).ravel().tolist())
    return (heading + vertices + faces).encode()


def encode_points(mesh: Mesh) -> bytes:
    return ("%r %r %r\n" * len(mesh.points) % tuple(mesh.points.ravel().tolist())).encode()
