"""The subjects table: a row for each shape, as a spreadsheet saves it."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError, about, listed, warn
from anamode.core.io.names import PathLike, subject_names
from anamode.core.io.pairing import is_index, name_key, paired_rows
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
from anamode.core.shape.population import Aligned, Population

_CODES = (-1, -9, -99, -999, -9999, 9, 99, 999, 9999, 99999)
# Cells such as "3T" or "20-29" are categories if they are few, and otherwise numbers with units.
_MAX_NUMERAL_LEVELS, _SUBJECTS_PER_LEVEL = 12, 3


@dataclass(frozen=True)
class SubjectsTable:
    """A table whose `sheet` has the rows of the `subjects`, in their order.

    `table["age"]` is a column as numbers or as categories; titles match in any case.
    `id_column` is the title of the column that named the subjects, and `source` names the table in
    messages. `factors` has the columns that a data frame declared to be categories, by their
    place, with the order of their levels if it gave one.
    """

    source: str
    sheet: Sheet
    subjects: tuple[str, ...]
    id_column: str
    factors: Mapping[int, list[str] | None] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return bool(self.sheet.places(name))

    def __getitem__(self, name: str) -> list[float] | list[str]:
        return self.words(name) if self._place(name) in self.factors else self.values(name)

    @property
    def titles(self) -> list[str]:
        """Of the columns that neither name the subjects nor number the rows."""
        places = (n for n in range(len(self.sheet.header)) if not is_index(self.sheet, n))
        return [t for n in places if (t := self.sheet.header[n]) not in ("", self.id_column)]

    def order(self, name: str) -> list[str] | None:
        """A column's levels, if a data frame gave their order."""
        return self.factors.get(self._place(name))

    def categories(self, name: str) -> list[float] | list[str]:
        """A column that is to be a factor, in which numbers may stand among words."""
        words = self.words(name)
        return words if any(math.isnan(number(word)) for word in words) else self[name]

    def identities(self, name: str) -> list[str]:
        """A column of names, in which 7, 007 and 7.0 are the same."""
        return list(map(name_key, self.words(name)))

    def groupings(self) -> Iterator[tuple[str, Ints, Floats]]:
        """Each column of words or whole numbers in which some repeat: its title, a code for each
        cell (N,), and any numbers (N,). An empty cell is like no other."""
        for place, title in enumerate(self.sheet.header):
            cells = [row[place] for _, row in self.sheet.rows]
            if len(set(cells)) < len(cells) and not any(number(cell) % 1 > 0 for cell in cells):
                keys = [f"\n{n}" if is_missing(c) else name_key(c) for n, c in enumerate(cells)]
                numbers = np.nan_to_num(list(map(number, cells)))
                yield title, np.unique_inverse(keys).inverse_indices, numbers

    def words(self, name: str) -> list[str]:
        """A column's cells. Those that differ only in case or a full stop get one spelling."""
        place = self._place(name)
        cells = [row[place] for _, row in self.sheet.rows]
        with about(self.source):
            require_utf8(cells)
        worded = all(cell and math.isnan(number(cell)) for cell in cells)
        advice = "Fill it in" + ", with another word if it is a category of its own" * worded
        self._refuse(name, cells, map(is_missing, cells), advice)
        if self.factors.get(place):
            return cells
        spellings: dict[str, str] = {}
        for cell, _ in Counter(cells).most_common():
            if (usual := spellings.setdefault(_spelling(cell), cell)) != cell:
                warn(f"{self.source}: in '{name}', '{cell}' is taken to be '{usual}'.")
        return [spellings[_spelling(cell)] for cell in cells]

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
        if not are_few(set(compress(cells, numerals)), len(cells)):
            self._refuse(name, cells, numerals, "Write plain numbers, without units or separators")
        return cells

    def _place(self, name: str) -> int:
        with about(self.source):
            return self.sheet.place(name)

    def _refuse(self, name: str, cells: list[str], bad: Iterable[bool], advice: str) -> None:
        if places := [place for place, is_bad in enumerate(bad) if is_bad]:
            cell, line = cells[places[0]], self.sheet.rows[places[0]][0]
            who = listed([self.subjects[place] for place in places], 20)
            found = f"'{cell}'"
            if is_missing(cell):
                found = f"no value ({found})" if cell else "no value"
            raise AnamodeError(
                f"{self.source}: line {line} has {found} for '{name}'. {advice}, or leave out "
                f"{who}."
            )


def _spelling(cell: str) -> str:
    if re.fullmatch(r"(?i)(([a-z])/?\2)+", cell):  # the genotypes AA, Aa and aa
        return cell
    return unicodedata.normalize("NFKC", folded(cell)).rstrip(".,;")


def are_few(levels: Collection[str], subjects: int) -> bool:
    return len(levels) <= max(min(subjects / _SUBJECTS_PER_LEVEL, _MAX_NUMERAL_LEVELS), 2)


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
    subjects: Population | Aligned | Sequence[PathLike],
    *columns: str,
    id_column: str | None = None,
) -> SubjectsTable:
    """The rows of a CSV or .xlsx table for a population, or for its files; others are ignored.

    The header is the first line with one of `columns`, if any are named. Rows are matched
    through `id_column`, by default whichever column holds the subjects' names.
    """
    if isinstance(subjects, Population | Aligned):
        names, sources = subjects.subjects, subjects.sources or subjects.subjects
    else:
        names, sources = tuple(subject_names(list(map(Path, subjects)))), tuple(map(str, subjects))
    path = Path(path)
    with reading(path, "a CSV or .xlsx table"):
        sheet = _sheet(path, [*columns, *filter(None, [id_column])])
        place, rows = paired_rows(sheet, names, sources, id_column)
        sheet = replace(sheet, rows=[sheet.rows[row] for row in rows])
        sheet.require_no_overflow()
        return SubjectsTable(str(path), sheet, names, sheet.header[place])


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
