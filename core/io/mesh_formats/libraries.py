"""The formats that a library reads: GIFTI and FreeSurfer by nibabel, Gmsh and Medit by meshio."""

import io
import re
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np

from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats import polygons, text
from anamode.core.mesh import Mesh

# Triangles; quads; and older quads, whose mark FreeSurfer's curvature files share.
FREESURFER_MAGIC = (b"\xff\xff\xfe", b"\xff\xff\xfd", b"\xff\xff\xff")


def read_gifti(path: Path) -> Mesh:
    from nibabel.gifti.gifti import GiftiImage

    image: Any = GiftiImage.from_filename(path, mmap=False)
    points, faces = (image.get_arrays_from_intent(name) for name in ("pointset", "triangle"))
    if len(points) != 1 or len(faces) != 1 or faces[0].data.shape[1:] != (3,):
        raise AnamodeError("this GIFTI file does not hold one surface of points and triangles.")
    corners = faces[0].data
    triangles = polygons.triangulate(corners.ravel(), np.full(len(corners), 3))
    return Mesh(points[0].data.astype(float), triangles, "RAS")


def read_freesurfer(path: Path) -> Mesh:
    from nibabel.freesurfer.io import read_geometry

    with path.open("rb") as file:
        magic, vertices, quads = file.read(3), *(int.from_bytes(file.read(3)) for _ in range(2))
    if magic == FREESURFER_MAGIC[2] and path.stat().st_size != 9 + 6 * vertices + 12 * quads:
        raise AnamodeError("it seems to hold FreeSurfer's values for each vertex, not a surface.")
    points, faces = read_geometry(path)
    return Mesh(points.astype(float), faces.astype(np.int64), "RAS")


def read_finite_elements(path: Path) -> Mesh:
    """The surface cells of a Gmsh or Medit file."""
    import meshio

    suffix, content = path.suffix.lower(), path.read_bytes()
    if suffix == ".msh" and b"$EndElements" not in content:
        raise ValueError("it has no complete $Elements section")
    if suffix == ".mesh" and not re.search(rb"(?m)^\s*End\b", content):
        raise ValueError("it has no End line")
    with redirect_stderr(io.StringIO()):  # remarks on tags and keywords that are not needed here
        # Each format's own reader raises, where `meshio.read` would print and exit.
        grid = (meshio.gmsh if suffix == ".msh" else meshio.medit).read(str(path))
    blocks = [
        polygons.triangulate(block.data.ravel(), np.full(len(block.data), block.data.shape[1]))
        for block in grid.cells
        if block.type in ("triangle", "quad")
    ]
    if not blocks:
        kinds = ", ".join(sorted({block.type for block in grid.cells})) or "no"
        raise AnamodeError(f"it has {kinds} cells; a surface of triangles or quads was expected.")
    faces = np.concatenate(blocks)
    text.check_last_face(content, faces)
    return Mesh(grid.points.astype(float), faces)
