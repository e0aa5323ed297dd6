"""From a label in a volume to a smooth, closed, outward-facing mesh of the label's volume.

The isosurface is extracted and smoothed in voxel coordinates, so that thick slices leave no more
of a terrace than thin ones.
"""

from collections.abc import Sequence

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.image.voxels import bounding_box
from anamode.core.mesh import Mesh, lengths
from anamode.core.mesh.smoothing import smoothed
from anamode.core.resources import require_memory

# Slices this many times thicker than their pixels leave terraces too wide for the filter.
THICK_SLICES = 1.5
# The widest terrace that becomes a slope, in slice thicknesses; wider ones are truly flat.
TERRACE_WIDTH = 3
# The label, its signed field, their working copies and VTK's table of edges.
BYTES_PER_VOXEL = 7
_LISTED_LABELS = 12


def select_label(data: Array, labels: Sequence[int] | None = None) -> Bools:
    """The voxels that round to any of `labels`; by default, to the only label that there is."""
    if data.dtype.kind == "f":
        data = np.rint(data)
    if labels is None:
        labels = _labels_in(data)
        if len(labels) != 1:
            raise AnamodeError(f"{_describe(labels)}." + " Choose with --label." * bool(labels))
    inside: Bools = data == labels[0]
    for label in labels[1:]:
        inside |= data == label
    if not inside.any():
        wanted = " or ".join(map(str, labels))
        raise AnamodeError(f"no voxel has label {wanted}: {_describe(_labels_in(data))}.")
    return inside


def label_surface(inside: Bools, affine: Floats) -> Mesh:
    """The boundary of the voxels `inside` (x, y, z), placed by a (4, 4) `affine` into RAS.

    Every piece and every cavity is kept, and a label that reaches the border is capped there.
    """
    box = bounding_box(inside)
    require_memory(BYTES_PER_VOXEL * inside[box].size, "the label's surface")
    # VTK's x runs fastest, as NIfTI's does.
    padded = np.pad(inside[box].T, 1)
    points, faces = _isosurface(_signed_field(padded, lengths(affine[:3, :3].T)[::-1]))
    points = smoothed(points, faces, int(np.count_nonzero(padded)))

    corner = [side.start - 1 for side in box]
    points = (points + corner) @ affine[:3, :3].T + affine[:3, 3]
    if np.linalg.det(affine[:3, :3]) < 0:
        faces = faces[:, ::-1]
    return Mesh(points, faces, space="RAS")


def _labels_in(data: Array) -> list[int]:
    flat = data.ravel("K")
    values = np.unique(flat[np.r_[True, flat[1:] != flat[:-1]]])  # the first of each run
    return [int(value) for value in values[np.isfinite(values)] if value]


def _describe(labels: Sequence[int]) -> str:
    if len(labels) > _LISTED_LABELS:
        return f"it has {len(labels):,} labels, from {labels[0]} to {labels[-1]}"
    return f"its labels are {', '.join(map(str, labels))}" if labels else "it is all background"


def _signed_field(inside: Bools, voxel_size: Floats) -> Ints:
    """An int8 field that is positive inside the label and negative outside.

    With thick slices it is the distance to the outline within each slice, so that the
    isosurface slopes from one outline to the next (shape-based interpolation).
    """
    depths = np.ones(inside.shape, np.int8)
    _, pixel, thickness = np.sort(voxel_size)
    if thickness >= THICK_SLICES * pixel:
        axes = np.argsort(voxel_size)[:2]
        away = np.ones(inside.shape, bool)
        for axis in axes:
            sides, flags = inside.swapaxes(0, axis), away.swapaxes(0, axis)
            alike = sides[1:] == sides[:-1]
            flags[1:] &= alike
            flags[:-1] &= alike
        for step in range(min(round(TERRACE_WIDTH * thickness / pixel), 100)):
            depths += away
            before = away.copy()
            for axis in axes:
                # Eroding by a cross and a square in turn is nearly eroding by a disc.
                source = (before if step % 2 else away.copy()).swapaxes(0, axis)
                away.swapaxes(0, axis)[1:] &= source[:-1]
                away.swapaxes(0, axis)[:-1] &= source[1:]
    depths *= 2 * inside.view(np.int8) - 1
    return depths


def _isosurface(field: Ints) -> tuple[Floats, Ints]:
    """The points and faces where a (z, y, x) field is zero, facing its negative side."""
    image = vtkImageData()
    image.SetDimensions(field.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(field.ravel()))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    contour.Update()
    found = contour.GetOutput()
    corners = vtk_to_numpy(found.GetPolys().GetConnectivityArray())
    points = vtk_to_numpy(found.GetPoints().GetData())
    return points, np.asarray(corners, np.int64).reshape(-1, 3)
