"""Legacy VTK POLYDATA and VTP, through VTK's own readers and writers."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from anamode.core.arrays import Array, Ints
from anamode.core.io.mesh_formats import polygons
from anamode.core.mesh import Mesh

_HEADER_BYTES = 1024
_LEGACY_VERSION = 42  # the newest that older ITK and 3D Slicer read


def read_legacy(path: Path) -> Mesh:
    from vtkmodules.vtkIOLegacy import vtkPolyDataReader

    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    if re.search(rb"DATASET\s+UNSTRUCTURED_GRID", content[:_HEADER_BYTES]):
        from anamode.core.io.mesh_formats.others import read_with_meshio

        return read_with_meshio(path)
    declared = re.search(rb"POINTS\s+(\d+)", content[:_HEADER_BYTES])
    polygons.check_counts(int(declared[1]) if declared else 0, 0)
    reader = vtkPolyDataReader()
    reader.ReadFromInputStringOn()
    # VTK drops a last number that no line break follows.
    reader.SetBinaryInputString(content + b"\n", len(content) + 1)
    for kind in ("Scalars", "Vectors", "Normals", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    is_text = re.search(rb"(?im)^ascii\s", content[:_HEADER_BYTES])
    if not is_text:  # here an extra byte could stand in for a lost one
        reader.SetBinaryInputString(content, len(content))
    reader.Update()
    mesh = _from_polydata(reader.GetOutput(), polygons.space_tag(content[:_HEADER_BYTES]))
    if is_text:
        polygons.check_last_face(content, mesh.faces)
    return mesh


def read_xml(path: Path) -> Mesh:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    content = path.read_bytes()
    if not content.rstrip().endswith(b"</VTKFile>"):
        raise ValueError("it does not end with </VTKFile>")
    declared = re.search(rb'NumberOfPoints="(\d+)', content)
    polygons.check_counts(int(declared[1]) if declared else 0, 0)
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    return _from_polydata(reader.GetOutput(), "")


def _from_polydata(data: Any, space: str) -> Mesh:
    if not data.GetNumberOfPoints() or not data.GetNumberOfCells():
        raise ValueError("it has no faces")
    faces = np.concatenate([_triangles(data.GetPolys(), False), _triangles(data.GetStrips(), True)])
    tag = data.GetFieldData().GetAbstractArray("SPACE")
    if isinstance(tag, vtkStringArray) and tag.GetNumberOfValues():
        space = polygons.space_tag(f"SPACE={tag.GetValue(0)}".encode()) or space
    return Mesh(
        vtk_to_numpy(data.GetPoints().GetData()).astype(float),
        faces,
        space,
        mirrored=bool(np.any(_arrays(data.GetFieldData()).get("mirrored", 0))),
        point_data=_arrays(data.GetPointData()),
    )


def _triangles(cells: Any, strips: bool) -> Ints:
    if not cells.GetNumberOfCells():
        return polygons.NO_FACES
    sizes = np.diff(vtk_to_numpy(cells.GetOffsetsArray()))
    return polygons.triangulate(
        np.asarray(vtk_to_numpy(cells.GetConnectivityArray())), sizes, strips
    )


def _arrays(attributes: Any) -> dict[str, Array]:
    """The numeric arrays by name; bit arrays have no NumPy form."""
    arrays = (attributes.GetArray(index) for index in range(attributes.GetNumberOfArrays()))
    return {
        str(array.GetName()): np.array(vtk_to_numpy(array))
        for array in arrays
        if array is not None and not array.IsA("vtkBitArray")
    }


def encode_legacy(mesh: Mesh) -> bytes:
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

    writer = vtkPolyDataWriter()
    writer.SetFileVersion(_LEGACY_VERSION)
    writer.SetFileTypeToBinary()
    writer.SetHeader(polygons.banner(mesh.space))
    return _written(writer, _to_polydata(mesh), writer.GetOutputStdString)


def encode_xml(mesh: Mesh) -> bytes:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    data = _to_polydata(mesh)
    if mesh.space:
        tag = vtkStringArray()
        tag.SetName("SPACE")
        tag.InsertNextValue(mesh.space)
        data.GetFieldData().AddArray(tag)
    writer = vtkXMLPolyDataWriter()
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    return _written(writer, data, writer.GetOutputString)


def _written(writer: Any, data: Any, result: Any) -> bytes:
    writer.SetInputData(data)
    writer.WriteToOutputStringOn()
    writer.Write()
    content: str | bytes = result()  # VTK hands back a str whenever the bytes are valid UTF-8
    return content.encode() if isinstance(content, str) else content


def _to_polydata(mesh: Mesh) -> Any:
    data, points, cells = vtkPolyData(), vtkPoints(), vtkCellArray()
    points.SetData(numpy_to_vtk(mesh.points, deep=True))
    data.SetPoints(points)
    if len(mesh.faces):
        corners, size, attach = mesh.faces.ravel(), 3, data.SetPolys
    else:
        corners, size, attach = np.arange(len(mesh.points)), 1, data.SetVerts
    offsets = np.arange(0, len(corners) + 1, size)
    cells.SetData(
        *(numpy_to_vtkIdTypeArray(a.astype(np.int64), deep=True) for a in (offsets, corners))
    )
    attach(cells)
    flags = {"mirrored": np.ones(1, np.int32)} if mesh.mirrored else {}
    for attributes, arrays in (
        (data.GetPointData(), mesh.point_data),
        (data.GetCellData(), mesh.cell_data),
        (data.GetFieldData(), flags),
    ):
        for name, values in arrays.items():
            # Legacy readers differ on the width of a 64-bit integer.
            array = numpy_to_vtk(
                values.astype(np.int32) if values.dtype.kind in "iub" else values, deep=True
            )
            array.SetName(name)
            attributes.AddArray(array)
    # Viewers colour by the active scalars: the first cell array if there is one.
    attributes, arrays = (
        (data.GetCellData(), mesh.cell_data)
        if mesh.cell_data
        else (data.GetPointData(), mesh.point_data)
    )
    attributes.SetActiveScalars(next((name for name in arrays if arrays[name].ndim == 1), None))
    if "vectors" in mesh.point_data:
        data.GetPointData().SetActiveVectors("vectors")
    return data
