"""A closed mesh as the label volume that a segmenter would have made of it."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

from anamode.core.arrays import Array, Floats
from anamode.core.mesh import Mesh
from anamode.core.mesh.polydata import polydata
from anamode.core.resources import require_memory
from anamode.core.shape.alignment import Similarity

_MARGIN_VOXELS = 3


def voxelise(mesh: Mesh, pose: Similarity, spacing: float) -> tuple[Array, Floats]:
    """Labels of 0 and 1, and their affine. The grid turns with the mesh, so that it stays small."""
    origin = mesh.points.min(axis=0) - _MARGIN_VOXELS * spacing
    shape = np.ceil((mesh.points.max(axis=0) - origin) / spacing).astype(int) + _MARGIN_VOXELS
    require_memory(4.0 * shape.prod(dtype=float), f"A grid of {spacing:g} mm")
    stencil = vtkPolyDataToImageStencil()
    stencil.SetInputData(polydata(mesh.points, mesh.faces))
    stencil.SetOutputOrigin(*origin)
    stencil.SetOutputSpacing(spacing, spacing, spacing)
    stencil.SetOutputWholeExtent(*(int(end) for size in shape for end in (0, size - 1)))
    image = vtkImageStencilToImage()
    image.SetInputConnection(stencil.GetOutputPort())
    image.SetOutputScalarTypeToUnsignedChar()
    image.Update()
    labels = np.array(vtk_to_numpy(image.GetOutput().GetPointData().GetScalars()))
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = spacing * pose.rotation.T, pose(origin)
    return labels.reshape(shape, order="F"), affine
