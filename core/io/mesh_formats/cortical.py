"""GIFTI and FreeSurfer surfaces, through nibabel."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np

from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats import polygons
from anamode.core.mesh import Mesh

FREESURFER_MAGIC = b"\xff\xff\xfe"


def read_gifti(path: Path) -> Mesh:
    from nibabel.gifti.gifti import GiftiImage

    content = path.read_bytes()
    image: Any = GiftiImage.from_bytes(
        gzip.decompress(content) if path.suffix.lower() == ".gz" else content
    )
    points, faces = (image.get_arrays_from_intent(name) for name in ("pointset", "triangle"))
    if len(points) != 1 or len(faces) != 1 or faces[0].data.shape[1:] != (3,):
        raise AnamodeError("this GIFTI file does not hold one surface of points and triangles.")
    corners = faces[0].data
    triangles = polygons.triangulate(corners.ravel(), np.full(len(corners), 3))
    return Mesh(points[0].data.astype(float), triangles, "RAS")


def read_freesurfer(path: Path) -> Mesh:
    from nibabel.freesurfer.io import read_geometry

    points, faces = read_geometry(path)
    return Mesh(points.astype(float), faces.astype(np.int64), "RAS")
