"""Smooth measures of rotated modes, with their gradients, for the coherent rotation to work on.

The main one is roughness, which stands in for spread: the angle between a mode's vectors at
nearby vertices.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from anamode.core.arrays import Floats, Ints
from anamode.core.mesh import triangle_areas, unit
from anamode.core.shape.settings import MIN_MAGNITUDE

PAIRS = 3000
# Partners lie up to the side of this share of the surface apart: a third of a cluster, at 30.
REACH_AREA = 1 / 300
# Rounds the cusp of |sin| at zero, in radians.
_SOFTNESS = 0.05
# In the extent, vertices that move by under the first share of the most count for less, and a
# mode's share of a vertex is rounded off below the second. Both were set on planted modes.
_QUIET_VERTEX, _LEAST_LENGTH = 0.3, 0.2
# The longest vector is stood in for by this norm of the squared lengths, which is smooth.
_PEAK_NORM = 8


@dataclass(frozen=True)
class Criteria:
    """The modes' vectors (2, L, 3, n) at the two ends of n pairs, spread evenly by area."""

    vectors: Floats

    @classmethod
    def sampled(cls, modes: Floats, points: Floats, faces: Ints, seed: int) -> "Criteria":
        random = np.random.default_rng(seed)
        areas = np.cumsum(triangle_areas(points, faces))
        triangles = np.searchsorted(areas, (np.arange(PAIRS) + 0.5) / PAIRS * areas[-1])
        corner = random.integers(3, size=PAIRS)
        first, next_door = faces[triangles, corner], faces[triangles, (corner + 1) % 3]
        reach = np.sqrt(REACH_AREA * areas[-1]) * random.random((PAIRS, 1))
        ahead = points[next_door] + reach * unit(points[next_door] - points[first])
        second = KDTree(points).query(ahead)[1]
        vectors = np.stack([modes[:, first], modes[:, second]]).transpose(0, 1, 3, 2)
        return cls(np.ascontiguousarray(vectors / np.abs(vectors).max()))

    def roughness(self, rotation: Floats) -> tuple[Floats, Floats]:
        """(2,) and its gradient (2, L, L), both averaged over the rotated modes.

        The first value is the mean sine of the angle, among pairs that move enough to be
        clustered. The second is the share of such pairs.
        """
        count = len(rotation)
        basis = self.vectors.reshape(2, count, -1)
        a, b = (rotation.T @ basis).reshape(self.vectors.shape)
        aa, bb, ab = (np.einsum("lin,lin->ln", *pair) for pair in ((a, a), (b, b), (a, b)))
        aa, bb = aa + 1e-30, bb + 1e-30
        cosine2 = ab * ab / (aa * bb)
        sine = np.sqrt(1 + _SOFTNESS**2 - cosine2)

        size = aa + bb
        powers = (size / size.max(axis=1, keepdims=True)) ** _PEAK_NORM
        peak = size.max(axis=1, keepdims=True) * powers.sum(axis=1, keepdims=True) ** (
            1 / _PEAK_NORM
        )
        # The norm counts a plateau of near-longest vectors several times over.
        odds = (size / (MIN_MAGNITUDE**2 * peak / 2)) ** 2
        weight = odds / (1 + odds)
        total = weight.sum(axis=1, keepdims=True)
        rough = np.sum(weight * sine, axis=1, keepdims=True) / total

        def through_weights(slope: Floats) -> Floats:
            """From a derivative by each weight to one by each `size`."""
            by_log = 2 * slope * weight * (1 - weight)
            share = powers / powers.sum(axis=1, keepdims=True)
            return np.asarray((by_log - share * by_log.sum(axis=1, keepdims=True)) / size)

        def by_rotation(on_aa: Floats, on_bb: Floats, on_ab: Floats) -> Floats:
            on_a = 2 * on_aa[:, None] * a + on_ab[:, None] * b
            on_b = 2 * on_bb[:, None] * b + on_ab[:, None] * a
            return np.asarray(
                basis[0] @ on_a.reshape(count, -1).T + basis[1] @ on_b.reshape(count, -1).T
            )

        on_size, on_cosine2 = through_weights((sine - rough) / total), -weight / (2 * sine * total)
        rough_slope = by_rotation(
            on_size - on_cosine2 * cosine2 / aa,
            on_size - on_cosine2 * cosine2 / bb,
            2 * on_cosine2 * ab / (aa * bb),
        )
        on_size = through_weights(np.full_like(size, 1 / size.shape[1]))
        share_slope = by_rotation(on_size, on_size, 0 * ab)
        return np.array([rough.mean(), weight.mean()]), np.array([rough_slope, share_slope]) / count

    def extent(self, rotation: Floats) -> tuple[float, Floats]:
        """How widely the modes overlap, and its gradient (L, L).

        This is the summed length of the modes' vectors at a vertex, over their joint length. It
        rises when a mode leaks into a place that it did not move.
        """
        joint = np.sqrt(np.einsum("lin,lin->n", self.vectors[0], self.vectors[0]))
        basis = self.vectors[0] / np.hypot(joint, _QUIET_VERTEX * joint.max())
        basis = basis.reshape(len(rotation), -1)
        rotated = (rotation.T @ basis).reshape(self.vectors[0].shape)
        length = np.sqrt(np.einsum("lin,lin->ln", rotated, rotated) + _LEAST_LENGTH**2)
        slope = basis @ (rotated / length[:, None]).reshape(basis.shape).T
        return float(np.sum(length - _LEAST_LENGTH)), slope
