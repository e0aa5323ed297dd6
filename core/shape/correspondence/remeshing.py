"""Give a template a chosen number of vertices."""

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, edge_keys, triangle_areas
from anamode.core.resources import require_memory
from anamode.core.shape.correspondence.cleaning import Surface

# Measured peak memory of a fit, for each vertex of the template.
BYTES_PER_VERTEX = 4000


def remesh(surface: Surface, vertex_count: int) -> Mesh:
    """The same shape with exactly `vertex_count` vertices, densest where it is most curved."""
    require_memory(BYTES_PER_VERTEX * vertex_count, f"a template of {vertex_count:,} vertices")
    # VTK's tolerances are absolute, so it is given the shape at one size whatever the units.
    centre = surface.points.mean(axis=0)
    size = np.sqrt(triangle_areas(surface.points, surface.faces).sum())
    points = (surface.points - centre) / size
    faces: Ints = surface.faces.astype(np.int64)
    while len(points) < vertex_count:
        points, faces = _subdivide(points, faces)
    while (excess := len(points) - vertex_count) > 0:
        # Removing a vertex removes two triangles, or only one at a rim.
        points, faces = _decimate(points, faces, excess if surface.rims else 2 * excess)
        if len(points) - vertex_count == excess:
            raise AnamodeError(f"its shape needs {len(points):,} vertices or more.")
    return Mesh(points * size + centre, faces)


def _subdivide(points: Floats, faces: Ints) -> tuple[Floats, Ints]:
    """Split every triangle into four at the midpoints of its edges."""
    keys, index = np.unique(edge_keys(faces), return_inverse=True)
    middles = index.reshape(-1, 3) + len(points)
    tips = np.stack([faces, middles, np.roll(middles, 1, axis=1)], axis=2).reshape(-1, 3)
    midpoints = (points[keys >> 32] + points[keys & 0xFFFFFFFF]) / 2
    return np.concatenate([points, midpoints]), np.concatenate([tips, middles])


def _decimate(points: Floats, faces: Ints, removed: int) -> tuple[Floats, Ints]:
    """Collapse edges by quadric error until `removed` triangles are gone."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkFiltersCore import vtkQuadricDecimation

    from anamode.core.polydata import polydata

    decimation = vtkQuadricDecimation()
    decimation.SetInputData(polydata(points, faces))
    decimation.SetTargetReduction((removed - 0.5) / len(faces))
    decimation.Update()
    result = decimation.GetOutput()
    return (
        vtk_to_numpy(result.GetPoints().GetData()).astype(float),
        vtk_to_numpy(result.GetPolys().GetConnectivityArray()).reshape(-1, 3).astype(np.int64),
    )
