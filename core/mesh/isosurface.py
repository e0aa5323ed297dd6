"""From a label in a volume to a smooth, closed, outward-facing mesh of the label's volume.

The isosurface is extracted and smoothed in voxel coordinates, so that thick slices leave no more
of a terrace than thin ones.
"""

from collections.abc import Iterable

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.checks import require_instance, require_number
from anamode.core.errors import AnamodeError, about
from anamode.core.image.labels import Label, select_labels
from anamode.core.image.volume import Volume, is_valid_affine
from anamode.core.image.voxels import bounding_box
from anamode.core.limits import MAX_BLUR
from anamode.core.mesh import Mesh, lengths
from anamode.core.mesh.smoothing import smoothed
from anamode.core.resources import require_memory

# Slices this many times thicker than their pixels leave terraces too wide for the filter.
THICK_SLICES = 1.5
# The widest terrace that becomes a slope, in slice thicknesses; wider ones are truly flat.
TERRACE_WIDTH = 3
# The label, its signed field, their working copies and VTK's table of edges.
BYTES_PER_VOXEL = 7
BLUR_REACH = 3.0  # in SDs


def surface(
    volume: Volume, label: Label | Iterable[Label] | None = None, blur: float = 0.0
) -> Mesh:
    """The smooth, closed boundary of a label, in RAS millimetres.

    `label` is a number or a segment's name, or several to join; by default, the only one there is.
    `blur` is the SD, in mm, of a Gaussian that first takes the spikes and pits off a ragged label.
    """
    require_number("blur", blur, 0, MAX_BLUR)
    require_instance("volume", volume, Volume, "read_volume or Volume")
    with about(volume.name or "`volume`"):
        if not is_valid_affine(volume.affine):
            raise AnamodeError("its affine gives no valid voxel size and orientation.")
        return label_surface(select_labels(volume, label), volume.affine, blur)


def label_surface(inside: Bools, affine: Floats, blur: float = 0.0) -> Mesh:
    """The boundary of the voxels `inside` (x, y, z), placed by a (4, 4) `affine` into RAS.

    Every piece and every cavity is kept, and a label that reaches the border is capped there.
    """
    box, voxel_size = bounding_box(inside), lengths(affine[:3, :3].T)[::-1]
    margins = np.ceil(BLUR_REACH * blur / voxel_size).astype(int) + 1
    voxels = np.prod(inside[box].shape[::-1] + 2.0 * margins)
    require_memory(int(voxels * (BYTES_PER_VOXEL + 12 * bool(blur))), "the label's surface")
    # VTK's x runs fastest, as NIfTI's does.
    padded = np.pad(inside[box].T, np.c_[margins, margins])
    count = int(np.count_nonzero(padded))
    field = _blurred(padded, blur / voxel_size) if blur else _signed_field(padded, voxel_size)
    points, faces = _isosurface(field)
    points = smoothed(points, faces, count)

    corner = [side.start for side in box] - margins[::-1]
    points = (points + corner) @ affine[:3, :3].T + affine[:3, 3]
    if np.linalg.det(affine[:3, :3]) < 0:
        faces = faces[:, ::-1]
    return Mesh(points, faces, space="RAS")


def _blurred(inside: Bools, widths: Floats) -> Floats:
    """The label under a Gaussian, less the level above which it has as many voxels as before."""
    from scipy.ndimage import gaussian_filter

    field = gaussian_filter(inside.astype(np.float32), widths, truncate=BLUR_REACH)
    count = np.count_nonzero(inside)
    least = np.partition(field, -count, axis=None)[-count]
    return np.asarray(field - (least + field[field < least].max()) / 2)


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


def _isosurface(field: Ints | Floats) -> tuple[Floats, Ints]:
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
