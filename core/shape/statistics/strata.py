"""What may be shuffled: subjects, whole individuals, or the changes within each individual.

The shapes of one individual are not independent. As in a multi-stratum ANOVA (R's `aov` with
`Error`), they are first reduced to rows of which different individuals' are: each one's mean, or
each one's own share of a contrast. A term is then tested in those rows as in any linear model.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.checks import require_count
from anamode.core.resources import require_memory
from anamode.core.shape import settings

# Of a column of unit length, this much is rounding.
NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class Stratum:
    """M rows made from N shapes, and the ways to shuffle them.

    Each of `parts` has one individual's shapes (n,) and the weights (m, n) that make its rows;
    with no parts, the rows are the shapes. `draws` (P + 1, M) are orders of the rows or, `within`
    individuals, their signs. The first draw changes nothing.
    """

    draws: Ints
    parts: Sequence[tuple[Ints, Floats]] = ()
    within: bool = False

    def __call__(self, values: Floats) -> Floats:
        """(M, D) from (N, D)."""
        if not self.parts:
            return values
        return np.concatenate([weights @ values[shapes] for shapes, weights in self.parts])

    def shuffled(self, columns: Floats, part: slice = slice(None)) -> Floats:
        """(P + 1, M, k) from (M, k)."""
        draws = self.draws[part]
        return np.asarray(columns * draws[..., None] if self.within else columns[draws])


class Individuals:
    """Whose each shape is, from `codes` (N,) that run from 0 in the order of their names."""

    def __init__(self, codes: Ints, permutations: int, seed: int) -> None:
        self.codes, self.counts = codes, np.bincount(codes)
        self.members = np.split(np.argsort(codes, kind="stable"), np.cumsum(self.counts)[:-1])
        self.orders = permuted_orders(np.arange(len(self.counts)), permutations, seed)
        self.signs = np.random.default_rng([seed, 1]).choice([-1, 1], self.orders.shape)
        self.signs[0] = 1

    def means(self, values: Floats) -> Floats:
        """(n, D) from (N, D)."""
        return self.between(np.ones(len(self.counts)))(values)

    def changes(self, values: Floats) -> Floats:
        """(N, D): each row less its individual's mean."""
        return np.asarray(values - self.means(values)[self.codes])

    def between(self, weights: Floats) -> Stratum:
        """The individuals' means, times the root of their `weights` (n,). They are permuted."""
        scales = np.sqrt(weights) / self.counts
        parts = [(m, np.full((1, len(m)), s)) for m, s in zip(self.members, scales, strict=True)]
        return Stratum(self.orders, parts)

    def vary_in(self, values: Floats) -> bool:
        return bool(np.abs(self.changes(values[:, None])).max() > NEGLIGIBLE * np.ptp(values))

    def within(self, contrasts: Floats, changes: Floats) -> Stratum:
        """Each individual's own share of a term's `contrasts` (N, k).

        It has no more rows than the term's unadjusted `changes` (N, ...) span in any individual.

        An individual's rows change sign together. For two sides or visits that is to swap them.
        For more, it also allows for replicates, and for trends that differ between individuals.
        """
        most = max(basis(changes[shapes]).shape[1] for shapes in self.members)
        parts, owners = [], []
        for owner, shapes in enumerate(self.members):
            if len(rows := basis(contrasts[shapes])[:, :most].T):
                parts.append((shapes, rows))
                owners += [owner] * len(rows)
        return Stratum(self.signs[:, owners], parts, within=True)

    def precisions(self, shapes: Floats, columns: Floats) -> Floats:
        """(n,): 1 / (σb² + σw² / count) for each individual's mean, scaled to sum to N.

        Means of few shapes vary more than means of many, and can be permuted only once that is
        evened out. The variances between and within are those that a model's `columns` leave.
        """
        individuals = len(self.counts)
        within = _mean_square(self.changes(shapes), self.changes(columns), individuals)
        between = _mean_square(self.means(shapes), self.means(columns), 0)
        variances = max(between - within * np.mean(1 / self.counts), 0) + within / self.counts
        weights = 1 / variances if variances.all() else np.ones(individuals)
        return np.asarray(weights * len(shapes) / weights.sum())


def _mean_square(values: Floats, columns: Floats, spent: int) -> float:
    fitted = basis(columns)
    left = values - fitted @ (fitted.T @ values)
    return float(np.vdot(left, left)) / max(len(values) - spent - fitted.shape[1], 1)


def basis(columns: Floats) -> Floats:
    """Orthonormal, for columns that were of about unit length."""
    left, values, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(left[:, values > NEGLIGIBLE])


def permuted_orders(names: Sequence[str] | Ints, permutations: int, seed: int) -> Ints:
    """(P + 1, N): the rows' own order, then random ones.

    They are drawn in the order of the `names`, so that the order of the inputs changes nothing.
    """
    require_count(
        "permutations", permutations, settings.MIN_PERMUTATIONS, settings.MAX_PERMUTATIONS
    )
    require_count("seed", seed, 0)
    require_memory(40 * len(names) * permutations, f"Making {permutations:,} permutations")
    by_name, orders = np.argsort(names), np.tile(np.arange(len(names)), (permutations + 1, 1))
    orders[1:, by_name] = np.random.default_rng(seed).permuted(orders[1:, by_name], axis=1)
    return orders
