"""Choose the template, and prepare it once for all subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from anamode.core.arrays import Floats, Ints
from anamode.core.mesh import Mesh, lengths, unit
from anamode.core.mesh.cleaning import Surface, clean_surface
from anamode.core.mesh.remeshing import remesh
from anamode.core.mesh.sampling import sample_surface
from anamode.core.shape.alignment import Similarity
from anamode.core.shape.correspondence.spline import Spline
from anamode.core.shape.correspondence.surface_projection import Smoother

# How many of the template's samples are evenly spread. The rest fall at random by area.
EVEN_SAMPLES = 2000
QUANTILES = np.linspace(0.05, 0.95, 10)
# In a signature, shapes of one bone differ by about 0.05. A mesh with half or twice the
# usual vertices, or with an opening that the others lack, is made at least as unusual.
RESOLUTION_WEIGHT = 0.05
OPENING_WEIGHT = 0.5


@dataclass(frozen=True)
class Template:
    """The template, centred and scaled to unit area.

    Attributes:
        surface: Its cleaned mesh, which is what is fitted.
        spline: Its smooth warps.
        smoother: Spreads the last small moves over its mesh.
        faces: (F, 3), the faces that the results carry.
        anchors: (V,), the vertex of `surface` that each vertex of the results follows.
        offsets: (V, 3), from that vertex; zero except for fragments and unused vertices.
    """

    surface: Surface
    spline: Spline
    smoother: Smoother
    faces: Ints
    anchors: Ints
    offsets: Floats


def prepare_template(mesh: Mesh, vertex_count: int | None = None, seed: int = 0) -> Template:
    """Make a template whose results have every vertex and face of `mesh`, or `vertex_count`."""
    if vertex_count is not None:
        mesh = remesh(clean_surface(mesh), vertex_count)
    surface = clean_surface(mesh)
    rough = sample_surface(surface, 1, seed)
    normalise = Similarity(np.eye(3), 1 / rough.size, -rough.points.mean(axis=0) / rough.size)
    anchors: Ints = np.arange(len(mesh.points))
    if len(surface.points) < len(mesh.points):
        anchors = np.asarray(KDTree(surface.points).query(mesh.points)[1])
    offsets = (mesh.points - surface.points[anchors]) * normalise.scale
    surface = replace(surface, points=normalise(surface.points))
    spline = Spline(sample_surface(surface, EVEN_SAMPLES, seed))
    return Template(surface, spline, Smoother(surface), mesh.faces, anchors, offsets)


def _signature(surface: Surface) -> Floats:
    """Describe a surface by numbers that ignore its pose, side and units.

    They are quantiles of the chords between samples and of the angles at which they meet
    the surface, the spread along the principal axes, the openings and the resolution.
    """
    samples = sample_surface(surface, 1, seed=0)
    chords = np.roll(samples.points, len(samples.points) // 2, axis=0) - samples.points
    spreads = np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(samples.points.T))))
    perimeter = sum(
        lengths(np.subtract(*surface.points[rim.T])).sum() / samples.size for rim in surface.rims
    )
    return np.concatenate(
        [
            np.quantile(lengths(chords), QUANTILES) / samples.size,
            np.quantile(np.vecdot(unit(chords), samples.normals), QUANTILES) / 2,
            spreads / samples.size,
            [OPENING_WEIGHT * perimeter, RESOLUTION_WEIGHT * np.log2(len(surface.points))],
        ]
    )


def most_typical(surfaces: Sequence[Surface]) -> int:
    """The index of the medoid; of equals, the one with the most vertices."""
    table = np.array([_signature(surface) for surface in surfaces])
    totals = cdist(table, table).sum(axis=1)
    return int(np.lexsort((*-table.T, totals))[0])
