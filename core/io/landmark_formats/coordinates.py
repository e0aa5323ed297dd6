"""Points from the cells of a text file."""

import math
from collections.abc import Sequence

from anamode.core.errors import AnamodeError
from anamode.core.io.sheets import AMBIGUOUS, Row, ambiguous, is_missing, like_thousands, number

MISSING = [math.nan] * 3


def point(cells: Sequence[str], line: int, code: float | None = None) -> list[float]:
    """x, y and z from two or three cells. A point whose cells all hold `code` is missing."""
    if len(cells) not in (2, 3):
        raise AnamodeError(f"line {line} has {len(cells)} coordinate(s); 2 or 3 were expected.")
    values = list(map(number, cells))
    for cell, value in zip(cells, values, strict=True):
        if math.isnan(value) and not is_missing(cell):
            raise AnamodeError(f"line {line} has {cell[:40]!r} where a coordinate was expected.")
    if any(map(math.isnan, values)) or set(values) == {code}:
        return MISSING
    return [*values, 0.0][:3]


def require_one_reading(rows: Sequence[Row], between_commas: bool = False) -> None:
    """Refuse a file's coordinates if one, such as "1,207", could be read in two ways.

    `between_commas` says that commas part the cells, and so are unlikely to be decimal marks.
    """
    cells = [cell for _, row in rows for cell in row]
    doubtful = ambiguous(cells)
    quoted = [cell for cell in cells if "," in cell]
    if between_commas and all(map(like_thousands, quoted)):
        doubtful.update(quoted)
    for line, row in rows if doubtful else ():
        for cell in filter(doubtful.__contains__, row):
            raise AnamodeError(f"line {line} has {cell!r}. {AMBIGUOUS}, with decimal points.")


def require_one_width(rows: Sequence[Row]) -> None:
    widths = {len(cells): line for line, cells in rows}
    if len(widths) > 1:
        raise AnamodeError(f"line {widths[2]} has 2 coordinates, and line {widths[3]} has 3.")
