"""Give a template a chosen number of vertices."""

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.limits import MIN_VERTICES
from anamode.core.mesh import Mesh, edge_ends, edge_keys, lengths, triangle_areas
from anamode.core.mesh.cleaning import Surface
from anamode.core.resources import require_memory

# The peak memory of a fit, roughly, for each vertex of the template.
BYTES_PER_VERTEX = 3000
# Each round splits only edges over this share of the longest, so that the mesh grows evenly.
LONG_EDGE = 0.6


def remesh(surface: Surface, vertex_count: int) -> Mesh:
    """The same shape with exactly `vertex_count` vertices, by splitting or collapsing edges."""
    if vertex_count < MIN_VERTICES:
        raise AnamodeError(f"`vertices` must be {MIN_VERTICES} or more, not {vertex_count}.")
    require_memory(BYTES_PER_VERTEX * vertex_count, f"a template of {vertex_count:,} vertices")
    # VTK's tolerances are absolute, so it is given the shape at one size whatever the units.
    centre = surface.points.mean(axis=0)
    size = np.sqrt(triangle_areas(surface.points, surface.faces).sum())
    points = (surface.points - centre) / size
    faces: Ints = surface.faces.astype(np.int64)
    while len(points) < vertex_count:
        points, faces = _split_longest(points, faces, vertex_count - len(points))
    while (excess := len(points) - vertex_count) > 0:
        # Removing a vertex removes two triangles, or only one at a rim.
        points, faces = _decimate(points, faces, excess if surface.rims else 2 * excess)
        if len(points) - vertex_count == excess:
            raise AnamodeError(f"its shape needs {len(points):,} vertices or more.")
    return Mesh(points * size + centre, faces)


def _split_longest(points: Floats, faces: Ints, limit: int) -> tuple[Floats, Ints]:
    """Halve up to `limit` of the longest edges, no two of them in one triangle."""
    keys, sides = np.unique(edge_keys(faces), return_inverse=True)
    starts, ends = points[edge_ends(keys)]
    spans = lengths(ends - starts)
    order = np.argsort(-spans, kind="stable")
    sides = sides.reshape(-1, 3)
    corners = np.argsort(order)[sides].argmin(axis=1)
    longest = sides[np.arange(len(faces)), corners]
    # An edge is split only if it is the longest of every triangle at it.
    is_ready = np.bincount(longest, minlength=len(keys)) == np.bincount(sides.ravel())
    chosen = order[(is_ready & (spans > LONG_EDGE * spans.max()))[order]][:limit]
    middles = np.full(len(keys), -1)
    middles[chosen] = len(points) + np.arange(len(chosen))

    split = np.flatnonzero(middles[longest] >= 0)
    first, second, apex = (faces[split, (corners[split] + turn) % 3] for turn in range(3))
    middle = middles[longest[split]]
    halves = [np.c_[first, middle, apex], np.c_[middle, second, apex]]
    return (
        np.concatenate([points, (starts[chosen] + ends[chosen]) / 2]),
        np.concatenate([np.delete(faces, split, axis=0), *halves]),
    )


def _decimate(points: Floats, faces: Ints, removed: int) -> tuple[Floats, Ints]:
    """Collapse edges by quadric error until `removed` triangles are gone."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkFiltersCore import vtkQuadricDecimation

    from anamode.core.mesh.polydata import polydata

    decimation = vtkQuadricDecimation()
    decimation.SetInputData(polydata(points, faces))
    decimation.SetTargetReduction((removed - 0.5) / len(faces))
    decimation.Update()
    result = decimation.GetOutput()
    return (
        vtk_to_numpy(result.GetPoints().GetData()).astype(float),
        vtk_to_numpy(result.GetPolys().GetConnectivityArray()).reshape(-1, 3).astype(np.int64),
    )
