"""A data frame, or a dict of columns, as the subjects table: paired and checked as a file is."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from anamode.core.errors import AnamodeError, about, listed
from anamode.core.io.names import PathLike
from anamode.core.io.pairing import is_id_title, names_any, paired_rows
from anamode.core.io.sheets import Sheet
from anamode.core.io.subjects import SubjectsTable, are_few, read_subjects
from anamode.core.shape.population import Aligned

if TYPE_CHECKING:
    from pandas import DataFrame

TableLike: TypeAlias = "SubjectsTable | PathLike | DataFrame | Mapping[str, Any]"


def as_table(table: TableLike, population: Aligned, *columns: str) -> SubjectsTable:
    """The rows of a population's subjects, in its order. `columns` help to find a file's header."""
    subjects = population.subjects
    if isinstance(table, str | os.PathLike):
        return read_subjects(table, population, *columns)
    if not isinstance(table, SubjectsTable):
        with about("table"):
            return _from_columns(table, subjects)
    rows = dict(zip(table.subjects, table.sheet.rows, strict=True))
    if absent := [name for name in subjects if name not in rows]:
        raise AnamodeError(f"{table.source} was read for other subjects than {listed(absent)}.")
    sheet = replace(table.sheet, rows=[rows[name] for name in subjects])
    return replace(table, sheet=sheet, subjects=subjects)


def _from_columns(table: Any, subjects: tuple[str, ...]) -> SubjectsTable:
    index, columns = _index_and_columns(table)
    titles, values = [str(t) for t, _ in index + columns], [_listed(c) for _, c in index + columns]
    cells = [list(map(_text, column)) for column in values]
    rows = list(zip(*cells, strict=False))
    for title, column in zip(titles, cells, strict=True):
        if len(column) != len(cells[0]):
            raise AnamodeError(f"'{title}' and '{titles[0]}' have different numbers of values.")
    sheet = Sheet(titles, [(line, list(row)) for line, row in enumerate(rows, 1)])
    words = [all(isinstance(value, str) for value in column) for column in values]

    # A column of mere numbers may match subjects that are numbered 1, 2, 3 by chance.
    counted = {str(n) for n in range(len(subjects) + 1)}.issuperset(subjects)
    distinct = [n for n, column in enumerate(cells) if len(set(column)) > len(subjects) / 2]
    meant = [n for n in distinct if n < len(index) or is_id_title(titles[n])]
    naming = [n for n in distinct if n in meant or words[n] or not counted]
    names = Sheet([titles[n] for n in naming], [(k, [r[n] for n in naming]) for k, r in sheet.rows])
    id_column = ""
    if all(name.startswith("#") for name in subjects) or not (meant or names_any(names, subjects)):
        if titles and len(rows) != len(subjects):
            raise AnamodeError(
                f"nothing in it names the subjects, so '{titles[-1]}' must have one value for each "
                f"of {len(subjects)} subjects."
            )
        sheet = replace(sheet, rows=sheet.rows or [(0, [])] * len(subjects))
    else:
        place, chosen = paired_rows(names, subjects, subjects)
        sheet, id_column = replace(sheet, rows=[sheet.rows[n] for n in chosen]), names.header[place]

    factors: dict[int, list[str] | None] = {}
    for place, (_, column) in enumerate(index + columns):
        if (levels := getattr(getattr(column, "dtype", None), "categories", None)) is not None:
            factors[place] = list(map(_text, _listed(levels)))
        elif words[place] and are_few(set(cells[place]), len(rows)):
            factors[place] = None
    return SubjectsTable("table", sheet, subjects, id_column, factors)


def _index_and_columns(table: Any) -> tuple[list[tuple[Any, Any]], list[tuple[Any, Any]]]:
    """The levels of a pandas index, unless it only counts the rows; and the columns."""
    if hasattr(table, "to_frame"):  # a Series
        table = table.to_frame()
    if not hasattr(table, "items") and hasattr(table, "to_dict"):  # polars
        table = table.to_dict()
    if not hasattr(table, "items"):
        raise AnamodeError(
            f"a file, a data frame or a dict was expected, not {type(table).__name__}."
        )
    columns = list(table.items())
    indexes = [column.index for _, column in columns if hasattr(column, "iloc")]
    if all(index.name is None and list(index) == list(range(len(index))) for index in indexes):
        return [], columns
    if len(indexes) < len(columns) or not all(map(indexes[0].equals, indexes)):
        raise AnamodeError("its columns don't all have one index. Join them in a data frame.")
    levels = map(indexes[0].get_level_values, range(indexes[0].nlevels))
    return [(level.name or "", level) for level in levels if level.name not in table], columns


def _listed(column: Any) -> list[Any]:
    listing = getattr(column, "tolist", None)
    found = listing() if listing else column
    return [found] if isinstance(found, str) or not hasattr(found, "__iter__") else list(found)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return str(value).upper() if isinstance(value, bool) else str(value).strip()
