"""Legacy VTK, VTP and VTU, through VTK's own readers."""

import codecs
import locale
import os
import re
import threading
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringArray, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import VTK_POLYGON, VTK_QUAD, VTK_TRIANGLE, VTK_TRIANGLE_STRIP

from anamode.core.arrays import Array, Ints
from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats import polygons, tags, text
from anamode.core.mesh import Mesh

_HEADER_BYTES = 1024
# Of VTK's cell types, those up to this are vertices and lines, which a surface may carry.
_LAST_LINE_TYPE = 4
_SOLID_TYPES = range(10, 17)
# VTK leads a message with its own source line, and an object's address.
_DECORATION = re.compile(r"^.*, line \d+\s+(\w+ \((0x)?\w+\): )?")
_CELL_LIST = re.compile(rb"\n(?:POLYGONS|TRIANGLE_STRIPS|LINES|VERTICES|CELLS) (\d+) (\d+) *\r?\n")
_one_at_a_time = threading.Lock()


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
        _check_cell_lists(content)
        reader.SetFileName(os.fsencode(path))
    for kind in ("Scalars", "Vectors", "Normals", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    mesh = to_mesh(_output(reader), header)
    if not len(mesh.faces) and not content[-1:].isspace():
        raise text.cut_off("it has no faces")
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
    data = _output(reader)
    if not data.GetNumberOfCells() and b"<Polys" in content and b'NumberOfPolys="0"' not in content:
        raise ValueError("it does not say how many faces it has")
    return to_mesh(data)


def _output(reader: Any) -> Any:
    """On a damaged file VTK complains to its one output window, and returns part of the data."""
    with _one_at_a_time:
        callers, ours = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
        vtkOutputWindow.SetInstance(ours)
        language = locale.setlocale(locale.LC_ALL)  # VTK 9.4 leaves it as "C"
        try:
            reader.Update()
        finally:
            vtkOutputWindow.SetInstance(callers)
            locale.setlocale(locale.LC_ALL, language)
    if complaint := ours.GetOutput():
        complaint = complaint if isinstance(complaint, str) else complaint.decode(errors="replace")
        raise ValueError(_DECORATION.sub("", complaint).partition("\n")[0])
    return reader.GetOutput()


def _check_declared(content: bytes, points: bytes, faces: bytes) -> None:
    """Hold the counts that these patterns find to the limits, before VTK allocates for them."""
    found = (re.search(pattern, content) for pattern in (points, faces))
    polygons.check_counts(*(int(match[1]) if match else 0 for match in found))


def _check_cell_lists(content: bytes) -> None:
    """Before version 5, each cell is led by its size. VTK crashes on a wrong one."""
    if re.match(rb"# vtk DataFile Version [5-9]", content):
        return
    for heading in _CELL_LIST.finditer(content):
        cells, length = int(heading[1]), int(heading[2])
        numbers = np.frombuffer(content, ">u4", length, heading.end())
        if length == 4 * cells and (numbers[::4] == 3).all():
            continue
        sizes, start = numbers.tolist(), 0
        while start < length:
            start += sizes[start] + 1
        if start != length:
            raise ValueError("its cells' sizes do not add up")


def to_mesh(data: Any, header: bytes = b"") -> Mesh:
    """From a vtkPolyData or vtkUnstructuredGrid. Its field data's tags overrule a `header`'s."""
    if not data.GetNumberOfPoints():
        raise ValueError("it has no points")
    if data.IsA("vtkPolyData"):
        parts = [
            polygons.triangulate(*_cells(data.GetPolys())),
            polygons.triangulate(*_cells(data.GetStrips()), strips=True),
        ]
    else:
        parts = _grid_triangles(data)
    fields = data.GetFieldData()
    for tag in map(fields.GetAbstractArray, range(fields.GetNumberOfArrays())):
        if isinstance(tag, vtkStringArray) and tag.GetNumberOfValues() == 1:
            header = f"{tag.GetName()}={tag.GetValue(0)[:40]} ".encode() + header
    faces = np.concatenate(parts)
    only_triangles = len(parts[0]) == len(faces) == data.GetNumberOfCells()
    whole = _arrays(fields)
    template = whole.get("template")
    mesh = Mesh(
        vtk_to_numpy(data.GetPoints().GetData()).astype(float),
        faces,
        mirrored=bool(np.any(whole.get("mirrored", 0))),
        point_data=_arrays(data.GetPointData()),
        cell_data=_arrays(data.GetCellData()) if only_triangles else {},
        template=template if template is not None and template.shape[1:] == (3,) else None,
    )
    return tags.tagged(mesh, header)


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
