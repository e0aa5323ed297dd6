"""Writing VTP, through VTK's own writer."""

from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from anamode.core.io.mesh_formats.tags import tags
from anamode.core.mesh import Mesh
from anamode.core.mesh.polydata import polydata


def encode(mesh: Mesh) -> bytes:
    data = _to_polydata(mesh)
    for name, value in tags(mesh).items():
        tag = vtkStringArray()
        tag.SetName(name)
        tag.InsertNextValue(value)
        data.GetFieldData().AddArray(tag)
    writer = vtkXMLPolyDataWriter()
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    writer.SetInputData(data)
    writer.WriteToOutputStringOn()
    writer.Write()
    content: str | bytes = writer.GetOutputString()  # a str whenever the bytes are valid UTF-8
    return content.encode() if isinstance(content, str) else content


def _to_polydata(mesh: Mesh) -> Any:
    data = polydata(mesh.points, mesh.faces)
    for attributes, arrays in (
        (data.GetPointData(), mesh.point_data),
        (data.GetCellData(), mesh.cell_data),
        (data.GetFieldData(), mesh.field_data),
    ):
        for name, values in arrays.items():
            array = numpy_to_vtk(
                values.astype(np.int32) if values.dtype.kind in "iub" else values, deep=True
            )
            array.SetName(name)
            attributes.AddArray(array)
    on_cells, shown = mesh.colouring
    if shown:
        (data.GetCellData() if on_cells else data.GetPointData()).SetActiveScalars(shown)
    if "vectors" in mesh.point_data:
        data.GetPointData().SetActiveVectors("vectors")
    return data
