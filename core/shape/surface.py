"""From a label in a volume to a smooth, closed, outward-facing mesh of the label's volume.

VTK extracts the isosurface and smooths it with a windowed sinc filter. Both work in voxel
coordinates, so that thick slices leave no more of a terrace than thin ones.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, area_vectors, lengths, triangle_areas, unit
from anamode.core.polydata import polydata
from anamode.core.resources import require_memory

# (pass band, iterations) of the filter. The strong one removes terraces, but also whatever is
# under about three voxels across; such parts get the gentle one, or none.
STRONG_SMOOTHING = (0.001, 20)
GENTLE_SMOOTHING = (0.25, 8)
# Flattening a terrace keeps at least 0.7 of its area. A patch that keeps under the first of
# these shares has collapsed, and one that keeps the second has not.
COLLAPSED_AREA, INTACT_AREA = 0.35, 0.6
# The choice of filter is averaged over this many rings, then leant towards the gentler.
BLENDING_RINGS, BLENDING_GAIN = 3, 2.0
# Slices this many times thicker than their pixels leave terraces too wide for the filter.
THICK_SLICES = 1.5
# The widest terrace that becomes a slope, in slice thicknesses; wider ones are truly flat.
TERRACE_WIDTH = 3
# After a Newton step this small, in voxels, the volume is out by about its square.
LAST_OFFSET = 0.025
MAX_VOLUME_STEPS = 20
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
    box = _bounding_box(inside)
    require_memory(BYTES_PER_VOXEL * inside[box].size, "the label's surface")
    # VTK's x runs fastest, as NIfTI's does.
    padded = np.pad(inside[box].T, 1)
    points, faces = _isosurface(_signed_field(padded, lengths(affine[:3, :3].T)[::-1]))
    points = _smooth(points, faces)
    points = _restore_volume(points, faces, int(np.count_nonzero(padded)))

    corner = [side.start - 1 for side in box]
    points = (points + corner) @ affine[:3, :3].T + affine[:3, 3]
    if np.linalg.det(affine[:3, :3]) < 0:
        faces = faces[:, ::-1]
    return Mesh(points, faces, space="RAS")


def _labels_in(data: Array) -> list[int]:
    values = np.unique(data[data != 0])
    return [int(value) for value in values[np.isfinite(values)]]


def _describe(labels: Sequence[int]) -> str:
    if len(labels) > _LISTED_LABELS:
        return f"it has {len(labels):,} labels, from {labels[0]} to {labels[-1]}"
    return f"its labels are {', '.join(map(str, labels))}" if labels else "it is all background"


def _bounding_box(inside: Bools) -> tuple[slice, ...]:
    shadow = np.asarray(inside.any(axis=2))
    reached = (shadow.any(axis=1), shadow.any(axis=0), inside.any(axis=(0, 1)))
    return tuple(slice(run[0], run[-1] + 1) for run in map(np.flatnonzero, reached))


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
    corners = vtk_to_numpy(contour.GetOutput().GetPolys().GetConnectivityArray())
    return _points_of(contour), corners.astype(np.int64).reshape(-1, 3)


def _points_of(algorithm: Any) -> Floats:
    return np.array(vtk_to_numpy(algorithm.GetOutput().GetPoints().GetData()))


def _at_vertices(values: Floats, faces: Ints) -> Floats:
    """(V,): the sum of the (F,) values of the triangles round each vertex."""
    return np.asarray(np.bincount(faces.ravel(), np.repeat(values, 3)))


def _smooth(rough: Floats, faces: Ints) -> Floats:
    """(V, 3): each vertex from the strongest smoothing that keeps its patch's shape."""
    shifts, share = _sinc_shifts(rough, faces, *STRONG_SMOOTHING)
    points = rough + share[:, None] * shifts
    thin_faces = faces[(share < 1).take(faces.T).any(axis=0)]
    if len(thin_faces):
        is_thin = np.bincount(thin_faces.ravel(), minlength=len(rough)) > 0
        thin_faces = (np.cumsum(is_thin) - 1).take(thin_faces)
        shifts, gentle_share = _sinc_shifts(rough[is_thin], thin_faces, *GENTLE_SMOOTHING)
        points[is_thin] += ((1 - share[is_thin]) * gentle_share)[:, None] * shifts
    return points


def _sinc_shifts(
    rough: Floats, faces: Ints, pass_band: float, iterations: int
) -> tuple[Floats, Floats]:
    """How the filter moves each vertex (V, 3), and the share (V,) of that to be trusted."""
    smoother = vtkWindowedSincPolyDataFilter()
    smoother.SetInputData(polydata(rough, faces))
    smoother.SetPassBand(pass_band)
    smoother.SetNumberOfIterations(iterations)
    smoother.NormalizeCoordinatesOn()
    smoother.BoundarySmoothingOff()
    smoother.Update()
    smooth = _points_of(smoother)

    before, after = (_at_vertices(triangle_areas(each, faces), faces) for each in (rough, smooth))
    collapsed = np.clip((INTACT_AREA - after / before) / (INTACT_AREA - COLLAPSED_AREA), 0, 1)
    # An abrupt change from one filter to the next would crease the surface.
    corner_counts = 3 * np.bincount(faces.ravel())
    for _ in range(BLENDING_RINGS if collapsed.any() else 0):
        collapsed = _at_vertices(collapsed.take(faces.T).sum(axis=0), faces) / corner_counts
    return smooth - rough, np.maximum(1 - BLENDING_GAIN * collapsed, 0)


def _restore_volume(points: Floats, faces: Ints, volume: float) -> Floats:
    """Offset the surface along its normals, by Newton's method, until it encloses `volume`."""
    for _ in range(MAX_VOLUME_STEPS):
        vectors = area_vectors(points, faces)
        gradient = np.stack([_at_vertices(axis, faces) for axis in vectors.T], axis=1) / 3
        lacking = volume - np.vdot(gradient, points) / 3
        offset = lacking / lengths(gradient).sum()
        points = points + offset * unit(gradient)
        if abs(offset) < LAST_OFFSET:
            break
    return points
