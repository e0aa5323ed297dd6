"""GIFTI and FreeSurfer surfaces through nibabel, and unstructured grids through meshio."""

from pathlib import Path
from typing import Any

import numpy as np

from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats import polygons
from anamode.core.mesh import Mesh

FREESURFER_MAGIC = b"\xff\xff\xfe"
MESHIO_FORMATS = {".vtu": "vtu", ".msh": "gmsh", ".mesh": "medit", ".inp": "abaqus"}


def read_gifti(path: Path) -> Mesh:
    from nibabel.gifti.gifti import GiftiImage

    image: Any = GiftiImage.from_filename(path)
    points, faces = (image.get_arrays_from_intent(name) for name in ("pointset", "triangle"))
    if len(points) != 1 or len(faces) != 1:
        raise AnamodeError("this GIFTI file does not hold one surface of points and triangles.")
    return Mesh(points[0].data.astype(float), faces[0].data.astype(np.int64))


def read_freesurfer(path: Path) -> Mesh:
    from nibabel.freesurfer.io import read_geometry

    points, faces = read_geometry(path)
    return Mesh(points.astype(float), faces.astype(np.int64))


def read_with_meshio(path: Path) -> Mesh:
    import meshio

    # Each format's own reader raises, where `meshio.read` would print and exit.
    grid = getattr(meshio, MESHIO_FORMATS.get(path.suffix.lower(), "vtk")).read(str(path))
    faces = [
        polygons.triangulate(block.data.ravel(), np.full(len(block.data), block.data.shape[1]))
        for block in grid.cells
        if block.type in ("triangle", "quad", "polygon")
    ]
    if not faces:
        kinds = ", ".join(sorted({block.type for block in grid.cells})) or "no"
        raise AnamodeError(
            f"it has {kinds} cells; a surface of triangles or polygons was expected."
        )
    with path.open("rb") as file:
        space = polygons.space_tag(file.read(256))
    mirrored = bool(np.any(grid.field_data.get("mirrored", 0)))
    return Mesh(grid.points.astype(float), np.concatenate(faces), space, mirrored, grid.point_data)
