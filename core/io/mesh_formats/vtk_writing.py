"""Legacy VTK POLYDATA and VTP, through VTK's own writers."""

from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray

from anamode.core.io.mesh_formats import tags
from anamode.core.mesh import Mesh
from anamode.core.polydata import polydata

_LEGACY_VERSION = 42  # the newest that older ITK and 3D Slicer read


def encode_legacy(mesh: Mesh) -> bytes:
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

    writer = vtkPolyDataWriter()
    writer.SetFileVersion(_LEGACY_VERSION)
    writer.SetFileTypeToBinary()
    writer.SetHeader(tags.banner(mesh.space))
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
    data = polydata(mesh.points, mesh.faces)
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
