"""Smoothing a closed isosurface without losing its thin parts or its volume.

The filter is a windowed sinc (Taubin, Zhang and Golub 1996), a Chebyshev series in the mean over
neighbours. A strong and a gentle one share their terms, so one pass gives both. Lengths are in
voxels.
"""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.sparse import csr_array

from anamode.core.arrays import Floats, Ints
from anamode.core.mesh import area_vectors, lengths, triangle_areas, unit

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


class Rings:
    """Sparse (V, V) means over each vertex's neighbours, and (V, F) sums over its triangles.

    The `faces` are wound alike, have no rim and use every vertex.
    """

    def __init__(self, faces: Ints) -> None:
        self.faces, corners = faces, faces.ravel()
        ones, starts = np.ones(faces.size, np.float32), np.arange(0, faces.size + 1, 3)
        self.triangles: Any = csr_array((ones, corners, starts)).T
        shares = (1 / np.bincount(corners)).astype(np.float32)[corners]
        self.neighbours: Any = csr_array((shares, (corners, np.roll(faces, -1, axis=1).ravel())))


def smoothed(rough: Floats, faces: Ints, volume: float) -> Floats:
    """(V, 3): each vertex from the strongest filter that keeps its patch; enclosing `volume`."""
    rings = Rings(faces)
    strong, gentle = sinc_shifts(rough, rings, STRONG, GENTLE)
    before = rings.triangles @ triangle_areas(rough, faces)
    share = _trust(rough + strong, before, rings)
    points = rough + share[:, None] * strong
    if (share < 1).any():
        points += ((1 - share) * _trust(rough + gentle, before, rings))[:, None] * gentle
    return _restore_volume(points, rings, volume)


def sinc_shifts(points: Floats, rings: Rings, *filters: tuple[float, int]) -> list[Floats]:
    """How each (cut-off, degree) filter moves the (V, 3) points."""
    series = [_shift_series(*each).astype(np.float32) for each in filters]
    # With M = (I + mean) / 2, the terms are T(M) applied to (M - I) points. Being small, they
    # lose nothing to single precision.
    older = ((rings.neighbours @ points - points) / 2).astype(np.float32)
    latest = (rings.neighbours @ older + older) / 2
    shifts = [each[0] * older + each[1] * latest for each in series]
    for degree in range(2, max(map(len, series))):
        older, latest = latest, rings.neighbours @ latest + latest - older
        for shift, coefficients in zip(shifts, series, strict=True):
            if degree < len(coefficients):
                shift += coefficients[degree] * latest
    return shifts


def _shift_series(cutoff: float, degree: int) -> Floats:
    """The Chebyshev series of (f(m) - 1) / (m - 1), for the filter f, whose f(1) is 1."""
    orders = np.arange(degree + 1)
    window = chebyshev.chebval(np.cos(np.pi * orders / (degree + 1)), _NUTTALL)
    response = window * np.sinc(orders * cutoff / np.pi) * np.where(orders, 2, 1)
    return np.asarray(chebyshev.chebdiv(response / response.sum(), [-1, 1])[0], float)


def _trust(smooth: Floats, areas_before: Floats, rings: Rings) -> Floats:
    """(V,): 1 where a filter kept the patch round a vertex, falling to 0 where it collapsed."""
    kept = rings.triangles @ triangle_areas(smooth, rings.faces) / areas_before
    collapsed = np.clip((INTACT_AREA - kept) / (INTACT_AREA - COLLAPSED_AREA), 0, 1)
    # An abrupt change from one filter to the next would crease the surface.
    for _ in range(BLENDING_RINGS):
        collapsed = (collapsed + 2 * (rings.neighbours @ collapsed)) / 3
    return np.asarray(np.maximum(1 - BLENDING_GAIN * collapsed, 0))


def _restore_volume(points: Floats, rings: Rings, volume: float) -> Floats:
    """Offset the surface along its normals, by Newton's method, until it encloses `volume`."""
    points = points.astype(float)
    for _ in range(MAX_VOLUME_STEPS):
        gradient = rings.triangles @ area_vectors(points, rings.faces) / 3
        lacking = volume - np.vdot(gradient, points) / 3
        offset = lacking / lengths(gradient).sum()
        points += offset * unit(gradient)
        if abs(offset) < LAST_OFFSET:
            break
    return points
