"""Writing CSV and TSV tables."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.io.names import PathLike
from anamode.core.io.outputs import staged, write_bytes
from anamode.core.io.sheets import FORMULA_STARTS

_NEGATIVE = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?")
_DIGITS = 10
_NUMBER = f"%.{_DIGITS}g"


def write_table(path: PathLike, rows: Iterable[Mapping[str, object]]) -> None:
    """One line for each row, under the rows' keys. None and NaN leave a cell empty."""
    rows = list(rows)
    keys = dict.fromkeys(key for row in rows for key in row)
    write_columns(path, {key: [row.get(key) for row in rows] for key in keys})


def tsv(rows: Sequence[Mapping[str, object]]) -> bytes:
    """A table as BIDS has it: tabs, a line for each row, and n/a for what is missing."""

    def cell(value: object) -> str:
        missing = value is None or (isinstance(value, float) and math.isnan(value))
        return "n/a" if missing else " ".join(as_text(value).split())

    keys = dict.fromkeys(key for row in rows for key in row)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(cell, keys))
    writer.writerows([cell(row.get(key)) for key in keys] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def write_columns(path: PathLike, columns: Mapping[str, Iterable[object]]) -> None:
    """The same, from columns of one length."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_text, columns))
    writer.writerows(zip(*map(_cells, columns.values()), strict=True))
    write_bytes(path, text.getvalue().encode(errors="surrogateescape"))


def write_coordinates(
    path: PathLike, subjects: Sequence[str], shapes: Floats, observed: Bools
) -> None:
    """A line for each of `shapes` (N, V, 3), under x1, y1, z1, x2 and so on; 2-D ones have no z.

    A point that is not `observed` (N, V) has empty cells.
    """
    from orjson import OPT_SERIALIZE_NUMPY, dumps  # ten times as quick as Python at floats

    axes = "xyz" if shapes[:, :, 2].any(where=observed) else "xy"
    with (
        staged(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        numbers = range(1, shapes.shape[1] + 1)
        file.write(",".join(["subject", *(f"{a}{n}" for n in numbers for a in axes)]) + "\n")
        for name, shape, seen in zip(subjects, shapes, observed, strict=True):
            values = np.where(seen[:, None], shape[:, : len(axes)], np.nan).ravel()
            decimals = _DIGITS - 1 - math.floor(math.log10(np.nanmax(np.abs(values)) or 1))
            cells = dumps(values.round(decimals), option=OPT_SERIALIZE_NUMPY).decode()[1:-1]
            file.write(f"{_quoted(as_text(name))},{cells.replace('null', '')}\n")


def _quoted(cell: str) -> str:
    text = io.StringIO()
    csv.writer(text).writerow([cell])
    return text.getvalue().removesuffix("\r\n")


def _cells(column: Iterable[object]) -> Iterable[object]:
    """A column of plain numbers, which may be as long as a mesh, is formatted at once."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        text = f"{_NUMBER}," * len(column) % tuple(column.tolist())
        return text.replace("nan", "").split(",")[:-1]
    return column if isinstance(column, range) else map(as_text, column)


def as_text(value: object) -> str:
    """A value as it stands in its cell."""
    if isinstance(value, str):
        text = "'" * (value.startswith(FORMULA_STARTS) and not _NEGATIVE.fullmatch(value)) + value
        return text.replace("\r", "\n")  # csv quotes a line feed, but lets a return end the row
    if isinstance(value, float) or (isinstance(value, Real) and not isinstance(value, Integral)):
        return "" if math.isnan(value) else _NUMBER % float(value)
    return "" if value is None else str(value)
