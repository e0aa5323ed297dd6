"""The subjects' variables, as numbers or as categories."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Protocol

import numpy as np

from anamode.core.arrays import Array
from anamode.core.errors import AnamodeError, listed
from anamode.core.shape.outliers import require_one_unit
from anamode.core.shape.population import Aligned


class Table(Protocol):
    """Columns by name, in the subjects' order: a dict, a data frame or `read_subjects`' table."""

    def __contains__(self, name: Any, /) -> bool: ...
    def __getitem__(self, name: Any, /) -> Any: ...


def variable(table: Table, name: str, population: Aligned) -> Array:
    """(N,) numbers or words. With no such column, `size` is centroid size."""
    if name not in table and name.lower() == "size":
        advice = "give the sizes as a column `size` of the table"
        require_one_unit(population.sizes, population.subjects, advice)
        return population.sizes
    try:
        return checked(table[name], name, population.subjects)
    except KeyError:
        raise AnamodeError(f"the table has no column named '{name}'.") from None


def checked(column: Any, name: str, subjects: Sequence[str]) -> Array:
    cells = np.array(column, object)
    if cells.shape != (len(subjects),):
        raise AnamodeError(f"'{name}' must have one value for each of {len(subjects)} subjects.")
    words = np.array([isinstance(cell, str) for cell in cells])
    numbers = np.array([float(c) if isinstance(c, Real | np.bool_) else np.nan for c in cells])
    if words.all():
        return cells.astype(str)
    known = words if words.mean() > 0.5 else np.isfinite(numbers)
    if not known.all():
        lacking = listed([subjects[index] for index in np.flatnonzero(~known).tolist()])
        raise AnamodeError(
            f"'{name}' has a value that is missing or of another kind for {lacking}."
        )
    return numbers


def levels(words: Array) -> list[str]:
    """In alphabetical order."""
    return sorted(sorted(set(words.tolist())), key=str.casefold)
