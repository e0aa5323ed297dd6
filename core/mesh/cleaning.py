"""Turn a raw mesh into a surface that can be matched: welded, outward, without specks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.mesh import (
    Mesh,
    area_vectors,
    components,
    edge_keys,
    enclosed_volume,
    lengths,
    triangle_areas,
)

# A piece with less than this share of the largest piece's area is a speck. A patella has a
# tenth of its femur's area.
SPECK_SHARE = 0.01
# A tetrahedron is the smallest surface that has a pose.
MIN_TRIANGLES = 4
# Vertices on a seam are one if this close, as a share of the square root of the area: the
# rounding of coordinates that were written with six digits.
WELD_TOLERANCE = 1e-5
# How many of a vertex's twins are looked up; any more are reached through those.
WELD_TWINS = 8


@dataclass(frozen=True)
class Surface:
    """A welded, outward-facing triangle mesh that knows its adjacency.

    Attributes:
        points: (V, 3), every one of them used.
        faces: (F, 3).
        neighbours: (F, 3), the triangle across the edge opposite each corner; -1 at a rim.
        rims: The edges, (E, 2), of each loop around an opening.
        pieces: (F,), the separate piece that each triangle is in, from 0 for the largest.
        dropped_share: The share of the raw mesh's area that was left out as specks.
    """

    points: Floats
    faces: Ints
    neighbours: Ints
    rims: tuple[Ints, ...]
    pieces: Ints
    dropped_share: float = 0.0

    @property
    def piece_count(self) -> int:
        return int(self.pieces.max()) + 1

    @property
    def area(self) -> float:
        return float(triangle_areas(self.points, self.faces).sum())

    def select(self, kept: Bools) -> "Surface":
        """The surface that the (F,) `kept` triangles make."""
        if kept.all():
            return self
        pieces = np.unique(self.pieces[kept], return_inverse=True)[1]
        return _assemble(self.points, self.faces[kept], pieces, self.dropped_share)

    def split(self) -> list["Surface"]:
        """Each piece as a surface of its own, the largest first."""
        return [self.select(self.pieces == piece) for piece in range(self.piece_count)]


def clean_surface(mesh: Mesh) -> Surface:
    """Weld seams, turn every triangle outwards, and drop what is not the subject's own surface.

    That is specks, inner walls, and vertices that are not finite or are marked as not `observed`.
    """
    points, faces = mesh.points, mesh.faces
    if "observed" in mesh.point_data:
        faces = faces[mesh.point_data["observed"].reshape(len(points), -1)[faces].all(axis=(1, 2))]
    if not np.isfinite(points).all():
        faces = faces[np.isfinite(points[faces]).all(axis=(1, 2))]
        points = np.nan_to_num(points, posinf=0, neginf=0)
    _require_area(points, faces)
    neighbours, reversed_, is_manifold = find_neighbours(faces)
    if (neighbours < 0).any() or not is_manifold:
        faces = _weld(points, faces, np.unique(faces[(neighbours < 0).any(axis=1)]))
        _require_area(points, faces)
        neighbours, reversed_, _ = find_neighbours(faces)
    areas = triangle_areas(points, faces)

    pieces, signs = _wind_consistently(neighbours, reversed_)
    faces = np.where(signs[:, None] < 0, faces[:, ::-1], faces)
    ranks = np.full(len(faces), -1, np.int32)
    piece_areas = np.bincount(pieces, areas)
    is_speck = piece_areas < SPECK_SHARE * piece_areas.max()
    is_open = np.bincount(pieces, (neighbours < 0).any(axis=1)) > 0
    for piece in np.argsort(-piece_areas, kind="stable")[: np.count_nonzero(~is_speck)]:
        members = np.flatnonzero(pieces == piece)
        if ranks.max() >= 0 and _encloses(points, faces[ranks >= 0], points[faces[members, 0]]):
            continue
        own = faces[members]
        rims = _find_rims(own, find_neighbours(own)[0]) if is_open[piece] else ()
        if volume_within(points, own, rims) < 0:
            faces[members], signs[members] = own[:, ::-1], -signs[members]
        ranks[members] = ranks.max() + 1

    kept = ranks >= 0
    dropped_share = float(areas[~kept].sum() / areas.sum())
    is_unchanged = kept.all() and (signs > 0).all()
    return _assemble(
        points, faces[kept], ranks[kept], dropped_share, neighbours if is_unchanged else None
    )


def volume_within(points: Floats, faces: Ints, rims: Sequence[Ints]) -> float:
    """The signed volume of a surface whose rims are each closed by a fan of triangles."""
    fans = [np.c_[rim[:, ::-1], np.full(len(rim), len(points) + n)] for n, rim in enumerate(rims)]
    centres = [points[rim[:, 0]].mean(axis=0) for rim in rims]
    return enclosed_volume(np.vstack([points, *centres]), np.vstack([faces, *fans]))


def _assemble(
    points: Floats, faces: Ints, pieces: Ints, dropped: float, neighbours: Ints | None = None
) -> Surface:
    if neighbours is None:
        neighbours = find_neighbours(faces)[0]
    used = np.bincount(faces.ravel(), minlength=len(points)) > 0
    if not used.all():
        points, faces = points[used], (np.cumsum(used) - 1)[faces]
    rims = _find_rims(faces, neighbours)
    return Surface(points, faces.astype(np.int32), neighbours, rims, pieces, dropped)


def _require_area(points: Floats, faces: Ints) -> None:
    count = np.count_nonzero(triangle_areas(points, faces))
    if count < MIN_TRIANGLES:
        raise AnamodeError(f"it has {count} triangles with any area, and a surface is needed.")


def _weld(points: Floats, faces: Ints, loose: Ints) -> Ints:
    """The faces with coincident `loose` vertices as one, less any collapsed or repeated."""
    if len(loose):
        reach = WELD_TOLERANCE * np.sqrt(triangle_areas(points, faces).sum())
        tree = KDTree(points[loose], balanced_tree=False)
        twins = np.asarray(tree.query(points[loose], WELD_TWINS, distance_upper_bound=reach)[1])
        found = np.nonzero(twins < len(loose))
        groups = components(found[0], twins[found], len(loose))
        merged = np.arange(len(points))
        merged[loose] = loose[np.unique(groups, return_index=True)[1]][groups]
        faces = merged[faces]
    corners = np.sort(faces, axis=1)
    order = np.lexsort(corners.T)
    keep = np.empty(len(faces), dtype=bool)
    keep[order] = np.diff(corners[order], axis=0, prepend=-1).any(axis=1)
    return faces[keep & np.diff(corners, axis=1).all(axis=1)]


def find_neighbours(faces: Ints) -> tuple[Ints, Ints, bool]:
    """The (F, 3) neighbours, 1 where they are wound the other way, and if no edge has three.

    The triangles around a non-manifold edge are paired off arbitrarily.
    """
    onward = faces[:, [1, 2, 0]]
    starts, keys = onward.ravel(), edge_keys(onward)
    order = np.argsort(keys)
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    is_manifold = bool((np.diff(shared) > 1).all())
    run_starts = np.where(np.diff(shared, prepend=-2) > 1, shared, 0)
    shared = shared[(shared - np.maximum.accumulate(run_starts)) % 2 == 0]
    first, second = order[shared], order[shared + 1]
    neighbours = np.full(len(keys), -1, dtype=np.int32)
    neighbours[first], neighbours[second] = second // 3, first // 3
    reversed_ = np.zeros(len(keys), dtype=np.int32)
    reversed_[first] = reversed_[second] = starts[first] == starts[second]
    return neighbours.reshape(-1, 3), reversed_.reshape(-1, 3), is_manifold


def _wind_consistently(neighbours: Ints, reversed_: Ints) -> tuple[Ints, Floats]:
    """Return each triangle's piece, and the sign that makes its piece's winding agree."""
    count = len(neighbours)
    faces, corners = np.nonzero(neighbours > np.arange(count)[:, None])
    others = neighbours[faces, corners]
    pieces = components(faces, others, count)
    if not reversed_.any():
        return pieces, np.ones(count)
    # Link the two sides of every triangle to the matching sides of its neighbours: each
    # piece falls into a front and a back.
    crossing = reversed_[faces, corners] * count
    sides = components(
        np.r_[faces, faces + count], np.r_[others + crossing, others + count - crossing], 2 * count
    )
    return pieces, np.where(sides[:count] <= sides[count:], 1.0, -1.0)


def _encloses(points: Floats, faces: Ints, inner: Floats) -> bool:
    """Tell by the winding number whether the faces surround most of the points `inner`."""
    centres = points[faces].mean(axis=1)
    vectors = area_vectors(points, faces)
    windings = []
    for probe in inner[np.linspace(0, len(inner) - 1, 9).astype(int)]:
        rays = centres - probe
        distances = lengths(rays)
        apart = distances > 0
        windings.append(
            (np.vecdot(rays, vectors)[apart] / distances[apart] ** 3).sum() / (4 * np.pi)
        )
    return bool(np.median(windings) > 0.5)


def _find_rims(faces: Ints, neighbours: Ints) -> tuple[Ints, ...]:
    """Group the edges that have a triangle on one side only into loops."""
    triangles, corners = np.nonzero(neighbours < 0)
    edges = faces[triangles[:, None], (corners[:, None] + np.arange(1, 3)) % 3]
    if not len(edges):
        return ()
    loops = components(edges[:, 0], edges[:, 1], int(edges.max()) + 1)[edges[:, 0]]
    order = np.argsort(loops, kind="stable")
    return tuple(np.split(edges[order], np.flatnonzero(np.diff(loops[order])) + 1))
