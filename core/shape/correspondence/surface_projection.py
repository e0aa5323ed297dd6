"""Lay the warped template exactly on a subject's surface, with no triangle turned over."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.mesh import area_vectors, lengths, triangle_areas, unit
from anamode.core.mesh.cleaning import Surface
from anamode.core.mesh.closest import Hits, Locator
from anamode.core.mesh.sampling import incidence

# Each step towards the surface is smoothed over this distance, in template sizes (2 mm on a
# femur), so that neighbours move together until little is left for the last, exact step.
SMOOTHING_LENGTH = 0.008
SMOOTH_STEPS = 3
# A sliver's cotangent weights are unbounded; this is the cotangent of about one degree.
MAX_COTANGENT = 50.0
# A triangle is mended once it leans this far from the surface: the cosine of 78 degrees,
# which leaves a margin before it would count as flipped.
MIN_AGREEMENT = 0.2
# A vertex is over an opening if the rim is within this multiple of its distance to the surface.
RIM_REACH = 2.0
MAX_MENDING_ROUNDS = 60
# Every so many rounds, the patch around a fold that remains grows by a ring of vertices.
ROUNDS_PER_RING = 6


@dataclass(frozen=True)
class Projected:
    """The template as it lies on a subject.

    Attributes:
        surface: Its mesh.
        triangles: (V,), the subject's triangle beneath each vertex.
        spanning: (V,), the vertices over an opening, which keep the warped template's shape.
        flipped: How many triangles face against the subject's triangle beneath them.
    """

    surface: Surface
    triangles: Ints
    spanning: Bools
    flipped: int = 0


class Smoother:
    """Implicit Laplacian smoothing on the template's mesh, factored once for all subjects."""

    def __init__(self, template: Surface) -> None:
        self.template = template
        points, faces = template.points, template.faces
        self.corners = incidence(faces, len(points))
        self.stars = self.corners.T.tocsr()
        areas = triangle_areas(points, faces)
        self._masses = np.maximum(self.stars @ areas / 3, 1e-6 * areas.mean())[:, None]

        apexes, starts, ends = (np.roll(faces, -k, axis=1).ravel() for k in range(3))
        cosines = np.vecdot(points[starts] - points[apexes], points[ends] - points[apexes])
        cotangents = cosines / np.maximum(2 * np.repeat(areas, 3), 1e-12 * areas.mean())
        edges = coo_array(
            (np.clip(cotangents, 0.01, MAX_COTANGENT) / 2, (starts, ends)),
            shape=(len(points), len(points)),
        )
        weights = (edges + edges.T).tocsr()
        laplacian = diags_array(weights.sum(axis=1)) - weights
        system = diags_array(self._masses[:, 0]) + SMOOTHING_LENGTH**2 * laplacian
        self._factors = splu(
            system.tocsc(),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            relax=1,  # wider supernodes fill in without bound on subdivided meshes
            panel_size=4,
            options={"SymmetricMode": True},
        )
        self.links: csr_array[np.float64] = weights.sign()

    def smooth(self, moves: Floats) -> Floats:
        """Return (V, 3) moves spread over SMOOTHING_LENGTH."""
        return self._factors.solve(self._masses * moves)

    def normals(self, points: Floats) -> Floats:
        """Return the (V, 3) vertex normals of the template in a given position."""
        return unit(self.stars @ area_vectors(points, self.template.faces))


def project_onto(
    smoother: Smoother, warped: Floats, subject: Locator, rim_pairs: dict[int, int]
) -> Projected:
    """Move the (V, 3) warped template onto the subject, which is in the template's frame.

    `rim_pairs` gives the subject's rim for each rim of the template that must meet one.
    """
    template = smoother.template
    rims = [
        (np.unique(template.rims[own]), _Rim(subject.surface, other))
        for own, other in rim_pairs.items()
    ]
    openings = _Openings(subject.surface, set(rim_pairs.values()))

    points = warped
    normals = smoother.normals(points)
    hits = subject.locate(points, normals)
    for step in range(SMOOTH_STEPS + 1):
        spanning = openings.spanned_by(points, hits)
        goals = np.where(spanning[:, None], points, hits.points)
        for vertices, rim in rims:
            goals[vertices], spanning[vertices] = rim.closest(points[vertices]), False
        if step < SMOOTH_STEPS:
            points = points + smoother.smooth(goals - points)
            hits = subject.walk(points, hits.triangles)
    projected = Projected(replace(template, points=goals), hits.triangles, spanning)
    projected = _mend_folds(smoother, projected, subject)
    if projected.flipped and rim_pairs:
        # Crowding the last rows of vertices onto a ragged rim can tangle them; let them overhang.
        loose = project_onto(smoother, warped, subject, {})
        return loose if loose.flipped < projected.flipped else projected
    return projected


