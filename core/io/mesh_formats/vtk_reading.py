"""Legacy VTK, VTP and VTU, through VTK's own readers."""

import codecs
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonDataModel import VTK_POLYGON, VTK_QUAD, VTK_TRIANGLE, VTK_TRIANGLE_STRIP

from anamode.core.arrays import Array, Ints
from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats import polygons, tags, text
from anamode.core.mesh import Mesh

_HEADER_BYTES = 1024
# Of VTK's cell types, those up to this are vertices and lines, which a surface may carry.
_LAST_LINE_TYPE = 4
_SOLID_TYPES = range(10, 17)


def read_legacy(path: Path) -> Mesh:
    from vtkmodules.vtkIOLegacy import vtkPolyDataReader, vtkUnstructuredGridReader

    content = path.read_bytes()
    header = content[:_HEADER_BYTES]
    is_grid = re.search(rb"(?i)DATASET\s+UNSTRUCTURED_GRID", header)
    is_text = re.search(rb"(?im)^\s*ascii\s", header)
    _check_declared(content, rb"\nPOINTS (\d+)", rb"\n(?:POLYGONS|CELLS) (\d+)")
    reader = vtkUnstructuredGridReader() if is_grid else vtkPolyDataReader()
    if is_text:  # VTK refuses a byte-order mark, and drops a last number that nothing follows
        mended = content.removeprefix(codecs.BOM_UTF8) + b"\n"
        reader.ReadFromInputStringOn()
        reader.SetBinaryInputString(mended, len(mended))
    else:
        reader.SetFileName(os.fsencode(path))
    for kind in ("Scalars", "Vectors", "Normals", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    reader.Update()
    mesh = _to_mesh(reader.GetOutput(), tags.space_tag(header))
    if is_text and not is_grid:
        text.check_last_face(content, mesh.faces)
    return mesh


def read_xml(path: Path) -> Mesh:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLUnstructuredGridReader

    content = path.read_bytes()
    if b"</VTKFile>" not in content[-_HEADER_BYTES:]:
        raise ValueError("it does not end with </VTKFile>")
    _check_declared(content, rb'NumberOfPoints="(\d+)', rb'NumberOf(?:Polys|Cells)="(\d+)')
    is_grid = b'"UnstructuredGrid"' in content[:_HEADER_BYTES]
    reader = vtkXMLUnstructuredGridReader() if is_grid else vtkXMLPolyDataReader()
    reader.SetFileName(os.fsencode(path))
    reader.Update()
    return _to_mesh(reader.GetOutput(), "")


def _check_declared(content: bytes, points: bytes, faces: bytes) -> None:
    """Hold the counts that these patterns find to the limits, before VTK allocates for them."""
    found = (re.search(pattern, content) for pattern in (points, faces))
    polygons.check_counts(*(int(match[1]) if match else 0 for match in found))


def _to_mesh(data: Any, space: str) -> Mesh:
    if not data.GetNumberOfPoints() or not data.GetNumberOfCells():
        raise ValueError("it has no faces")
    if data.IsA("vtkPolyData"):
        parts = [
            polygons.triangulate(*_cells(data.GetPolys())),
            polygons.triangulate(*_cells(data.GetStrips()), strips=True),
        ]
    else:
        parts = _grid_triangles(data)
    tag = data.GetFieldData().GetAbstractArray("SPACE")
    if isinstance(tag, vtkStringArray) and tag.GetNumberOfValues():
        space = tags.space_tag(f"SPACE={tag.GetValue(0)}".encode()) or space
    return Mesh(
        vtk_to_numpy(data.GetPoints().GetData()).astype(float),
        np.concatenate(parts),
        space,
        mirrored=bool(np.any(_arrays(data.GetFieldData()).get("mirrored", 0))),
        point_data=_arrays(data.GetPointData()),
    )


def _cells(cells: Any) -> tuple[Ints, Ints]:
    """The cells' corners run together, and how many each cell has."""
    if not cells.GetNumberOfCells():
        return np.empty(0, np.int64), np.empty(0, np.int64)
    corners = np.asarray(vtk_to_numpy(cells.GetConnectivityArray()))
    return corners, np.diff(vtk_to_numpy(cells.GetOffsetsArray()))


def _grid_triangles(grid: Any) -> list[Ints]:
    corners, sizes = _cells(grid.GetCells())
    types = np.fromiter(map(grid.GetCellType, range(len(sizes))), int)
    is_polygon = np.isin(types, (VTK_TRIANGLE, VTK_QUAD, VTK_POLYGON))
    is_strip = types == VTK_TRIANGLE_STRIP
    is_other = ((types > 0) & (types <= _LAST_LINE_TYPE)) | np.isin(types, _SOLID_TYPES)
    if not (is_polygon | is_strip).any() or not (is_polygon | is_strip | is_other).all():
        raise AnamodeError(
            f"its cells are of VTK types {', '.join(map(str, np.unique(types)))}; a surface of "
            "triangles or polygons was expected. ParaView's Extract Surface makes one."
        )
    return [
        polygons.triangulate(corners[np.repeat(chosen, sizes)], sizes[chosen], strips)
        for chosen, strips in ((is_polygon, False), (is_strip, True))
    ]


def _arrays(attributes: Any) -> dict[str, Array]:
    """The numeric arrays by name; bit arrays have no NumPy form."""
    arrays = (attributes.GetArray(index) for index in range(attributes.GetNumberOfArrays()))
    return {
        str(array.GetName()): np.array(vtk_to_numpy(array))
        for array in arrays
        if array is not None and not array.IsA("vtkBitArray")
    }
