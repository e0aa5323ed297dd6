"""The .pts files of Morpho and the Landmark editor: a version, a count, and labelled points."""

from pathlib import Path

import numpy as np

from anamode.core.errors import AnamodeError
from anamode.core.io.landmark_formats.coordinates import (
    point,
    require_one_reading,
    require_one_width,
)
from anamode.core.shape.landmarks import Landmarks

_MISSING_CODE = 9999


def has_header(path: Path) -> bool:
    """ShapeWorks' bare point lists have the same suffix, and no header."""
    with path.open("rb") as file:
        return b"version" in file.read(64).lower().partition(b"#")[0]


def read(path: Path) -> list[Landmarks]:
    lines = enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1)
    _, (_, (count, *_)), *rows = [(line, text.split()) for line, text in lines if text.strip()]
    if count != str(len(rows)):
        raise AnamodeError(f"it has {len(rows)} landmarks, and its header says {count[:40]}.")
    coordinates = [(line, cells[1:]) for line, cells in rows]
    points = [point(cells, line, _MISSING_CODE) for line, cells in coordinates]
    require_one_width(coordinates)
    require_one_reading(coordinates)
    return [Landmarks(np.array(points), tuple(cells[0].strip('"') for _, cells in rows))]
