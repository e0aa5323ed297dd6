"""Smoothing a closed isosurface without losing its thin parts or its volume.

The filter is a windowed sinc (Taubin, Zhang and Golub 1996), a Chebyshev series in the mean over
neighbours. A strong and a gentle one share their terms, so one pass gives both. Lengths are in
voxels.
"""

from functools import partial

import numpy as np
from numpy.polynomial import chebyshev

from anamode.core.arrays import Floats, Ints
from anamode.core.mesh import area_vectors, lengths, triangle_areas, unit
from anamode.core.mesh.rings import Rings

# (cut-off in radians, degree): VTK's filter at pass bands of 0.001 and 0.25. The strong one removes
# terraces, but also whatever is under about three voxels across; such parts get the gentle one,
# or none.
STRONG, GENTLE = (0.5, 20), (1.59, 8)
# Flattening a terrace keeps at least 0.7 of its area. A patch that keeps under the first of
# these shares has collapsed, and one that keeps the second has not.
COLLAPSED_AREA, INTACT_AREA = 0.35, 0.6
# The choice of filter is averaged over this many rings, then leant towards the gentler.
BLENDING_RINGS, BLENDING_GAIN = 3, 2.0
# After a Newton step this small, the volume is out by about its square.
LAST_OFFSET = 0.025
MAX_VOLUME_STEPS = 20
_NUTTALL = (0.355768, 0.487396, 0.144232, 0.012604)


def smoothed(rough: Floats, faces: Ints, volume: float) -> Floats:
    """(V, 3): each vertex from the strongest filter that keeps its patch; enclosing `volume`."""
    rings = Rings(faces)
    strong, gentle = sinc_shifts(rough, rings, STRONG, GENTLE)
    before = rings.over_triangles(triangle_areas(rough, faces))
    share = _trust(rough + strong, before, rings)
    points = rough + share[:, None] * strong
    if (share < 1).any():
        points += ((1 - share) * _trust(rough + gentle, before, rings))[:, None] * gentle
    return _restore_volume(points, rings, volume)


def sinc_shifts(points: Floats, rings: Rings, *filters: tuple[float, int]) -> list[Floats]:
    """How each (cut-off, degree) filter moves the (V, 3) points."""
    series = [_shift_series(*each).astype(np.float32) for each in filters]
    weights = np.repeat(1 / rings.sizes.astype(np.float32), 4).reshape(-1, 4)
    latest, older = np.zeros((2, len(points), 4), np.float32)
    latest[:, :3] = points
    shifts = np.zeros((len(series), *latest.shape), np.float32)

    # With M = (I + mean) / 2, the terms are T(M) applied to (M - I) points. Being small, they
    # lose nothing to single precision. Each overwrites the one before last.
    def advance(degree: int, part: slice, sums: Floats) -> None:
        sums *= weights[part]
        sums += latest[part] if degree else -latest[part]
        if degree < 2:
            term = np.multiply(sums, 0.5, out=older[part])
        else:
            term = np.subtract(sums, older[part], out=older[part])
        for shift, coefficients in zip(shifts, series, strict=True):
            if degree < len(coefficients):
                shift[part] += np.multiply(term, coefficients[degree], out=sums)

    for degree in range(max(map(len, series))):
        rings.over_neighbours(latest, partial(advance, degree))
        latest, older = older, latest
    return list(shifts[..., :3])


def _shift_series(cutoff: float, degree: int) -> Floats:
    """The Chebyshev series of (f(m) - 1) / (m - 1), for the filter f, whose f(1) is 1."""
    orders = np.arange(degree + 1)
    window = chebyshev.chebval(np.cos(np.pi * orders / (degree + 1)), _NUTTALL)
    response = window * np.sinc(orders * cutoff / np.pi) * np.where(orders, 2, 1)
    return np.asarray(chebyshev.chebdiv(response / response.sum(), [-1, 1])[0], float)


def _trust(smooth: Floats, areas_before: Floats, rings: Rings) -> Floats:
    """(V,): 1 where a filter kept the patch round a vertex, falling to 0 where it collapsed."""
    kept = rings.over_triangles(triangle_areas(smooth, rings.faces)) / areas_before
    collapsed = np.clip((INTACT_AREA - kept) / (INTACT_AREA - COLLAPSED_AREA), 0, 1)
    blended = np.empty_like(collapsed)

    def blend(part: slice, sums: Floats) -> None:
        blended[part] = (collapsed[part] + 2 * sums / rings.sizes[part]) / 3

    # An abrupt change from one filter to the next would crease the surface.
    for _ in range(BLENDING_RINGS):
        rings.over_neighbours(collapsed, blend)
        collapsed, blended = blended, collapsed
    return np.maximum(1 - BLENDING_GAIN * collapsed, 0)


def _restore_volume(points: Floats, rings: Rings, volume: float) -> Floats:
    """Offset the surface along its normals, by Newton's method, until it encloses `volume`."""
    points = points.astype(float)
    for _ in range(MAX_VOLUME_STEPS):
        gradient = rings.over_triangles(area_vectors(points, rings.faces)) / 3
        lacking = volume - np.vdot(gradient, points) / 3
        offset = lacking / lengths(gradient).sum()
        points += offset * unit(gradient)
        if abs(offset) < LAST_OFFSET:
            break
    return points
