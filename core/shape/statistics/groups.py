"""The difference in shape between two groups: a linear model of the group and the covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.errors import AnamodeError
from anamode.core.shape import settings
from anamode.core.shape.pca import Components, principal_components
from anamode.core.shape.population import Aligned, require_aligned
from anamode.core.shape.statistics import linear, variables
from anamode.core.shape.statistics.discriminant import Accuracy, lda_accuracy, leading_components

MIN_GROUP = 2


@dataclass(frozen=True)
class Design:
    """`second` (N,) marks the second of the two `groups`, which the `hypothesis` tests."""

    groups: tuple[str, str]
    second: Bools
    hypothesis: linear.Hypothesis


@dataclass(frozen=True)
class Difference(linear.Effect):
    """The adjusted mean of the `design`'s second group minus the first.

    `explained` is the group's share of the variance that the covariates leave, and `p` the
    overall p-value. The population's `components` are kept for `accuracy`.
    """

    explained: float
    p: float
    design: Design
    components: Components
    subjects: tuple[str, ...]

    @property
    def t_squared(self) -> Floats:
        """(V,): Hotelling's statistic, which orders permutations as Pillai's trace does."""
        return self.design.hypothesis.error_df * self.pillai / np.maximum(1 - self.pillai, 1e-7)

    def accuracy(self, seed: int = 0) -> Accuracy | None:
        """How well shape tells the groups apart; None if one is too small to say."""
        nuisance = self.design.hypothesis.nuisance
        return lda_accuracy(self.components, self.subjects, self.design.second, nuisance, seed)


def compare_groups(
    population: Aligned,
    table: variables.Table,
    by: str,
    covariates: Sequence[str] = (),
    permutations: int = settings.DEFAULT_PERMUTATIONS,
    seed: int = 0,
) -> Difference:
    """Test the two groups of the column `by`, on the part of the shape that all subjects have."""
    require_aligned(population)
    population = population.shared()
    groups = variables.variable(table, by, population).tolist()
    named = [covariates] if isinstance(covariates, str) else covariates
    values = {name: variables.variable(table, name, population) for name in named}
    words = [group if isinstance(group, str) else f"{group:g}" for group in groups]
    return difference(population, design(words, values), permutations, seed)


def design(groups: Sequence[str], covariates: Mapping[str, Any] | None = None) -> Design:
    """Groups are ordered alphabetically. A covariate of words is categorical."""
    levels = variables.levels(np.array(groups))
    counts = [list(groups).count(level) for level in levels]
    if len(levels) != 2 or min(counts) < MIN_GROUP:
        found = ", ".join(f"'{level}' ({n})" for level, n in zip(levels[:8], counts, strict=False))
        raise AnamodeError(
            f"two groups of at least {MIN_GROUP} subjects are needed, and these subjects fall into "
            f"{len(levels)}: {found}." + " `regress` takes more groups." * (len(levels) > 2)
        )
    second = np.array(groups) == levels[1]
    columns: list[Floats] = []
    hypothesis = linear.Hypothesis.of(1.0 * second[:, None], columns)
    for name, cells in (covariates or {}).items():
        values = np.array(cells)[:, None]
        columns.append(1.0 * (values == np.unique(values) if values.dtype.kind == "U" else values))
        hypothesis = linear.Hypothesis.of(1.0 * second[:, None], columns)
        if not hypothesis.df:
            raise AnamodeError(
                f"with '{name}', the covariates determine the group, which leaves nothing to test."
            )
    hypothesis.require_degrees()
    return Design((levels[0], levels[1]), second, hypothesis)


def difference(
    population: Aligned,
    design: Design,
    permutations: int = settings.DEFAULT_PERMUTATIONS,
    seed: int = 0,
) -> Difference:
    population, hypothesis = population.shared(), design.hypothesis
    orders = linear.permuted_orders(population.subjects, permutations, seed)
    contrasts, components = hypothesis.contrasts(orders), principal_components(population)
    components.require_no_copies(population.subjects)
    (vectors,) = linear.slopes(population, 1.0 * design.second[:, None], hypothesis)
    effect, greatest = linear.vertex_effect(population, vectors, hypothesis, contrasts)
    coordinates = hypothesis.adjusted(components.coordinates)
    explained, p = _test_overall(coordinates, contrasts[:, 0], greatest)
    return Difference(
        **vars(effect),
        explained=explained,
        p=p,
        design=design,
        components=components,
        subjects=population.subjects,
    )


def _test_overall(coordinates: Floats, contrasts: Floats, greatest: Floats) -> tuple[float, float]:
    """The share of variance that the first contrast explains, and the overall p-value.

    That share (Goodall's F) finds large differences. Hotelling's T² on the leading components
    finds small but consistent ones, which a large unrelated mode would drown. The `greatest`
    statistic at any vertex finds local ones. The least of the three p-values is itself tested
    against the permutations, so taking all three costs no validity.
    """
    basis, singular, _ = np.linalg.svd(coordinates, full_matrices=False)
    variances, squares = singular**2, (contrasts @ basis) ** 2
    explained = squares @ variances / variances.sum()
    trace = squares[:, : leading_components(variances, len(basis))].sum(axis=1)
    least = np.min([linear.tail(null, null) for null in (explained, trace, greatest)], axis=0)
    return float(explained[0]), float(np.mean(least <= least[0]))
