"""The surface cells of Gmsh and Medit files, through meshio."""

import io
import re
from contextlib import redirect_stderr
from pathlib import Path

import meshio
import numpy as np

from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats import polygons, text
from anamode.core.mesh import Mesh

# Each format's own reader raises, where `meshio.read` would print and exit.
_READERS = {".msh": meshio.gmsh.read, ".mesh": meshio.medit.read}


def read(path: Path) -> Mesh:
    suffix, content = path.suffix.lower(), path.read_bytes()
    if suffix == ".msh" and b"$EndElements" not in content:
        raise ValueError("it has no complete $Elements section")
    if suffix == ".mesh" and not re.search(rb"(?m)^\s*End\b", content):
        raise ValueError("it has no End line")
    with redirect_stderr(io.StringIO()):  # remarks on tags and keywords that are not needed here
        grid = _READERS[suffix](str(path))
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
