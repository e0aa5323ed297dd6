"""Find the flat caps that close a bone where its scan ended, and open them.

A cap is a plane with the whole piece behind it, from whose edge the surface falls away steeply.
The top of a rounded end is neither so flat nor so abrupt.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.mesh import area_vectors, lengths, unit
from anamode.core.mesh.cleaning import Surface, components, volume_within
from anamode.core.mesh.sampling import interpolate, scatter

# Caps are looked for on this many triangles, drawn by area. One in so many proposes its plane.
PROBES, PROBES_PER_PLANE = 4000, 4
# The cap of a whole fibula's shaft has 0.7% of its area.
MIN_CAP_SHARE = 0.003
# A box is all caps, and is left as it is.
MAX_CAPS_SHARE = 0.5
PLANES_TRIED = 8
# The next four are in radii of the cap. It lies within this distance of its plane...
SLAB = 0.08
# ...and the RMS height of its level part is under this: 0.001 to 0.017 on real caps.
MAX_ROUGHNESS = 0.035
# The wall is the surface down to this depth. Smoothing rounds the edge down to the next.
WALL, BEVEL = 0.6, 0.3
MAX_ELONGATION = 4.0
# Cosines with the cap's normal: of its level part, and the mean of a wall that is steep.
LEVEL, STEEP = 0.94, 0.6


@dataclass(frozen=True)
class _Plane:
    normal: Floats
    offset: float
    radius: float

    def depths(self, points: Floats) -> Floats:
        """How far behind the plane the points are, in radii."""
        return (self.offset - points @ self.normal) / self.radius


def open_caps(surface: Surface) -> Surface:
    """The surface without its pieces' caps, their rounded edges, and any marrow cavity behind."""
    kept = np.ones(len(surface.faces), bool)
    for number, piece in enumerate(surface.split()):
        kept[surface.pieces == number] = _outer_wall(piece)
    return surface.select(kept)


def _outer_wall(piece: Surface) -> Bools:
    """(F,): the triangles that are left of one piece."""
    whole = np.ones(len(piece.faces), bool)
    vectors = area_vectors(piece.points, piece.faces)
    areas = lengths(vectors)
    chosen, weights = scatter(areas, PROBES, np.random.default_rng(0))
    probes = interpolate(piece.points, piece.faces[chosen], weights)
    planes = _find_caps(probes, unit(vectors[chosen]), float(areas.sum()))
    if not planes:
        return whole
    corners, normals = piece.points[piece.faces], unit(vectors)
    is_cap = np.zeros(len(areas), bool)
    for plane in planes:
        depths = plane.depths(corners).mean(axis=1)
        is_cap |= (depths < SLAB) | ((depths < BEVEL) & (normals @ plane.normal > STEEP))
    is_cap = np.any(_patches(piece, is_cap, areas) or [~whole], axis=0)
    if areas[is_cap].sum() > MAX_CAPS_SHARE * areas.sum():
        return whole
    walls = [(wall, piece.select(wall)) for wall in _patches(piece, ~is_cap, areas)]
    outer = [wall for wall, own in walls if volume_within(own.points, own.faces, own.rims) > 0]
    return np.asarray(np.any(outer or [whole], axis=0))


def _find_caps(probes: Floats, normals: Floats, area: float) -> list[_Plane]:
    least_radius = np.sqrt(MIN_CAP_SHARE * area / np.pi)
    proposed = normals[::PROBES_PER_PLANE]
    heights = proposed @ probes[::2].T - np.vecdot(proposed, probes[::PROBES_PER_PLANE])[:, None]
    reach = 2 * SLAB * least_radius
    outermost = np.flatnonzero(heights.max(axis=1) < 4 * reach)
    # The area behind a plane that touches a rounded surface grows steadily with depth.
    near, far = ((heights[outermost] > -depth).sum(axis=1) for depth in (reach, 3 * reach))
    votes = np.where(near > MIN_CAP_SHARE * PROBES / 2, near / (far + 1), 0)
    caps: list[_Plane] = []
    for _ in range(PLANES_TRIED):
        if not len(votes) or votes.max() <= 0:
            break
        best = outermost[votes.argmax()]
        normal = proposed[best]
        start = _Plane(normal, float(probes[best * PROBES_PER_PLANE] @ normal), 2 * least_radius)
        if plane := _as_cap(start, probes, normals, area):
            caps.append(plane)
        votes[proposed[outermost] @ normal > LEVEL] = 0
    return caps


def _as_cap(plane: _Plane, probes: Floats, normals: Floats, area: float) -> _Plane | None:
    """The plane fitted to the level surface near it, if that is a cap."""
    for _ in range(4):
        is_level = (np.abs(plane.depths(probes)) < SLAB) & (normals @ plane.normal > LEVEL)
        if is_level.mean() < MIN_CAP_SHARE:
            return None
        centre = probes[is_level].mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(probes[is_level].T))
        normal = axes[:, 0] * np.sign(axes[:, 0] @ plane.normal)
        plane = _Plane(normal, float(centre @ normal), np.sqrt(is_level.mean() * area / np.pi))
    depths = plane.depths(probes)
    is_wall = (depths > SLAB) & (depths < WALL)
    if not is_wall.any():
        return None
    roughness, slope = depths[is_level].std(), np.abs(normals[is_wall] @ plane.normal).mean()
    # The steeper the wall, the rougher the cap may be. The flat side of a shaft is a long strip.
    is_flat = roughness / MAX_ROUGHNESS + slope / STEEP < 1
    is_compact = variances[2] < MAX_ELONGATION**2 * variances[1]
    return plane if is_flat and is_compact and depths.min() > -2 * SLAB else None


def _patches(piece: Surface, chosen: Bools, areas: Floats) -> list[Bools]:
    """The connected patches of the `chosen` triangles, without crumbs."""
    own, side = np.nonzero((piece.neighbours >= 0) & chosen[:, None] & chosen[piece.neighbours])
    groups = components(own, piece.neighbours[own, side], len(chosen))
    is_large = np.bincount(groups, areas * chosen) > MIN_CAP_SHARE * areas.sum()
    return [groups == group for group in np.flatnonzero(is_large)]
