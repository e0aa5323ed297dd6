"""Bare point lists, as ShapeWorks writes them: x, y and z on each line."""

from anamode.core.io.mesh_formats import polygons, tags, text
from anamode.core.mesh import Mesh


def parse(content: bytes) -> Mesh:
    lines = text.content_lines(content)
    if not lines:
        raise ValueError("it has no points")
    points = text.number_rows(lines)
    if points.shape[1] != 3:
        raise ValueError(f"its lines have {points.shape[1]} numbers, not x, y and z")
    return tags.tagged(Mesh(points, polygons.NO_FACES), content)


def encode(mesh: Mesh) -> bytes:
    return ("%r %r %r\n" * len(mesh.points) % tuple(mesh.points.ravel().tolist())).encode()
