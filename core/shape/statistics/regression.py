"""Shape as a linear function of the subjects' variables: a Procrustes ANOVA, and a map a term.

The table has sequential sums of squares, tested by permuting the residuals of the reduced model
(Freedman and Lane 1983; geomorph's `procD.lm`). A term's field and map hold fixed every other
term that doesn't contain it, so that they don't depend on the order of the formula.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.resources import blocks
from anamode.core.shape import settings
from anamode.core.shape.pca import principal_components
from anamode.core.shape.population import Aligned, require_aligned
from anamode.core.shape.statistics import linear
from anamode.core.shape.statistics.formula import Term, terms
from anamode.core.shape.statistics.linear import Hypothesis
from anamode.core.shape.statistics.variables import Table

_BLOCK_VALUES = 4_000_000  # bounds the memory


@dataclass(frozen=True)
class TermEffect(linear.Effect):
    """One term's row of the ANOVA, and its effect.

    `df`, `ss`, `r_squared`, `f` and `p` are for what it adds to the terms before it; `p_type_2`
    is with the others held fixed. `slopes` has the displacement (V, 3) for one unit of each of
    its columns. `field` is that slope or, if there are several, the greatest difference between
    two of its levels; `contrast` says which.
    """

    df: int
    ss: float
    r_squared: float
    f: float
    p: float
    p_type_2: float
    slopes: dict[str, Floats]
    contrast: str


@dataclass(frozen=True)
class Regression:
    """The `terms` by name, in the order in which they were fitted, and what they leave."""

    terms: dict[str, TermEffect]
    residual_df: int
    residual_ss: float
    total_ss: float

    @property
    def r_squared(self) -> float:
        return 1 - self.residual_ss / self.total_ss


def regress(
    population: Aligned,
    table: Table,
    formula: str,
    permutations: int = settings.DEFAULT_PERMUTATIONS,
    seed: int = 0,
) -> Regression:
    """Fit a formula such as "log(size) + species * site" to the part that all subjects have."""
    require_aligned(population)
    population = _in_tangent_space(population.shared())
    model = terms(formula, table, population)
    sequential = [_given(term, model[:place]) for place, term in enumerate(model)]
    for term, hypothesis in zip(model, sequential, strict=True):
        if not hypothesis.df:
            raise AnamodeError(
                f"The term {term.name} is constant, or is determined by the terms before it. "
                "Leave it out."
            )
    last = sequential[-1]
    last.require_degrees()
    whole = np.hstack([last.nuisance, last.tested])
    orders = linear.permuted_orders(population.subjects, permutations, seed)
    components = principal_components(population)
    components.require_no_copies(population.subjects)
    coordinates = components.coordinates
    total = float(np.sum(coordinates**2))

    effects = {}
    for term, first in zip(model, sequential, strict=True):
        held = _given(term, [other for other in model if not term.factors <= other.factors])
        held = held if held.df else first  # a later term is nested in this one
        ss, f, p = _anova(coordinates, first, whole, orders)
        same = held.nuisance.shape == first.nuisance.shape
        slopes = linear.slopes(population, term.columns, held)
        vectors, contrast = _greatest_contrast(term, slopes)
        effect, _ = linear.vertex_effect(population, vectors, held, held.contrasts(orders))
        effects[term.name] = TermEffect(
            **vars(effect),
            df=first.df,
            ss=ss,
            r_squared=ss / total,
            f=f,
            p=p,
            p_type_2=p if same else _anova(coordinates, held, whole, orders)[2],
            slopes=dict(zip(term.titles, slopes, strict=True)),
            contrast=contrast,
        )
    residual = float(np.sum((coordinates - whole @ (whole.T @ coordinates)) ** 2))
    return Regression(effects, last.error_df, residual, total)


def _given(term: Term, others: list[Term]) -> Hypothesis:
    return Hypothesis.of(term.columns, [other.columns for other in others])


def _in_tangent_space(population: Aligned) -> Aligned:
    """Shapes of one size lie on a sphere; this projects them on its tangent plane at the mean."""
    if population.align != "similarity":
        return population
    pole = population.outward
    deviations = np.outer(population.deviations @ pole, -pole / (pole @ pole))
    deviations += population.deviations
    return replace(population, deviations=deviations)


def _anova(
    coordinates: Floats, hypothesis: Hypothesis, whole: Floats, orders: Ints
) -> tuple[float, float, float]:
    """The sum of squares, F against the error of the `whole` model's basis, and p.

    The reduced model's fitted values add to neither sum, and permuting its residuals is the same
    as permuting the bases.
    """
    residuals = hypothesis.adjusted(coordinates)
    bases, total = np.hstack([hypothesis.tested, whole]), np.sum(residuals**2)
    squares = np.empty((len(orders), bases.shape[1]))
    for part in blocks(len(orders), _BLOCK_VALUES // bases.size + 1):
        projected = bases[orders[part]].mT.reshape(-1, len(bases)) @ residuals
        squares[part] = np.sum(projected**2, axis=1).reshape(-1, bases.shape[1])
    ss = squares[:, : hypothesis.df].sum(axis=1)
    error = np.maximum(total - squares[:, hypothesis.df :].sum(axis=1), 1e-14 * total + 1e-300)
    f = (ss / hypothesis.df) / (error / (len(whole) - whole.shape[1]))
    return float(ss[0]), float(f[0]), float(linear.tail(f, f[:1])[0])


def _greatest_contrast(term: Term, slopes: Floats) -> tuple[Floats, str]:
    """The one slope (V, 3), or the difference between the levels that differ most; and which."""
    if len(slopes) == 1 and term.levels is None:
        marked = re.findall(r"\[T\.(.*?)\](?=:|$)", term.titles[0])
        return slopes[0], f"the extra effect with {' and '.join(marked)}" if marked else "per unit"
    rows, subjects = np.unique(term.columns[:, ::-1], axis=0, return_index=True)
    rows = rows[:, ::-1]
    gram = rows @ np.tensordot(slopes, slopes, ((1, 2), (1, 2))) @ rows.T
    distances = np.triu(np.diag(gram) + np.diag(gram)[:, None] - 2 * gram)
    earlier, later = np.unravel_index(distances.argmax(), distances.shape)
    vectors = np.tensordot(rows[later] - rows[earlier], slopes, 1)
    if term.levels is None:
        return vectors, "its greatest difference"
    first, second = (str(term.levels[subjects[n]]).removesuffix(".0") for n in (earlier, later))
    return vectors, f"{second} minus {first}"
