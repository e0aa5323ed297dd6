"""Permutation tests of a linear model at every vertex, which regression and groups share.

Under the null hypothesis the part of the tested columns that the others don't explain is
exchangeable, so that is what is permuted (Smith's scheme; Winkler et al. 2014). Every permutation
is then one matrix product.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.checks import require_count
from anamode.core.errors import AnamodeError
from anamode.core.mesh import vertex_areas
from anamode.core.resources import blocks, require_memory, thread_map
from anamode.core.shape import settings
from anamode.core.shape.clustering.field import Field
from anamode.core.shape.population import Aligned

# A vertex has three coordinates; with no more error degrees of freedom, its test is empty.
MIN_DEGREES = 3
# Statistics this close are ties, which count against the observed one.
_TIE = 1e-5
_COLLINEAR = 1e-9
# A block of statistics stays in the processor's cache.
_BLOCK_VERTICES, _BLOCK_PERMUTATIONS = 256, 512


@dataclass(frozen=True)
class Hypothesis:
    """Orthonormal bases of the `nuisance` (N, C), and of what the `tested` (N, df) columns add."""

    nuisance: Floats
    tested: Floats

    @classmethod
    def of(cls, tested: Floats, others: Sequence[Floats]) -> "Hypothesis":
        """From (N, ...) columns in any units. The intercept is always among the others."""
        nuisance = basis(np.hstack([np.ones((len(tested), 1)), *map(standardised, others)]))
        tested = standardised(tested)
        return cls(nuisance, basis(tested - nuisance @ (nuisance.T @ tested)))

    @property
    def df(self) -> int:
        return int(self.tested.shape[1])

    @property
    def error_df(self) -> int:
        return int(len(self.tested) - self.nuisance.shape[1] - self.df)

    def adjusted(self, values: Floats) -> Floats:
        """What the nuisance leaves of `values` (N, ...)."""
        return np.asarray(values - self.nuisance @ (self.nuisance.T @ values))

    def require_degrees(self) -> None:
        if self.error_df < MIN_DEGREES:
            count = len(self.tested)
            raise AnamodeError(
                f"{count} subjects are too few: this test needs "
                f"{count - self.error_df + MIN_DEGREES}. Add subjects, or drop covariates."
            )

    def contrasts(self, orders: Ints) -> Floats:
        """(P, df, N): `tested` in each order, adjusted and made orthonormal again."""
        require_memory(24 * orders.size * self.df, f"Making {len(orders) - 1:,} permutations")
        contrasts = self.tested[orders].mT
        contrasts = contrasts - (contrasts @ self.nuisance) @ self.nuisance.T
        return np.asarray(_whitening(contrasts @ contrasts.mT, _COLLINEAR).mT @ contrasts)


@dataclass(frozen=True)
class Effect:
    """A change of shape as a `field` on the mean, and its test at each vertex (V,).

    `pillai` is Pillai's trace, `vertex_p` its p-value, and `corrected_p` that of the greatest
    trace over all vertices (family-wise). Where a vertex was not `tested`, its vector is zero and
    its p-values are one.
    """

    field: Field
    pillai: Floats
    vertex_p: Floats
    corrected_p: Floats
    tested: Bools

    @property
    def significant(self) -> Bools:
        return self.corrected_p <= settings.SIGNIFICANCE

    @property
    def significant_share(self) -> float:
        """Of the tested area, or of the tested points if there is no surface."""
        points, faces = self.field.points, self.field.faces
        weights = vertex_areas(points, faces) if len(faces) else np.ones(len(points))
        return float(np.average(self.significant, weights=weights * self.tested))


def standardised(columns: Floats) -> Floats:
    """Centred, and of unit length; a constant column becomes zero."""
    centred = columns - columns.mean(axis=0)
    varies = np.ptp(columns, axis=0) > 1e-12 * np.abs(columns).max(axis=0, initial=0)
    return np.asarray(centred / np.where(varies, np.linalg.norm(centred, axis=0), np.inf))


def basis(columns: Floats) -> Floats:
    """Orthonormal, for columns that were of about unit length."""
    left, values, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(left[:, values > 1e-7])


def permuted_orders(subjects: Sequence[str], permutations: int, seed: int) -> Ints:
    """(P + 1, N): the subjects' own order, then random ones.

    They are drawn in the order of the names, so that the order of the inputs changes nothing.
    """
    require_count(
        "permutations", permutations, settings.MIN_PERMUTATIONS, settings.MAX_PERMUTATIONS
    )
    require_count("seed", seed, 0)
    require_memory(40 * len(subjects) * permutations, f"Making {permutations:,} permutations")
    by_name, orders = np.argsort(subjects), np.tile(np.arange(len(subjects)), (permutations + 1, 1))
    orders[1:, by_name] = np.random.default_rng(seed).permuted(orders[1:, by_name], axis=1)
    return orders


def slopes(population: Aligned, columns: Floats, hypothesis: Hypothesis) -> Floats:
    """(k, V, 3): the displacement for one unit of each of the tested `columns` (N, k)."""
    along = np.linalg.pinv(hypothesis.tested.T @ columns) @ hypothesis.tested.T
    moves = (along @ population.deviations).reshape(len(along), -1, 3)
    return np.asarray(moves @ population.placement.rotation)


def vertex_effect(
    population: Aligned, vectors: Floats, hypothesis: Hypothesis, contrasts: Floats
) -> tuple[Effect, Floats]:
    """The effect with these `vectors`, and each permutation's greatest trace (P + 1,)."""
    shapes = population.deviations.reshape(len(population.subjects), -1, 3)
    floor = _COLLINEAR * np.vdot(shapes, shapes) / population.used.sum()
    single = np.ascontiguousarray(contrasts.swapaxes(0, 1), np.float32)
    parts = thread_map(
        lambda part: _test_vertices(shapes[:, part], hypothesis, single, floor),
        blocks(shapes.shape[1], _BLOCK_VERTICES),
    )
    observed, beaten = (np.concatenate([part[index] for part in parts]) for index in (0, 1))
    greatest = np.max([part[2] for part in parts], axis=0)
    field = Field(
        population.placement(population.mean), population.faces, vectors, population.space
    )
    p, corrected = beaten / len(contrasts), tail(greatest, observed)
    return Effect(field, observed, p, corrected, population.used), greatest


