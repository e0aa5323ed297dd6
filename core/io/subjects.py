"""The subjects table: a row for each mesh, as a spreadsheet saves it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from anamode.core.errors import AnamodeError, about
from anamode.core.io import names
from anamode.core.io.reading import reading

_DELIMITERS = ",;\t|"
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?", ".")
_EXPECTED = "a CSV table"

Row = tuple[int, list[str]]  # the line number and the cells


@dataclass(frozen=True)
class SubjectsTable:
    """The `header`, and the `rows` of the meshes, in the meshes' order."""

    path: Path
    header: list[str]
    rows: list[Row]

    def has(self, name: str) -> bool:
        return _key(name) in map(_key, self.header)

    def words(self, name: str) -> list[str]:
        """A column's cells. Those that differ only in case get the first one's spelling."""
        with about(self.path):
            places = [place for place, title in enumerate(self.header) if _key(title) == _key(name)]
            if len(places) != 1:
                raise AnamodeError(
                    f"it has {len(places) or 'no'} column(s) named '{name}'; its columns are "
                    f"{', '.join(filter(None, self.header))}."
                )
            spellings: dict[str, str] = {}
            for line, row in self.rows:
                if _key(row[places[0]]) in _MISSING:
                    raise AnamodeError(
                        f"line {line} has no value for '{name}'. Fill it in, or leave that "
                        "subject's mesh out."
                    )
            cells = (row[places[0]] for _, row in self.rows)
            return [spellings.setdefault(_key(cell), cell) for cell in cells]

    def values(self, name: str) -> list[float] | list[str]:
        """A column as numbers, or as categories if its cells don't start like numbers."""
        cells = self.words(name)
        numbers = [_number(cell) for cell in cells]
        # Beside 987, "1,234" or "1.234" may be in thousands. A column wholly in thousands is
        # merely rescaled by reading it as fractions, which changes no statistic.
        for mark in ",.":
            marked = [cell for cell in cells if mark in cell]
            doubtful = [
                c for c in marked if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}", c)
            ]
            plain = [abs(n) for n, cell in zip(numbers, cells, strict=True) if mark not in cell]
            if marked and marked == doubtful and max(plain, default=0) >= 100:
                numbers[cells.index(marked[0])] = math.nan
        if all(map(math.isfinite, numbers)):
            return numbers
        if sum(bool(re.match(r"[^\w]*\d", cell)) for cell in cells) < len(cells) / 2:
            return cells
        bad = next(index for index, number in enumerate(numbers) if not math.isfinite(number))
        raise AnamodeError(
            f"{self.path}: line {self.rows[bad][0]} has '{cells[bad]}' for '{name}', which is not "
            "a plain number. Write numbers without units or separators, or categories as words."
        )


def _number(cell: str) -> float:
    """The number, with a decimal point or comma; NaN if it is not one."""
    try:
        return float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan


def read_subjects(path: Path, meshes: Sequence[Path], column: str) -> SubjectsTable:
    """The rows for `meshes`, under the first line that has `column`; other rows are ignored.

    Rows are matched to meshes through whichever column holds their file names.
    """
    with reading(path, _EXPECTED):
        text = path.read_text(encoding="utf-8-sig")
        header, rows = _split(text, column)
        return SubjectsTable(path, header, _matched(rows, header, meshes))


def _key(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()).casefold())


def _split(text: str, column: str) -> tuple[list[str], list[Row]]:
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        for place, (_, header) in enumerate(rows):
            if sum(map(bool, header)) > 1 and _key(column) in map(_key, header):
                body = [(n, row + [""] * (len(header) - len(row))) for n, row in rows[place + 1 :]]
                return header, body
    first = next((line for line in text.splitlines() if line.strip()), "")
    raise AnamodeError(
        f"no header has a column named '{column}'; its first line is {first[:200]!r}."
    )


def _matched(rows: list[Row], header: list[str], meshes: Sequence[Path]) -> list[Row]:
    subjects = names.subject_names(meshes)
    owners: dict[str, set[int]] = {}
    for index, (mesh, subject) in enumerate(zip(meshes, subjects, strict=True)):
        for alias in {_alias(subject), *_endings(mesh.absolute())}:
            owners.setdefault(alias, set()).add(index)

    def by_column(place: int) -> dict[int, list[Row]]:
        found: dict[int, list[Row]] = {}
        for line, row in rows:
            # The longest ending that fits: the table may name the files that the meshes came from.
            cell = PurePath(row[place].removeprefix("'").replace("\\", "/"))
            owner = next((owners[e] for e in _endings(cell) if e in owners), set())
            if len(owner) == 1:
                found.setdefault(min(owner), []).append((line, row))
        return found

    candidates = [by_column(place) for place in range(len(header))]
    found = max(candidates, key=len)
    for index, mesh in enumerate(meshes):
        if index not in found:
            raise AnamodeError(
                f"it has no row for {mesh}. One column must hold each mesh's name, such as "
                f"'{subjects[index]}'."
            )
        (line, row), *repeats = found[index]
        if repeats:
            raise AnamodeError(f"lines {line} and {repeats[0][0]} are both for {mesh}.")
        if any(row[len(header) :]):
            raise AnamodeError(
                f"line {line} has more cells than the header; quote any with commas."
            )
    return [found[index][0] for index in range(len(meshes))]


def _endings(path: PurePath) -> list[str]:
    """The ways to name a file, from its whole path down to its bare stem."""
    last = (path.name, names.stem(Path(path.name)))
    folders = path.parts[:-1]
    starts = range(len(folders) + 1)
    return [_alias("/".join((*folders[start:], name))) for start in starts for name in last if name]


def _alias(name: str) -> str:
    """A spreadsheet turns the subject 007 into 7."""
    return str(int(name)) if name.isdecimal() else _key(name)
