"""Whether a table shows that shapes which are taken to be independent come from individuals."""

import re
from collections.abc import Sequence

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.io.sheets import folded
from anamode.core.io.subjects import SubjectsTable
from anamode.core.shape.statistics.formula import Term
from anamode.core.shape.statistics.linear import design, standardised, without
from anamode.core.shape.statistics.strata import basis

_TITLE = re.compile(
    r"id|(ind|indiv|individual|sub|subj|subject|participant|patient|animal|specimen)(id|no)?"
)
# The likeness is plain if the variance within levels is under this share, at this p-value. With
# such a title, less will do.
_PLAIN, _PLAIN_IF_TITLED = (0.8, 0.001), (np.inf, 0.02)
_PERMUTATIONS, _SHAPES, _COMPONENTS = 1999, 400, 50


def unnamed_individuals(table: SubjectsTable, model: Sequence[Term], coordinates: Floats) -> str:
    """Words about any column with many levels, whose shapes (N, R) are plainly alike."""
    count, found = len(coordinates), []
    for title, codes, numbers in table.groupings():
        levels = int(codes.max()) + 1
        titled = bool(_TITLE.fullmatch(re.sub(r"[\W_]", "", folded(title))))
        # Many levels are twice as many as each has shapes.
        if levels < 3 or not (titled or levels**2 >= 2 * count):
            continue
        others = [term.columns for term in model if folded(title) not in term.sources]
        if not _is_allowed_for(codes, [term.columns for term in model], others, titled):
            # Shape may change smoothly with a number such as age, which marks nobody.
            trend = np.vander(standardised(numbers), 0 if titled else min(levels // 12 + 1, 4) + 1)
            fitted = basis(design([*others, trend], count))
            left = without(fitted, coordinates[:, :_COMPONENTS])
            left /= np.sqrt(np.vdot(left, left) / max(count - fitted.shape[1], 1)) or 1
            share = _plain_share(left, codes, *(_PLAIN_IF_TITLED if titled else _PLAIN))
            if share is not None:
                found.append((not titled, share, title, levels))
    if not found:
        return ""
    *_, title, levels = min(found)
    return (
        f"The column '{title}' seems to mark {levels} individuals among the {count} shapes: those "
        "with one value are far more alike than chance, so p-values would be too small. Give "
        f'`individual="{title}"`'
    )


def _is_allowed_for(codes: Ints, model: list[Floats], others: list[Floats], titled: bool) -> bool:
    """Whether the column is a factor of the model, as species may be, and is no `others`' error."""
    whole = basis(design(model, len(codes)))
    if len(others) == len(model) or codes.max() >= whole.shape[1]:
        return False
    levels = basis(1.0 * (codes[:, None] == np.arange(codes.max() + 1)))
    varying = (basis(without(levels, design([term], len(codes)))).size for term in others)
    return not basis(without(whole, levels)).size and (not others or (all(varying) and not titled))


def _plain_share(shapes: Floats, codes: Ints, most: float, level: float) -> float | None:
    """The share of the shapes' unit variance within levels, if under `most` and significant."""
    # A few hundred shapes are enough, and those of levels that repeat tell most.
    chosen = np.lexsort([codes, np.bincount(codes)[codes] == 1])[:_SHAPES]
    chosen = chosen[np.argsort(codes[chosen], kind="stable")]
    _, starts, codes, counts = np.unique_all(codes[chosen])
    shapes, degrees = shapes[chosen], len(chosen) - len(counts)
    if len(counts) < 2 or not degrees:
        return None

    def within(rows: Floats) -> float:
        means = np.add.reduceat(rows, starts) / counts[:, None]
        return float(np.sum((rows - means[codes]) ** 2)) / degrees

    if (share := within(shapes)) >= most:
        return None
    # Leading components of equal variance, or the first would decide alone.
    white = basis(shapes)[:, : len(shapes) // 4 + 1]
    random, observed, matched = np.random.default_rng(0), within(white), 1
    for _ in range(_PERMUTATIONS):
        matched += within(random.permutation(white)) <= observed * (1 + 1e-9)
        if matched > level * (_PERMUTATIONS + 1):
            return None
    return share
