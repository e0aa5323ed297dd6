"""Geomview OFF: positions and faces only.

Parsed here because VTK and meshio both refuse the variants with colours or normals.
"""

import re

import numpy as np

from anamode.core.arrays import Ints
from anamode.core.io.mesh_formats import polygons, tags, text
from anamode.core.mesh import Mesh


def parse(content: bytes) -> Mesh:
    lines = text.content_lines(content)
    heading = len(lines) > 1 and re.fullmatch(rb"(?:ST|C|N)*OFF([\d\s]*)(?:#.*)?", lines[0])
    if not heading:
        raise ValueError("it does not start with OFF and its counts")
    counts, body = (heading[1], lines[1:]) if heading[1].strip() else (lines[1], lines[2:])
    vertices, faces = map(int, counts.split()[:2])
    polygons.check_counts(vertices, faces)
    if len(body) != vertices + faces:
        raise ValueError(f"it declares {vertices + faces} vertices and faces, and has {len(body)}")
    triangles = _triangles(body[vertices:])
    text.check_last_face(content, triangles)
    return tags.tagged(Mesh(text.number_rows(body[:vertices], range(3)), triangles), content)


def _triangles(lines: list[bytes]) -> Ints:
    """From lines of the form "n i1 ... in", which may go on with colours."""
    if all(line.startswith(b"3 ") for line in lines):
        return text.number_rows(lines, range(1, 4), np.int64)
    rows = [line.split() for line in lines]
    corners = [int(word) for row in rows for word in row[1 : 1 + int(row[0])]]
    return polygons.triangulate(
        np.array(corners, np.int64), np.array([int(row[0]) for row in rows], np.int64)
    )
