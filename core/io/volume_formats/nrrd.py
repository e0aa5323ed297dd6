"""NRRD, through pynrrd, with 3D Slicer's segments."""

import math
import re
from itertools import count, takewhile
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np

from anamode.core.arrays import Array, Floats
from anamode.core.image.volume import Segment, Volume, check_size
from anamode.core.io.volume_formats import voxels

Header = dict[str, Any]

# What takes each space to RAS. Like ITK, anamode takes any other for LPS.
_SIGNS = {
    **dict.fromkeys(("rightanteriorsuperior", "ras", "rast"), (1.0, 1, 1)),
    **dict.fromkeys(("leftanteriorsuperior", "las", "last"), (-1.0, 1, 1)),
    **dict.fromkeys(("leftposteriorsuperior", "lps", "lpst"), (-1.0, -1, 1)),
}
_SPATIAL_KINDS = ("domain", "space", "???", "none")
_TYPE_NAMES = {"float32": "float", "float64": "double"}


def read(path: Path) -> Volume:
    with path.open("rb") as file:
        # Decoded here, as pynrrd would drop the letters of a name that are not ASCII.
        text = (line.decode(errors="surrogateescape").rstrip() for line in file)
        lines = list(map(_in_usual_spelling, takewhile(bool, text)))
        end = next((n for n, line in enumerate(lines, 1) if "file: LIST" in line), len(lines))
        header = nrrd.read_header(lines[:end])
        check_size(shape := tuple(header["sizes"]), 8)
        if entry := header.pop("data file", ""):
            paths, parts = voxels.data_files(path, entry, lines[end:]), []
            for each in paths:
                with each.open("rb") as part:
                    parts.append(_voxels(part, header, math.prod(shape) // len(paths)))
        else:
            parts = [_voxels(file, header, math.prod(shape))]
    data = (np.concatenate(parts) if len(parts) > 1 else parts[0]).reshape(shape, order="F")
    axes = _spatial_axes(header)
    data = np.moveaxis(data, axes, range(len(axes)))
    data = data.reshape(*(*data.shape[: len(axes)], 1, 1)[:3], -1, order="F")
    segments = _segments(header, data)
    if segments and data.shape[3] > 1:  # later segments cover earlier ones, as Slicer exports them
        data = np.zeros(data.shape[:3], np.min_scalar_type(len(segments)), order="F")
        for segment in segments:
            data[segment.layer == segment.value] = segment.number
    return Volume(data, _affine(header, axes, path), str(path), segments=tuple(segments))


def _in_usual_spelling(line: str) -> str:
    """The format lets a field's name have capitals and lack its space; pynrrd doesn't."""
    field, found, value = line.partition(": ")
    if not found or ":=" in field:
        return line
    return re.sub(r"^(space|data)(?=[a-z])", r"\1 ", field.lower()) + found + value


def _voxels(file: BinaryIO, header: Header, count: int) -> Array:
    return np.asarray(nrrd.read_data({**header, "dimension": 1, "sizes": np.array([count])}, file))


def _spatial_axes(header: Header) -> list[int]:
    axes = range(header["dimension"])
    if "space directions" in header:
        return [axis for axis in axes if not np.isnan(_directions(header)[axis]).all()][:3]
    kinds = header.get("kinds", ["domain"] * len(axes))
    return [axis for axis in axes if kinds[axis] in _SPATIAL_KINDS][:3]


def _directions(header: Header) -> list[Floats]:
    return [np.asarray(row, float) for row in header["space directions"]]


def _affine(header: Header, axes: list[int], path: Path) -> Floats:
    if "space directions" in header:
        steps = np.array([_directions(header)[axis][:3] for axis in axes])
        origin = np.nan_to_num(header.get("space origin", np.zeros(3)))[: steps.shape[1]]
        units = header.get("space units", [""] * 3)[: steps.shape[1]]
    else:
        spacings = header.get("spacings", np.ones(header["dimension"]))
        steps, origin = np.diag(np.nan_to_num(spacings[axes], nan=1)), np.zeros(len(axes))
        units = [header["units"][axis] if "units" in header else "" for axis in axes]
    space = re.sub("[^a-z]", "", header.get("space", "").lower()).removesuffix("time")
    if space not in _SIGNS and len(axes) == 3:
        stated = "space directions" in header or "spacings" in header
        voxels.remark_on_guess(path, "LPS" if stated else "LPS, with 1 mm voxels")
    lengths = {unit: voxels.millimetres(unit, path) for unit in set(units)}
    scale = np.array([lengths[unit] for unit in units])
    signs = np.diag([*_SIGNS.get(space, _SIGNS["lps"]), 1])
    return np.asarray(signs @ voxels.affine_of(steps * scale, origin * scale))


def _segments(header: Header, layers: Array) -> list[Segment]:
    """Before version 4.11, Slicer gave each segment a layer of its own, and did not say so."""
    segments = []
    for index in count():
        key = f"Segment{index}_"
        if not any(key + field in header for field in ("ID", "Name", "LabelValue")):
            break
        layer = layers[..., int(header.get(key + "Layer", index if layers.shape[3] > 1 else 0))]
        value = int(header.get(key + "LabelValue", 1))
        number = value if layers.shape[3] == 1 else index + 1
        segments.append(Segment(number, header.get(key + "Name", ""), layer, value))
    return segments


def encode(data: Array, like: Volume, suffix: str) -> bytes:
    """The header is written here, as pynrrd's states the time of day."""
    affine, frames = voxels.LPS_TO_RAS @ like.affine + 0, math.prod(data.shape[3:])
    several = frames > 1
    header = {
        "type": _TYPE_NAMES.get(data.dtype.name, data.dtype.name),
        "dimension": 3 + several,
        "space": "left-posterior-superior",
        "sizes": f"{frames} " * several + nrrd.format_number_list(np.array(data.shape[:3])),
        "space directions": "none " * several + nrrd.format_matrix(affine[:3, :3].T),
        "kinds": "vector " * several + "domain domain domain",
        "endian": "little",
        "encoding": "gzip",
        "space origin": nrrd.format_vector(affine[:3, 3]),
    }
    text = "".join(f"{key}: {value}\n" for key, value in header.items())
    packed = voxels.gzipped(lambda stream: stream.write(voxels.interleaved(data).data))
    return f"NRRD0004\n{text}\n".encode() + packed
