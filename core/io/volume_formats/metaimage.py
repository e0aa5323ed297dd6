"""MetaImage: lines of "key = value", then plain or zlib-compressed voxels."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib

from anamode.core.arrays import Array, Floats
from anamode.core.image.volume import Volume, check_size
from anamode.core.io.volume_formats import voxels

_TYPES = {
    **{"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4"},
    **{"LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8"},
    **{"FLOAT": "f4", "DOUBLE": "f8"},
}
# Of the names that a header uses for one thing, MetaIO goes by the last here.
_SYNONYMS = {
    "Offset": ("ElementOrigin", "Position", "Offset", "Origin"),
    "TransformMatrix": ("ElementDirection", "Orientation", "Rotation", "TransformMatrix"),
    "BinaryDataByteOrderMSB": ("ElementByteOrderMSB", "BinaryDataByteOrderMSB"),
}
# From version 1 of the format, these place the voxels, and `Offset` places the object in a scene.
_SINCE_VERSION_1 = (("Offset", "ElementOrigin"), ("TransformMatrix", "ElementDirection"))


def read(path: Path) -> Volume:
    with path.open("rb") as file:
        header = _header(file)
        sizes = [int(size) for size in header["DimSize"].split()]
        if len(sizes) != int(header["NDims"]):
            raise ValueError(f"its DimSize does not have {header['NDims']} numbers")
        kind = _TYPES[header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")]
        dtype = np.dtype((">" if _is_set(header, "BinaryDataByteOrderMSB") else "<") + kind)
        channels = int(header.get("ElementNumberOfChannels", 1))
        slope = float(header.get("ElementToIntensityFunctionSlope", 1))
        offset = float(header.get("ElementToIntensityFunctionOffset", 0))
        scaled = (slope, offset) != (1, 0)
        check_size((*sizes, channels), dtype.itemsize + 8 * scaled)
        data = _all_voxels(file, path, header, channels * math.prod(sizes), dtype)
    data = np.moveaxis(data.reshape((channels, *sizes, *[1] * (3 - len(sizes))), order="F"), 0, -1)
    return Volume(data * slope + offset if scaled else data, _affine(header, path), str(path))


def _header(file: BinaryIO) -> dict[str, str]:
    header: dict[str, str] = {}
    for line in file:
        if found := re.match(
            r"\s*(\w+)\s*[=:][=:\s]*(.*)", line.decode("utf-8-sig", "surrogateescape")
        ):
            header[found[1]] = found[2].strip()
        if "ElementDataFile" in header:
            named = [(key, name) for key, names in _SYNONYMS.items() for name in names]
            named += _SINCE_VERSION_1 if int(header.get("FileFormatVersion", 0)) else ()
            return header | {key: header[name] for key, name in named if name in header}
    raise ValueError("its header does not end with ElementDataFile")


def _is_set(header: Mapping[str, str], key: str, default: str = "False") -> bool:
    return header.get(key, default).startswith(("T", "t", "1"))


def _all_voxels(
    file: BinaryIO, path: Path, header: Mapping[str, str], count: int, dtype: np.dtype[Any]
) -> Array:
    if header["ElementDataFile"].upper() == "LOCAL":
        return _voxels(file, header, count, dtype)
    listed = file.read().decode(errors="surrogateescape").splitlines()
    paths, parts = voxels.data_files(path, header["ElementDataFile"], listed), []
    for each in paths:
        with each.open("rb") as part:
            parts.append(_voxels(part, header, count // len(paths), dtype))
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _voxels(file: BinaryIO, header: Mapping[str, str], count: int, dtype: np.dtype[Any]) -> Array:
    if (start := int(header.get("HeaderSize", 0))) > 0:
        file.seek(start)
    elif start < 0:  # the voxels are the file's last bytes
        file.seek(-count * dtype.itemsize, 2)
    if not _is_set(header, "BinaryData", "True"):
        return np.array(file.read().split(), float).astype(dtype)
    data = np.empty(count, dtype)
    stream = voxels.unpacked(file, data.nbytes, _is_set(header, "CompressedData"))
    data.view(np.uint8).data[:] = stream.read(data.nbytes)
    return data


def _affine(header: Mapping[str, str], path: Path) -> Floats:
    def numbers(key: str, default: Floats) -> Floats:
        if key not in header:
            return default
        return np.array(header[key].split()[: default.size], float).reshape(default.shape)

    axes = int(header["NDims"])
    spacing = numbers("ElementSpacing", numbers("ElementSize", np.ones(axes)))
    steps = numbers("TransformMatrix", np.eye(axes)) * spacing[:, None]
    unit = voxels.millimetres(header.get("DistanceUnits", "").strip("?"), path)
    return voxels.LPS_TO_RAS @ voxels.affine_of(unit * steps, unit * numbers("Offset", 0 * spacing))


def encode(data: Array, like: Volume, suffix: str) -> bytes:
    affine, stored = voxels.LPS_TO_RAS @ like.affine + 0, voxels.interleaved(data)
    packed = isal_zlib.compress(stored.data, voxels.COMPRESSION_LEVEL)
    kind = next(name for name, code in _TYPES.items() if code == stored.dtype.str[1:])
    header: dict[str, Any] = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(packed),
        "TransformMatrix": (affine[:3, :3] / like.voxel_size).T,
        "Offset": affine[:3, 3],
        "ElementSpacing": like.voxel_size,
        "DimSize": data.shape[:3],
        "ElementNumberOfChannels": math.prod(data.shape[3:]),
        "ElementType": f"MET_{kind}",
        "ElementDataFile": "LOCAL",
    }
    lines = (f"{key} = {' '.join(map(str, np.ravel(value)))}\n" for key, value in header.items())
    return "".join(lines).encode() + packed
