"""The colinearity energy of a region of a vector field (equations 14 and 15 of the shape paper).

A region is summed up by two symmetric 3 x 3 matrices, which add when regions merge:

    M = Σ a V Vᵀ,    Q = Σ a (Lmax / |V|) u uᵀ,    u = V / |V|.

Its direction d is the top eigenvector of M, and its energy is trace Q − dᵀ Q d. The matrices are
kept as the twelve rows of a `moments` array: xx, yy, zz, xy, xz, yz of M, then of Q.
"""

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.mesh import lengths

_ROW, _COLUMN = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
_AS_MATRIX = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]
# A vector shorter than this share of the longest is rounding, and has no direction.
NEGLIGIBLE = 1e-9
# The top two eigenvalues count as equal if the product of the gaps is below this.
_DEGENERATE = 1e-12


def triangle_moments(vectors: Floats, faces: Ints, areas: Floats) -> Floats:
    """(12, F), from `vectors` (V, 3) in units of Lmax. A triangle averages its three vertices."""
    components = np.ascontiguousarray(vectors.T)
    outer = components[_ROW] * components[_COLUMN]
    length = lengths(vectors)
    at_vertices = np.concatenate([outer, outer / np.where(length > NEGLIGIBLE, length**3, np.inf)])
    moments: Floats = at_vertices.take(faces[:, 0], axis=1)
    for corner in (1, 2):
        moments += at_vertices.take(faces[:, corner], axis=1)
    moments *= areas / 3
    return moments


def directions(moments: Floats) -> Floats:
    """(n, 3): each region's dominant direction, up to sign."""
    return np.asarray(np.linalg.eigh(moments.T[:, _AS_MATRIX])[1][:, :, -1])


def energies(moments: Floats) -> Floats:
    """(n,): each region's energy, in closed form.

    The top eigenvalue λ comes from the trigonometric solution of the cubic. The adjugate of
    M − λI is then proportional to d dᵀ, so d itself is never needed.
    """
    trace = moments[0] + moments[1] + moments[2]
    scaled = moments[:6] / np.maximum(trace, 1e-300)
    xy, xz, yz = scaled[3:]
    a, b, c = scaled[:3] - 1 / 3
    xy2, xz2, yz2 = scaled[3:] ** 2
    squared = (a * a + b * b + c * c + 2 * (xy2 + xz2 + yz2)) / 6
    radius = np.sqrt(squared)
    half_determinant = (a * (b * c - yz2) - b * xz2 - c * xy2) / 2 + xy * xz * yz
    cosine = np.clip(half_determinant / np.maximum(squared * radius, 1e-300), -1, 1)
    top = 2 * radius * np.cos(np.arccos(cosine) / 3)
    a, b, c = a - top, b - top, c - top
    dxx, dyy, dzz = b * c - yz2, a * c - xz2, a * b - xy2
    qxx, qyy, qzz, qxy, qxz, qyz = moments[6:]
    along = qxx * dxx + qyy * dyy + qzz * dzz
    along += 2 * (qxy * (xz * yz - c * xy) + qxz * (xy * yz - b * xz) + qyz * (xy * xz - a * yz))
    gaps = dxx + dyy + dzz
    along /= np.maximum(gaps, _DEGENERATE)
    if len(tied := np.flatnonzero(gaps < _DEGENERATE)):
        direction = directions(moments[:, tied])
        along[tied] = np.einsum(
            "ni,nij,nj->n", direction, moments[6:, tied].T[:, _AS_MATRIX], direction
        )
    return np.asarray(qxx + qyy + qzz - along)
