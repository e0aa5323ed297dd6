"""Writing CSV tables."""

import csv
import io
import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from anamode.core.io.outputs import write_bytes

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = "%.10g"


def write_table(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """One line for each row, under the rows' keys. None and NaN leave a cell empty."""
    rows = list(rows)
    keys = dict.fromkeys(key for row in rows for key in row)
    write_columns(path, {key: [row.get(key) for row in rows] for key in keys})


def write_columns(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    """The same, from columns of one length."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows(zip(*map(_cells, columns.values()), strict=True))
    write_bytes(path, text.getvalue().encode(errors="surrogateescape"))


def _cells(column: Iterable[object]) -> Iterable[object]:
    """A column of plain numbers, which may be as long as a mesh, is formatted at once."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "f" and not np.isnan(column).any():
        return (f"{_NUMBER} " * len(column) % tuple(column.tolist())).split()
    return column if isinstance(column, range) else map(_cell, column)


def _cell(value: object) -> str:
    if isinstance(value, str):
        text = "'" + value if value.startswith(_FORMULA_STARTS) else value
        return text.replace("\r", "\n")  # csv quotes a line feed, but lets a return end the row
    if isinstance(value, float) or (isinstance(value, Real) and not isinstance(value, Integral)):
        return "" if math.isnan(value) else _NUMBER % float(value)
    return "" if value is None else str(value)