class _Openings:
    """The openings of a subject that the template does not share, and so must span."""

    def __init__(self, surface: Surface, shared: set[int]) -> None:
        self._faces = surface.faces
        self._on_rim = np.zeros(len(surface.points), dtype=bool)
        for rim, edges in enumerate(surface.rims):
            self._on_rim[edges] = rim not in shared
        self._tree = KDTree(surface.points[self._on_rim])

    def spanned_by(self, points: Floats, hits: Hits) -> Bools:
        """Flag the points past a rim, or sunk just inside one as the cap of a cut shaft is."""
        if not self._tree.n:
            return np.zeros(len(points), dtype=bool)
        reach = RIM_REACH * lengths(hits.points - points)
        is_near = self._tree.query(points, distance_upper_bound=reach.max())[0] < reach
        is_past = hits.beyond_rim & self._on_rim[self._faces.take(hits.triangles, 0)].any(axis=1)
        return np.asarray(is_near | is_past)


class _Rim:
    """Finds closest points on the edge of one opening."""

    def __init__(self, surface: Surface, rim: int) -> None:
        self._starts, ends = surface.points[surface.rims[rim].T]
        self._spans = ends - self._starts
        self._tree = KDTree(self._starts + self._spans / 2)

    def closest(self, queries: Floats) -> Floats:
        edges = self._tree.query(queries)[1]
        starts, spans = self._starts[edges], self._spans[edges]
        along = np.vecdot(queries - starts, unit(spans)) / np.maximum(lengths(spans), 1e-30)
        return np.asarray(starts + np.clip(along, 0, 1)[:, None] * spans)


def _mend_folds(smoother: Smoother, projected: Projected, subject: Locator) -> Projected:
    """Relax the vertices of overturned triangles along the surface until none is left.

    Some cannot be mended, such as one that bridges a crevice narrower than itself. Then the
    first state with the fewest is returned, so that the attempt leaves no mark.
    """
    points, triangles, spanning = (
        projected.surface.points.copy(),
        projected.triangles.copy(),
        projected.spanning,
    )
    faces = smoother.template.faces
    agreement = np.ones(len(faces))
    outward = subject.outward_normals()

    def inspect(suspects: Ints, afresh: bool = True) -> None:
        suspects = suspects[~spanning[faces[suspects]].any(axis=1)]
        corners = faces[suspects]
        centres, near = points.take(corners.T, 0).mean(axis=0), triangles[corners[:, 0]]
        below = subject.locate(centres, outward[near]) if afresh else subject.walk(centres, near)
        normals = outward.take(below.triangles, 0)
        agreement[suspects] = np.vecdot(unit(area_vectors(points, corners)), normals)

    # A walk is quick, but can be caught on a folded sliver, so its finds are checked.
    inspect(np.arange(len(faces)), afresh=False)
    inspect(np.flatnonzero(agreement < MIN_AGREEMENT))
    best = replace(projected, flipped=len(faces) + 1)
    for round_ in range(MAX_MENDING_ROUNDS):
        vertices = np.unique(faces[agreement < MIN_AGREEMENT])
        flipped = int(np.count_nonzero(agreement < 0))
        if flipped < best.flipped or not len(vertices):
            best = Projected(
                replace(projected.surface, points=points.copy()),
                triangles.copy(),
                spanning,
                flipped,
            )
        if not len(vertices):
            break
        for _ in range(round_ // ROUNDS_PER_RING):
            vertices = np.unique(smoother.links[vertices].indices)
        vertices = vertices[~spanning[vertices]]
        links = smoother.links[vertices]
        relaxed = (points[vertices] + links @ points / links.sum(axis=1)[:, None]) / 2
        hits = subject.locate(relaxed, outward[triangles[vertices]])
        points[vertices], triangles[vertices] = hits.points, hits.triangles
        inspect(np.unique(smoother.stars[vertices].indices))
    return best
