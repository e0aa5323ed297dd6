"""Tables of scores: a row for each shape, and the columns mode_1, mode_2 and so on."""

import math
import re
from pathlib import Path

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError
from anamode.core.io.names import PathLike
from anamode.core.io.reading import reading
from anamode.core.io.sheets import find_sheet, folded, number
from anamode.core.shape.settings import MAX_SD, MAX_SHAPES

_TITLE = re.compile(r"mode[ _.]?(\d{1,6})")


def read_scores(path: PathLike, modes: int) -> tuple[list[str], Floats]:
    """The rows' names, and their scores (N, `modes`). A mode with no column is left at zero."""
    path = Path(path)
    with reading(path, "a table of scores"):
        sheet = find_sheet(path, lambda cells: any(_TITLE.fullmatch(folded(c)) for c in cells))
        rows = [(line, row) for line, row in sheet.rows if any(row)] if sheet else []
        if not sheet or not 0 < len(rows) <= MAX_SHAPES:
            raise AnamodeError(
                f"expected 1 to {MAX_SHAPES:,} rows under the columns mode_1, mode_2 and so on."
            )
        sheet.require_no_overflow()
        scores, seen = np.zeros((len(rows), modes)), set()
        for place, title in enumerate(sheet.header):
            if match := _TITLE.fullmatch(folded(title)):
                if not 1 <= (mode := int(match[1])) <= modes or mode in seen:
                    raise AnamodeError(
                        f"its column {title} is repeated, or is not among the model's modes, 1 to "
                        f"{modes}."
                    )
                seen.add(mode)
                scores[:, mode - 1] = [_score(row[place], line, title) for line, row in rows]
        named = sheet.places("subject") + sheet.places("name", "id", "specimen") + sheet.places("")
        cells = [row[named[0]].removeprefix("'") if named else "" for _, row in rows]
        digits = max(len(str(len(rows))), 3)
        return [cell or f"shape_{n:0{digits}}" for n, cell in enumerate(cells, 1)], scores


def _score(cell: str, line: int, title: str) -> float:
    value = number(cell or "0")  # a cut subject has no score for a region that it lacks
    if math.isnan(value) or abs(value) > MAX_SD:
        raise AnamodeError(
            f"line {line} has '{cell}' for {title}. Scores are in standard deviations, from "
            f"-{MAX_SD:g} to {MAX_SD:g}."
        )
    return value
