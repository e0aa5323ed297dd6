"""Writing legacy VTK POLYDATA 4.2, the newest version that older ITK and 3D Slicer read.

The file is a few headings between big-endian arrays. VTK's own writer takes several times as
long over each mesh, and longer to import than most commands take to run.
"""

from collections.abc import Iterator, Mapping
from urllib.parse import quote

import numpy as np

from anamode.core.arrays import Array
from anamode.core.io.mesh_formats import tags
from anamode.core.mesh import Mesh

_TYPES = {"int": ">i4", "float": ">f4", "double": ">f8"}


def encode(mesh: Mesh) -> bytes:
    title = tags.banner(mesh.space)
    parts = [f"# vtk DataFile Version 4.2\n{title}\nBINARY\nDATASET POLYDATA\n".encode()]
    parts += _field({"mirrored": np.ones(1, int)} if mesh.mirrored else {})
    parts += _section(f"POINTS {len(mesh.points)} double", mesh.points, "double")
    kind, corners = (
        ("POLYGONS", mesh.faces)
        if len(mesh.faces)
        else ("VERTICES", np.arange(len(mesh.points))[:, None])
    )
    cells = np.full((len(corners), corners.shape[1] + 1), corners.shape[1], np.int32)
    cells[:, 1:] = corners
    parts += _section(f"{kind} {len(cells)} {cells.size}", cells, "int")
    parts += _attributes(f"CELL_DATA {len(cells)}", mesh.cell_data, colour=True)
    parts += _attributes(f"POINT_DATA {len(mesh.points)}", mesh.point_data, not mesh.cell_data)
    return b"".join(parts)


def _attributes(heading: str, arrays: Mapping[str, Array], colour: bool) -> Iterator[bytes]:
    """With `colour`, the first array of single values is the one that viewers colour by."""
    rest = dict(arrays)
    if rest:
        yield f"{heading}\n".encode()
    if colour and (name := next((name for name in rest if rest[name].ndim == 1), None)):
        values = rest.pop(name)
        heading = f"SCALARS {quote(name)} {_type(values)}\nLOOKUP_TABLE default"
        yield from _section(heading, values, _type(values))
    if "vectors" in rest:
        values = rest.pop("vectors")
        yield from _section(f"VECTORS vectors {_type(values)}", values, _type(values))
    yield from _field(rest)


def _field(arrays: Mapping[str, Array]) -> Iterator[bytes]:
    if arrays:
        yield f"FIELD FieldData {len(arrays)}\n".encode()
    for name, values in arrays.items():
        heading = f"{quote(name)} {values[0].size} {len(values)} {_type(values)}"
        yield from _section(heading, values, _type(values))


def _section(heading: str, values: Array, kind: str) -> tuple[bytes, bytes, bytes]:
    return f"{heading}\n".encode(), values.astype(_TYPES[kind]).tobytes(), b"\n"


def _type(values: Array) -> str:
    """Legacy readers differ on the width of a 64-bit integer, so all integers are 32-bit."""
    return "int" if values.dtype.kind in "iub" else "float" if values.itemsize == 4 else "double"
