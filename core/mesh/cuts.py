"""Open a shaft where a scan or a break ended it, with no other surface to compare it to.

Seen along the shaft, such an end is shallow, and the wall behind it is straight. A rounded end is
deep for the slope of its wall, so one product tells the two apart, however rough the cut:

    bluntness = (depth of the end / its radius)^1.5 · (slope of the wall)²
"""

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh import Mesh, triangle_areas, unit
from anamode.core.mesh.cleaning import MIN_TRIANGLES, Surface, clean_surface
from anamode.core.mesh.sampling import SurfaceSamples, sample_surface

# Flat, rough and domed cuts of real shapes are under 0.0006. The natural ends of femurs, tibiae,
# tali, skulls, molars and hippocampi are over 0.0009.
MAX_BLUNTNESS = 0.0007
# Only a cut is as sharp as this.
SHARP = 0.0004
# Below these, a flatter end or a straighter wall counts for no more.
DEPTH_FLOOR, SLOPE_FLOOR = 0.01, 0.0033
# An end is looked for within each of these depths, as shares of the square root of the area.
DEPTHS = (0.008, 0.016, 0.032, 0.064, 0.1)
# The cap of a whole fibula's shaft has 0.7% of its area.
MIN_SHARE = 0.003
# The samples that look for flat faces, and how many of the sharpest faces are measured.
PROBES, FACES = 2000, 12


def open_cuts(
    piece: Surface, samples: SurfaceSamples | None = None, limit: float = MAX_BLUNTNESS
) -> Surface:
    """One piece of surface without the ends that close its cuts, or any marrow cavity behind."""
    directions, bluntness, levels = _ends(samples or sample_surface(piece, 1, seed=0))
    kept = np.ones(len(piece.faces), bool)
    while bluntness.min() < limit:
        best = bluntness.argmin()
        kept &= (piece.points @ directions[best])[piece.faces].mean(axis=1) < levels[best]
        bluntness[directions @ directions[best] > 0.5] = np.inf
    if kept.all() or np.count_nonzero(kept) < MIN_TRIANGLES:
        return piece
    # A box is all ends, and is left as it is.
    if triangle_areas(piece.points, piece.faces[kept]).sum() < piece.area / 2:
        return piece
    return clean_surface(Mesh(piece.points, piece.faces[kept])).split()[0]


def _ends(samples: SurfaceSamples) -> tuple[Floats, Floats, Floats]:
    """Directions (n, 3), the bluntness (n,) of the end that each points to, and its level (n,).

    A flat cut faces along its own normals, and a rough one along its shaft or its mean normal.
    """
    centre = samples.points.mean(axis=0)
    points = ((samples.points - centre) / samples.size).astype(np.float32)
    normals, axis = samples.normals.astype(np.float32), np.linalg.eigh(np.cov(points.T))[1][:, 2]
    faces = _flat_faces(points, normals)
    shafts, breaks = zip(*(_shaft_end(points, normals, way * axis) for way in (1, -1)), strict=True)
    directions = np.vstack([*shafts, *breaks, faces], dtype=np.float32)
    heights, facing = directions @ points.T, directions @ normals.T
    axes = np.vstack([*shafts, *shafts, faces], dtype=np.float32)
    leaning, squareness = np.abs(axes @ normals.T), np.vecdot(axes, directions) ** 2
    tops = heights.max(axis=1)
    depths, found = tops[:, None] - heights, []
    for depth in DEPTHS:
        is_end = (depths < depth) & (facing > 0.5)
        # Projected on the direction, the end has the area of the shaft's section.
        areas = np.vecdot(facing, is_end) / len(points)
        radii = np.sqrt(np.maximum(areas, MIN_SHARE) / np.pi)
        is_wall = (depths > depth) & (depths < 3 * depth + 0.6 * radii[:, None])
        ends, walls = (np.maximum(each.sum(axis=1), 1) for each in (is_end, is_wall))
        mean = np.vecdot(depths, is_end) / ends
        spread = np.sqrt(np.vecdot((depths - mean[:, None]) ** 2, is_end) / ends)
        slopes = np.vecdot(leaning, is_wall) / walls
        bluntness = (spread / radii + DEPTH_FLOOR) ** 1.5 * (slopes**2 + SLOPE_FLOOR)
        bluntness /= np.maximum(squareness, DEPTH_FLOOR)  # a taper can look like an oblique cut
        bluntness[(areas < MIN_SHARE) | (walls < MIN_SHARE * len(points))] = np.inf
        found.append((bluntness, tops - mean - 3 * spread - DEPTHS[0] / 2))
    bluntness, levels = np.concatenate(found, axis=1)
    directions = np.tile(directions, (len(DEPTHS), 1))
    return directions, bluntness, samples.size * levels + directions @ centre


def _shaft_end(points: Floats, normals: Floats, axis: Floats) -> tuple[Floats, Floats]:
    """The direction of the shaft at the end to which an `axis` points, and that end's normal."""
    heights = points @ axis
    near = normals[heights > heights.max() - 3 * DEPTHS[-1]]
    for _ in range(2):
        wall = near[np.abs(near @ axis) < 0.4]
        along = np.linalg.eigh(wall.T @ wall)[1][:, 0]
        axis = np.copysign(1, along @ axis) * along
    return axis, unit((near @ axis > 0.4) @ near)


def _flat_faces(points: Floats, normals: Floats) -> Floats:
    """(n, 3): the normals of the outermost faces that have least surface just behind them."""
    heights = normals[:PROBES:2] @ points[:PROBES].T
    depths = heights.max(axis=1, keepdims=True) - heights
    near, far = (np.count_nonzero(depths < each * DEPTHS[0], axis=1) for each in (1, 3))
    is_outermost = depths[:, ::2].diagonal() < DEPTHS[0]
    ranked = normals[:PROBES:2][np.argsort(-(is_outermost * near / (far + 10)))]
    is_repeat = np.tril(ranked @ ranked.T > 0.9999, -1).any(axis=1)
    return ranked[~is_repeat][:FACES]
