"""3D Slicer's markups, as .mrk.json and .fcsv, and Scalismo's landmarks as .json."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from anamode.core.errors import AnamodeError
from anamode.core.io.landmark_formats.coordinates import MISSING, point, require_one_reading
from anamode.core.shape.landmarks import Landmarks

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
_MILLIMETRES = {"mm": 1.0, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "nm": 1e-6, "cm": 10.0, "m": 1e3}
_SPACES = {"RAS": "RAS", "0": "RAS", "LPS": "LPS", "1": "LPS"}
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
# Slicer 5 adds each point's status after the named columns. 2 means that it was placed.
_NOT_PLACED = (["0"], ["1"], ["3"])


def read_json(path: Path) -> list[Landmarks]:
    document = json.loads(path.read_text(encoding="utf-8-sig"))
    if isinstance(document, list):
        points = [_position(entry["coordinates"]) for entry in document]
        return [Landmarks(np.array(points), tuple(str(entry["id"]) for entry in document))]
    if "markups" not in document:
        raise AnamodeError("it has no `markups`, as 3D Slicer's landmark files do.")
    lists = [_markup(markup) for markup in document["markups"] if markup.get("controlPoints")]
    if not lists:
        return []
    space = lists[0].space
    joined = np.concatenate([each.placed_in(space).points for each in lists])
    return [Landmarks(joined, tuple(label for each in lists for label in each.labels), space)]


def _markup(markup: dict[str, Any]) -> Landmarks:
    units = markup.get("coordinateUnits") or "mm"
    units = units if isinstance(units, str) else units[0]  # or [code, scheme, meaning]
    if units not in _MILLIMETRES:
        raise AnamodeError(f"its coordinateUnits are {units!r}; mm or um were expected.")
    entries = markup["controlPoints"]
    points = [
        _position(entry["position"])
        if entry.get("positionStatus", "defined") == "defined"
        else MISSING
        for entry in entries
    ]
    return Landmarks(
        np.array(points) * _MILLIMETRES[units],
        tuple(str(entry.get("label", "")) for entry in entries),
        _space(str(markup.get("coordinateSystem", "LPS"))),
    )


def _position(values: Any) -> list[float]:
    if not isinstance(values, list) or len(values) not in (2, 3):
        raise AnamodeError(f"a point's position is {str(values)[:40]}; x, y and z were expected.")
    return [*np.array(values, float), 0.0][:3]


def _space(name: str) -> str:
    if name.upper() not in _SPACES:
        raise AnamodeError(f"its coordinate system is {name!r}. Save it as LPS or RAS.")
    return _SPACES[name.upper()]


def read_fcsv(path: Path) -> list[Landmarks]:
    settings, rows, labels = {"coordinatesystem": "RAS", "columns": _FCSV_COLUMNS}, [], []
    for line, text in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        cells = [cell.strip() for cell in next(csv.reader([text], skipinitialspace=True))]
        if not any(cells):
            continue
        if cells[0].startswith("#"):
            if setting := re.match(r"#\s*(\w+)\s*=\s*(.*)", ",".join(cells).rstrip(",")):
                settings[setting[1].lower()] = setting[2]
            continue
        columns = settings["columns"].lower().split(",")
        named = dict(zip(columns, cells, strict=False))
        if not {"x", "y", "z"} <= named.keys():
            raise AnamodeError(f"line {line} lacks x, y and z between commas.")
        placed = len(columns) < 14 or cells[14:15] not in _NOT_PLACED
        rows.append((line, [named[axis] for axis in "xyz"] if placed else [""] * 3))
        labels.append(named.get("label", ""))
    require_one_reading(rows, between_commas=True)
    points = [point(cells, line) for line, cells in rows]
    return [Landmarks(np.array(points), tuple(labels), _space(settings["coordinatesystem"]))]


def encode(landmarks: Landmarks, description: str) -> bytes:
    labels = landmarks.labels or [str(n + 1) for n in range(len(landmarks.points))]
    entries = [
        {
            "id": str(index + 1),
            "label": labels[index],
            "position": landmarks.points[index].tolist() if observed else [0.0, 0.0, 0.0],
            "positionStatus": "defined" if observed else "missing",
        }
        for index, observed in enumerate(landmarks.observed)
    ]
    markup = {
        "type": "Fiducial",
        "description": description,
        "coordinateSystem": landmarks.space or "LPS",
        "coordinateUnits": "mm",
        "controlPoints": entries,
    }
    return (json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=2) + "\n").encode()
