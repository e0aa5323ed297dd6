"""Points from the cells of a text file."""

import math
from collections.abc import Sequence

from anamode.core.errors import AnamodeError
from anamode.core.io.sheets import is_missing, number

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


def require_one_width(widths: dict[int, int]) -> None:
    """`widths` maps each number of coordinates met to a line that has it."""
    if len(widths) > 1:
        raise AnamodeError(f"line {widths[2]} has 2 coordinates, and line {widths[3]} has 3.")
