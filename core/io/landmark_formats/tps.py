"""Rohlf's TPS files, which hold any number of specimens."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from anamode.core.errors import AnamodeError, warn
from anamode.core.io.landmark_formats.coordinates import (
    point,
    require_one_reading,
    require_one_width,
)
from anamode.core.io.sheets import Row, number
from anamode.core.shape.landmarks import Landmarks

# tpsDig's mark for a landmark that was skipped.
_MISSING_CODE = -1
_TRACES = ("CURVES", "OUTLINES", "POINTS")


@dataclass
class _Record:
    line: int
    count: int
    points: list[list[float]] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)

    @property
    def image(self) -> str:
        return PureWindowsPath(self.keys.get("IMAGE", "")).stem

    @property
    def traced(self) -> bool:
        return any(self.keys.get(key, "0") != "0" for key in _TRACES)


def read(path: Path) -> list[Landmarks]:
    records = _records(path.read_text(encoding="utf-8-sig"))
    for record in records:
        if len(record.points) != record.count:
            raise AnamodeError(
                f"the specimen at line {record.line} has {len(record.points)} landmarks, and its "
                f"LM says {record.count}."
            )
    if any(record.traced for record in records):
        warn(f"{path}: its curves are left out. To use them, append them to the landmarks.")
    return [
        Landmarks(np.array(record.points) * scale, name=name, image=record.image)
        for record, scale, name in zip(records, _scales(records), _names(records), strict=True)
    ]


def _records(text: str) -> list[_Record]:
    records: list[_Record] = []
    rows: list[Row] = []
    for line, content in enumerate(map(str.strip, text.split("\n")), 1):
        key, equals, value = (part.strip() for part in content.partition("="))
        if not content or content.startswith(("#", '"', "'")):
            continue
        if key.upper() in ("LM", "LM3"):
            if not value.isdecimal():
                raise AnamodeError(f"line {line} has {content[:40]!r}; a count was expected.")
            records.append(_Record(line, int(value)))
        elif not records:
            raise AnamodeError(f"line {line} comes before any LM=, with which a TPS file starts.")
        elif equals:
            if key.upper() in ("ID", "SCALE") and key.upper() in records[-1].keys:
                raise AnamodeError(f"line {line} is a second {key} for one specimen.")
            records[-1].keys[key.upper()] = value
        elif not records[-1].traced:
            cells = re.split(r",?\s+|;" if re.search(r"[\s;]", content) else ",", content)
            records[-1].points.append(point(cells, line, _MISSING_CODE))
            rows.append((line, cells))
    require_one_width(rows)
    require_one_reading(rows)
    return records


def _scales(records: list[_Record]) -> list[float]:
    if not any("SCALE" in record.keys for record in records):
        return [1.0] * len(records)
    scales = [number(record.keys.get("SCALE", "")) for record in records]
    for record, scale in zip(records, scales, strict=True):
        if not scale > 0:
            raise AnamodeError(
                f"the specimen {record.keys.get('ID', '')} at line {record.line} has no positive "
                "SCALE. Give every specimen one, or none."
            )
    return scales


def _names(records: list[_Record]) -> list[str]:
    """The IDs. Files that were joined repeat them, and then the images' names serve."""
    ids = [record.keys.get("ID", "") for record in records]
    images = [record.image for record in records]
    for names in (ids, images):
        if all(names) and len(set(names)) == len(names):
            return names
    return ids
