"""The subjects table: a row for each shape, as a spreadsheet saves it."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from anamode.core.errors import AnamodeError, about, listed
from anamode.core.io.names import PathLike, subject_names
from anamode.core.io.pairing import paired_rows
from anamode.core.io.reading import reading
from anamode.core.io.sheets import (
    AMBIGUOUS,
    Sheet,
    ambiguous,
    find_sheet,
    folded,
    is_missing,
    number,
    require_utf8,
    splittings,
)
from anamode.core.shape.population import Population

_CODES = (-1, -9, -99, -999, -9999, 99, 999, 9999, 99999)
# Cells such as "3T" or "20-29" are categories if they are few, and otherwise numbers with units.
_MAX_NUMERAL_LEVELS, _SUBJECTS_PER_LEVEL = 12, 3


@dataclass(frozen=True)
class SubjectsTable:
    """A table whose `sheet` has the rows of the `subjects`, in their order.

    `table["age"]` is a column as numbers or as categories; titles match in any case.
    `id_column` is the title of the column that named the subjects.
    """

    path: Path
    sheet: Sheet
    subjects: tuple[str, ...]
    id_column: str
    categories: tuple[str, ...] = ()

    def __contains__(self, name: str) -> bool:
        return bool(self.sheet.places(name))

    def __getitem__(self, name: str) -> list[float] | list[str]:
        return self.words(name) if name in self.categories else self.values(name)

    def with_categories(self, *names: str) -> "SubjectsTable":
        """The same table, in which these columns are categories whatever they hold."""
        return replace(self, categories=names)

    def words(self, name: str) -> list[str]:
        """A column's cells. Those that differ only in case get the first one's spelling."""
        with about(self.path):
            place = self.sheet.place(name)
            cells = [row[place] for _, row in self.sheet.rows]
            require_utf8(cells)
        self._refuse(name, cells, map(is_missing, cells), "Fill it in")
        spellings: dict[str, str] = {}
        return [spellings.setdefault(folded(cell), cell) for cell in cells]

    def values(self, name: str) -> list[float] | list[str]:
        """A column as numbers, or as categories if none of its cells is a number."""
        cells = self.words(name)
        if any(math.isfinite(number(cell)) for cell in cells):
            values, doubtful = list(map(number, cells)), ambiguous(cells)
            advice = "Write a plain number, without units or separators, or all categories as words"
            self._refuse(name, cells, map(math.isnan, values), advice)
            self._refuse(name, cells, map(doubtful.__contains__, cells), AMBIGUOUS)
            advice = "That is a code for a missing value. Fill it in"
            self._refuse(name, cells, map(_codes_among(values).__contains__, values), advice)
            return values
        numerals = [bool(re.match(r"\W*\d", cell)) for cell in cells]
        levels = len({cell for cell, numeral in zip(cells, numerals, strict=True) if numeral})
        if levels > max(min(len(cells) / _SUBJECTS_PER_LEVEL, _MAX_NUMERAL_LEVELS), 2):
            self._refuse(name, cells, numerals, "Write plain numbers, without units or separators")
        return cells

    def _refuse(self, name: str, cells: list[str], bad: Iterable[bool], advice: str) -> None:
        if places := [place for place, is_bad in enumerate(bad) if is_bad]:
            cell, line = cells[places[0]], self.sheet.rows[places[0]][0]
            who = listed([self.subjects[place] for place in places], 20)
            found = "no value" if is_missing(cell) else f"'{cell}'"
            raise AnamodeError(
                f"{self.path}: line {line} has {found} for '{name}'. {advice}, or leave out {who}."
            )


def _codes_among(values: list[float]) -> set[float]:
    """Those of the usual codes for "missing" that lie far outside the other values."""
    others = set(values).difference(_CODES)
    if len(others) < 2:
        return set()
    low, high = min(others), max(others)
    margin = 3 * (high - low)
    measure = len(others) > 5 and low > 1  # such as an age, which is never negative
    return {c for c in _CODES if not low - margin <= c <= high + margin or (measure and c < 0)}


def read_subjects(
    path: PathLike,
    subjects: Population | Sequence[PathLike],
    *columns: str,
    id_column: str | None = None,
) -> SubjectsTable:
    """The rows of a CSV or .xlsx table for a population, or for its files; others are ignored.

    The header is the first line with one of `columns`, if any are named. Rows are matched
    through `id_column`, by default whichever column holds the subjects' names.
    """
    if isinstance(subjects, Population):
        names, sources = subjects.subjects, subjects.names
    else:
        names, sources = tuple(subject_names(list(map(Path, subjects)))), tuple(map(str, subjects))
    path = Path(path)
    with reading(path, "a CSV or .xlsx table"):
        sheet = _sheet(path, [*columns, *filter(None, [id_column])])
        place, rows = paired_rows(sheet, names, sources, id_column)
        sheet = replace(sheet, rows=[sheet.rows[row] for row in rows])
        sheet.require_no_overflow()
        return SubjectsTable(path, sheet, names, sheet.header[place])


def _sheet(path: Path, columns: list[str]) -> Sheet:
    wanted = set(map(folded, columns))

    def is_header(cells: list[str]) -> bool:
        return any(cells[1:]) and (not wanted or not wanted.isdisjoint(map(folded, cells)))

    if sheet := find_sheet(path, is_header):
        return sheet
    first = next((", ".join(rows[0][1]) for rows in splittings(path) if rows), "")
    require_utf8(first)
    what = f"a column named '{columns[0]}'" if columns else "two columns"
    raise AnamodeError(f"no header has {what}; its first line is {first[:200]!r}.")
