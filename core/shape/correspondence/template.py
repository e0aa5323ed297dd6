"""Choose the template, and prepare it once for all subjects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, lengths, unit
from anamode.core.mesh.caps import open_caps
from anamode.core.mesh.cleaning import Surface, clean_surface
from anamode.core.mesh.closest import Locator
from anamode.core.mesh.remeshing import remesh
from anamode.core.mesh.sampling import sample_surface
from anamode.core.shape.correspondence.landmark_sets import require_on_surface
from anamode.core.shape.correspondence.spline import Spline
from anamode.core.shape.correspondence.subject import NO_LANDMARKS
from anamode.core.shape.correspondence.surface_projection import Projected, Smoother, project_onto
from anamode.core.shape.correspondence.transforms import Pose, normalising

# How many of the template's samples are evenly spread. The rest fall at random by area.
EVEN_SAMPLES = 2000
QUANTILES = np.linspace(0.05, 0.95, 10)
# In a signature, shapes of one bone differ by about 0.05. A mesh with half or twice the
# usual vertices, or with an opening that the others lack, is made at least as unusual.
RESOLUTION_WEIGHT = 0.05
OPENING_WEIGHT = 0.5
# The template has as many pieces as this share of the subjects have.
SHARED_BY = 0.75
# Pairing compares every piece with every other. A hand has 27 bones.
MAX_PIECES = 64
# Vertices this near, in template sizes, were welded into one.
SAME_VERTEX = 1e-4


@dataclass(frozen=True)
class Part:
    """One piece of the template, without its caps, centred and scaled to unit area.

    Attributes:
        frame: The map that centred and scaled it.
        surface: Its cleaned mesh, which is what is fitted.
        spline: Its smooth warps.
        vertices: (n,), the vertices of the results that follow it.
        points: (n, 3), where those are.
        anchors: (n,), the nearest vertex of `surface` to each.
    """

    frame: Pose
    surface: Surface
    spline: Spline
    vertices: Ints
    points: Floats
    anchors: Ints

    @cached_property
    def smoother(self) -> Smoother:
        return Smoother(self.surface)

    @cached_property
    def is_fitted(self) -> Bools:
        """(n,): false for the vertices of caps, specks and inner walls, which are only carried."""
        return lengths(self.points - self.surface.points[self.anchors]) < SAME_VERTEX

    def lay_on(
        self, warped: Floats, subject: Locator, reach: float = np.inf
    ) -> tuple[Floats, Bools, Projected]:
        """Project its (n, 3) `warped` vertices on a subject in its frame.

        Returns where they end, which of them are observed, and the fitted surface. A vertex that
        is only carried moves as its anchor does.
        """
        smooth = self.surface.points.copy()
        smooth[self.anchors[self.is_fitted]] = warped[self.is_fitted]
        projected = project_onto(self.smoother, smooth, subject, reach)
        points = projected.surface.points[self.anchors] + (warped - smooth[self.anchors])
        return points, self.is_fitted & ~projected.spanning[self.anchors], projected


@dataclass(frozen=True)
class Template:
    """The `mesh` whose faces the results carry, its (K, 3) `landmarks`, and its pieces.

    `surface` is the mesh that was given, cleaned but with its caps.
    """

    mesh: Mesh
    surface: Surface
    landmarks: Floats
    parts: list[Part]

    @property
    def size(self) -> float:
        """The square root of its area."""
        return float(np.linalg.norm([1 / part.frame.scale for part in self.parts]))


def prepare_template(
    mesh: Mesh, vertex_count: int | None = None, seed: int = 0, landmarks: Floats = NO_LANDMARKS
) -> Template:
    """Make a template whose results have every vertex and face of `mesh`, or `vertex_count`."""
    if not np.isfinite(mesh.points).all():
        raise AnamodeError("the template has vertices that are not finite. Read it with raw=True.")
    surface = clean_surface(mesh)
    if surface.piece_count > MAX_PIECES:
        raise AnamodeError(
            f"the template has {surface.piece_count:,} separate pieces, and at most {MAX_PIECES} "
            "can be fitted. Join its triangles, or keep only the pieces that you need."
        )
    require_on_surface(landmarks, surface)
    pieces = open_caps(surface).split()
    if vertex_count is not None:
        mesh = remesh(clean_surface(_joined(pieces)), vertex_count)
        pieces = clean_surface(mesh).split()
    owners = np.repeat(np.arange(len(pieces)), [len(piece.points) for piece in pieces])
    tree = KDTree(np.concatenate([piece.points for piece in pieces]), balanced_tree=False)
    nearest, marked = (
        np.asarray(tree.query(np.nan_to_num(points))[1]) for points in (mesh.points, landmarks)
    )
    parts = []
    for index, piece in enumerate(pieces):
        own = np.where(owners[marked, None] == index, landmarks, np.nan)
        vertices = np.flatnonzero(owners[nearest] == index)
        anchors = nearest[vertices] - np.searchsorted(owners, index)
        parts.append(_part(piece, mesh, vertices, anchors, own, seed))
    return Template(mesh, surface, landmarks, parts)


def whole_part(mesh: Mesh, seed: int) -> Part:
    """All the pieces of a mesh as one part, for a model whose modes already move them apart."""
    surface = open_caps(clean_surface(mesh))
    anchors = np.asarray(KDTree(surface.points, balanced_tree=False).query(mesh.points)[1])
    return _part(surface, mesh, np.arange(len(mesh.points)), anchors, NO_LANDMARKS, seed)


def _part(
    piece: Surface, mesh: Mesh, vertices: Ints, anchors: Ints, landmarks: Floats, seed: int
) -> Part:
    samples = sample_surface(piece, EVEN_SAMPLES, seed)
    frame = normalising(samples)
    spline = Spline(frame.samples(samples), frame(landmarks))
    return Part(
        frame, frame.surface(piece), spline, vertices, frame(mesh.points[vertices]), anchors
    )


def _joined(pieces: Sequence[Surface]) -> Mesh:
    starts = np.cumsum([0, *(len(piece.points) for piece in pieces[:-1])])
    faces = [piece.faces + start for piece, start in zip(pieces, starts, strict=True)]
    return Mesh(np.concatenate([piece.points for piece in pieces]), np.concatenate(faces))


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


def most_typical(surfaces: Sequence[Surface]) -> tuple[int, Mesh]:
    """The index of the medoid, and its mesh with only the pieces that the cohort shares."""
    counts = np.array([surface.piece_count for surface in surfaces])
    shared = np.quantile(counts, 1 - SHARED_BY, method="lower")
    eligible = np.flatnonzero(counts >= shared)
    trimmed = [each.select(each.pieces < shared) for each in surfaces if each.piece_count >= shared]
    table = np.array([_signature(surface) for surface in trimmed])
    # Of equals, the choice does not depend on their order.
    best = np.lexsort((*-table.T, cdist(table, table).sum(axis=1)))[0]
    return int(eligible[best]), Mesh(trimmed[best].points, trimmed[best].faces)
