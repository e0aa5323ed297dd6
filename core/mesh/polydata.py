"""A mesh's geometry as VTK's `vtkPolyData`, for its filters and writers."""

from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from anamode.core.arrays import Floats, Ints


def polydata(points: Floats, faces: Ints) -> Any:
    """With no faces, each point becomes a vertex cell, so that viewers show it."""
    data, vertices, cells = vtkPolyData(), vtkPoints(), vtkCellArray()
    vertices.SetData(numpy_to_vtk(points, deep=True))
    data.SetPoints(vertices)
    if len(faces):
        corners, size, attach = faces.ravel(), 3, data.SetPolys
    else:
        corners, size, attach = np.arange(len(points)), 1, data.SetVerts
    offsets = np.arange(0, len(corners) + 1, size)
    cells.SetData(
        *(numpy_to_vtkIdTypeArray(a.astype(np.int64), deep=True) for a in (offsets, corners))
    )
    attach(cells)
    return data