def tail(null: Floats, values: Floats) -> Floats:
    """The share of `null` that reaches each of `values`."""
    return (len(null) - np.searchsorted(np.sort(null), values * (1 - _TIE))) / len(null)


def _whitening(scatter: Floats, floor: float) -> Floats:
    """W with Wᵀ S W = I for each of a stack of S, leaving out the directions under `floor`."""
    values, vectors = np.linalg.eigh(scatter)
    return np.asarray(vectors / np.sqrt(np.where(values > floor, values, np.inf))[:, None])


def _test_vertices(
    shapes: Floats, hypothesis: Hypothesis, contrasts: Floats, floor: float
) -> tuple[Floats, Floats, Floats]:
    """Pillai's trace at each vertex, how often it is matched, and each permutation's greatest.

    Once each vertex is whitened, the trace is the summed square of the projections of the
    `contrasts` (df, P, N).
    """
    residuals = hypothesis.adjusted(shapes.reshape(len(shapes), -1)).reshape(shapes.shape)
    residuals = residuals.transpose(1, 0, 2)
    white = residuals @ _whitening(residuals.mT @ residuals, floor)
    axes = np.ascontiguousarray(white.transpose(2, 1, 0), np.float32)
    beaten, greatest = np.zeros(len(white)), []
    for part in blocks(contrasts.shape[1], _BLOCK_PERMUTATIONS):
        traces = np.zeros((part.stop - part.start, len(white)), np.float32)
        for contrast in contrasts:
            for axis in axes:
                traces += np.square(contrast[part] @ axis)
        if part.start == 0:
            observed = traces[0].copy()
        beaten += np.add.reduce(traces >= observed * np.float32(1 - _TIE), dtype=np.uint16)
        greatest.append(traces.max(axis=1))
    return observed.astype(float), beaten, np.concatenate(greatest)
