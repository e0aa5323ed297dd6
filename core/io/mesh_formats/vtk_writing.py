"""Writing VTP, and legacy POLYDATA 4.2, the newest version that older ITK and 3D Slicer read.

A legacy file is a few headings between big-endian arrays. VTK's own writer takes several times as
long over each mesh, and longer to import than most commands take to run.
"""

from collections.abc import Iterator, Mapping
from urllib.parse import quote

import numpy as np

from anamode.core.arrays import Array
from anamode.core.io.mesh_formats import tags
from anamode.core.io.outputs import Piece
from anamode.core.mesh import Mesh

_TYPES = {"int": ">i4", "float": ">f4", "double": ">f8"}


def encode_cells(mesh: Mesh) -> tuple[Piece, ...]:
    """The triangles, or a vertex cell for each point of a bare list."""
    kind, corners = (
        ("POLYGONS", mesh.faces)
        if len(mesh.faces)
        else ("VERTICES", np.arange(len(mesh.points))[:, None])
    )
    cells = np.empty((len(corners), corners.shape[1] + 1), np.int32)
    cells[:, 0], cells[:, 1:] = corners.shape[1], corners
    return _section(f"{kind} {len(cells)} {cells.size}", cells, "int")


def encode_legacy(mesh: Mesh, cells: tuple[Piece, ...], mark: str = "") -> Iterator[Piece]:
    """The whole file, given `encode_cells` of any mesh with these faces; `mark` joins its title."""
    title, (on_cells, shown) = f"{tags.banner(mesh)} {mark}".strip(), mesh.colouring
    yield f"# vtk DataFile Version 4.2\n{title}\nBINARY\nDATASET POLYDATA\n".encode()
    yield from _field(mesh.field_data)
    yield from _section(f"POINTS {len(mesh.points)} double", mesh.points, "double")
    yield from cells
    heading = f"CELL_DATA {len(mesh.faces) or len(mesh.points)}"
    yield from _attributes(heading, mesh.cell_data, shown if on_cells else None)
    heading = f"POINT_DATA {len(mesh.points)}"
    yield from _attributes(heading, mesh.point_data, None if on_cells else shown)


def _attributes(heading: str, arrays: Mapping[str, Array], shown: str | None) -> Iterator[Piece]:
    """`shown` names the array that viewers colour by."""
    rest = dict(arrays)
    if rest:
        yield f"{heading}\n".encode()
    if shown:
        values = rest.pop(shown)
        heading = f"SCALARS {quote(shown)} {_type(values)}\nLOOKUP_TABLE default"
        yield from _section(heading, values, _type(values))
    if "vectors" in rest:
        values = rest.pop("vectors")
        yield from _section(f"VECTORS vectors {_type(values)}", values, _type(values))
    yield from _field(rest)


def _field(arrays: Mapping[str, Array]) -> Iterator[Piece]:
    if arrays:
        yield f"FIELD FieldData {len(arrays)}\n".encode()
    for name, values in arrays.items():
        heading = f"{quote(name)} {values[0].size} {len(values)} {_type(values)}"
        yield from _section(heading, values, _type(values))


def _section(heading: str, values: Array, kind: str) -> tuple[Piece, ...]:
    return f"{heading}\n".encode(), values.astype(_TYPES[kind], order="C").data, b"\n"


def _type(values: Array) -> str:
    """Legacy readers differ on the width of a 64-bit integer, so all integers are 32-bit."""
    return "int" if values.dtype.kind in "iub" else "float" if values.itemsize == 4 else "double"


def encode_xml(mesh: Mesh) -> bytes:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkStringArray
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    from anamode.core.mesh.polydata import polydata

    data = polydata(mesh.points, mesh.faces)
    for attributes, arrays in (
        (data.GetPointData(), mesh.point_data),
        (data.GetCellData(), mesh.cell_data),
        (data.GetFieldData(), mesh.field_data),
    ):
        for name, values in arrays.items():
            array = numpy_to_vtk(values.astype(_TYPES[_type(values)][1:]), deep=True)
            array.SetName(name)
            attributes.AddArray(array)
    for name, value in tags.tags(mesh).items():
        tag = vtkStringArray()
        tag.SetName(name)
        tag.InsertNextValue(value)
        data.GetFieldData().AddArray(tag)
    on_cells, shown = mesh.colouring
    if shown:
        (data.GetCellData() if on_cells else data.GetPointData()).SetActiveScalars(shown)
    if "vectors" in mesh.point_data:
        data.GetPointData().SetActiveVectors("vectors")
    writer = vtkXMLPolyDataWriter()
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    writer.SetInputData(data)
    writer.WriteToOutputStringOn()
    writer.Write()
    content: str | bytes = writer.GetOutputString()  # a str whenever the bytes are valid UTF-8
    return content.encode() if isinstance(content, str) else content
