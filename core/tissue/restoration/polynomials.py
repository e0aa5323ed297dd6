"""Polynomials of position, orthonormal over a brain, for smooth fields."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from anamode.core.arrays import Floats, Ints

# A term whose part outside the span of the earlier terms is this small cannot be fitted: it varies
# along an axis with too few slices.
DEPENDENT = 1e-4
# Positions used to make the terms orthonormal.
BASIS_POINTS = 8000


@dataclass(frozen=True)
class Polynomials:
    """A basis in order of degree, without the constant.

    Attributes:
        centre: (3,) the brain's centre, in voxels.
        radius: (3,) about the brain's half-extent, in voxels.
        powers: (monomials, 3) exponents, the constant first.
        mixing: (monomials, terms) each term as a sum of monomials.
        degrees: (terms,) each term's degree.
        support: (3, n) the voxel positions over which the terms are orthonormal.
    """

    centre: Floats
    radius: Floats
    powers: Ints
    mixing: Floats
    degrees: Ints
    support: Ints

    @classmethod
    def over(cls, positions: Ints, highest: list[int]) -> "Polynomials":
        """Terms of mean 0 and mean square 1 over (3, n) voxel positions.

        `highest` gives each axis's highest power, and the largest of them is the highest degree.
        """
        centre, radius = positions.mean(axis=1), np.maximum(2 * positions.std(axis=1), 1)
        few = positions[:, :: max(1, positions.shape[1] // BASIS_POINTS)]
        points = (few - centre[:, None]) / radius[:, None]
        # An axis with s slices can tell apart powers below s.
        ranges = [
            range(min(most + 1, len(np.unique(axis))))
            for most, axis in zip(highest, few, strict=True)
        ]
        powers = np.array(sorted((p for p in product(*ranges) if sum(p) <= max(highest)), key=sum))
        monomials = _monomials(points, powers)
        gram = monomials @ monomials.T / points.shape[1]
        gram += DEPENDENT**2 * np.eye(len(gram))
        mixing = np.linalg.inv(np.linalg.cholesky(gram)).T[:, 1:]
        degrees = powers.sum(axis=1)[1:]
        return cls(centre, radius, powers, mixing, degrees, few)

    def at(self, positions: Ints) -> Floats:
        """(n, terms) float32 values at (3, n) voxel positions."""
        points = ((positions - self.centre[:, None]) / self.radius[:, None]).astype(np.float32)
        return _monomials(points, self.powers).T @ self.mixing.astype(np.float32)

    def on_grid(self, coefficients: Floats, shape: tuple[int, ...]) -> Floats:
        """The float32 sum of the terms at every voxel of a grid, one axis at a time."""
        sizes = self.powers.max(axis=0) + 1
        tensor = np.zeros(sizes)
        tensor[tuple(self.powers.T)] = self.mixing @ coefficients
        first, second, third = (
            np.vander((np.arange(n) - centre) / radius, size, increasing=True)
            for n, centre, radius, size in zip(shape, self.centre, self.radius, sizes, strict=True)
        )
        rows = (second @ np.tensordot(first, tensor, 1)).astype(np.float32)
        grid: Floats = rows.reshape(-1, sizes[2]) @ third.T.astype(np.float32)
        return grid.reshape(shape)


def _monomials(points: Floats, powers: Ints) -> Floats:
    table = [np.ones_like(points)]
    for _ in range(powers.max()):
        table.append(table[-1] * points)
    return np.array([table[i][0] * table[j][1] * table[k][2] for i, j, k in powers])
