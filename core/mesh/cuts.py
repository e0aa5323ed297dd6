"""Open a shaft where a scan or a break ended it, with no other surface to compare it to.

Seen along the shaft, such an end is shallow, and the wall behind it is straight. A rounded end is
deep for the slope of its wall, so one product tells the two apart, however rough the cut:

    bluntness = (depth of the end / its radius)^1.5 · (slope of the wall)²
"""

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh import Mesh
from anamode.core.mesh.cleaning import Surface, clean_surface
from anamode.core.mesh.sampling import SurfaceSamples, sample_surface

# Flat, rough and domed cuts of real shapes are under 0.0006. The natural ends of femurs, tibiae,
# tali, skulls, molars and hippocampi are over 0.0009.
MAX_BLUNTNESS = 0.0007
# Below these, a flatter end or a straighter wall counts for no more.
DEPTH_FLOOR, SLOPE_FLOOR = 0.01, 0.0033
# An end is looked for within each of these depths, as shares of the square root of the area.
DEPTHS = (0.008, 0.016, 0.032, 0.064, 0.1)
# The cap of a whole fibula's shaft has 0.7% of its area.
MIN_SHARE = 0.003
DIRECTIONS = 2000


def open_cuts(piece: Surface) -> Surface:
    """One piece of surface without the ends that close its cuts, or any marrow cavity behind."""
    samples = sample_surface(piece, 1, seed=0)
    centres, kept = piece.points[piece.faces].mean(axis=1), np.ones(len(piece.faces), bool)
    directions, bluntness, levels = _ends(samples)
    while bluntness.min() < MAX_BLUNTNESS:
        best = bluntness.argmin()
        kept &= centres @ directions[best] < levels[best]
        bluntness[directions @ directions[best] > 0.5] = np.inf
    if kept.all() or not kept.any():
        return piece
    wall = clean_surface(Mesh(piece.points, piece.faces[kept])).split()[0]
    # A box is all ends, and is left as it is.
    return wall if wall.area > piece.area / 4 else piece


def _ends(samples: SurfaceSamples) -> tuple[Floats, Floats, Floats]:
    """Directions (n, 3), the bluntness (n,) of the end that each points to, and its level (n,).

    A flat cut faces along its own normals, and a rough one along its shaft.
    """
    centre = samples.points.mean(axis=0)
    points = ((samples.points - centre) / samples.size).astype(np.float32)
    normals, axis = samples.normals.astype(np.float32), np.linalg.eigh(np.cov(points.T))[1][:, 2]
    own, outer = points[:DIRECTIONS], normals[:DIRECTIONS]
    hidden = (outer @ own.T).max(axis=1) - np.vecdot(outer, own)
    shafts = [_shaft_axis(points, normals, way * axis) for way in (1, -1)]
    directions = np.vstack([*shafts, outer[hidden < DEPTHS[0]][::4]], dtype=np.float32)
    heights, facing = directions @ points.T, directions @ normals.T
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
        slopes = np.vecdot(np.abs(facing), is_wall) / walls
        bluntness = (spread / radii + DEPTH_FLOOR) ** 1.5 * (slopes**2 + SLOPE_FLOOR)
        bluntness[(areas < MIN_SHARE) | (walls < MIN_SHARE * len(points))] = np.inf
        found.append((bluntness, tops - mean - 3 * spread - DEPTHS[0] / 2))
    bluntness, levels = np.concatenate(found, axis=1)
    directions = np.tile(directions, (len(DEPTHS), 1))
    return directions, bluntness, samples.size * levels + directions @ centre


def _shaft_axis(points: Floats, normals: Floats, roughly: Floats) -> Floats:
    """The direction that is most nearly along the wall, behind the end that lies `roughly` so."""
    depths = (points @ roughly).max() - points @ roughly
    wall = normals[(depths > DEPTHS[-2]) & (depths < 3 * DEPTHS[-1])]
    axis = np.linalg.eigh(wall.T @ wall)[1][:, 0]
    return np.asarray(np.copysign(1, axis @ roughly) * axis)
