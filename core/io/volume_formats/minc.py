"""MINC 1 (netCDF) and 2 (HDF5). nibabel's readers refuse most time axes, and ignore units."""

import gzip
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from anamode.core.arrays import Array
from anamode.core.image.volume import Volume, check_size
from anamode.core.io.isolation import allow_time_for
from anamode.core.io.volume_formats.voxels import affine_of, millimetres

Attributes = Mapping[str, Any]

_SPACES = ("xspace", "yspace", "zspace")
_ATTRIBUTES = ("step", "start", "direction_cosines", "spacing", "units", "valid_range", "signtype")


def read(path: Path) -> Volume:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        if file.peek(3).startswith(b"CDF"):
            from scipy.io import netcdf_file

            parts: Any = netcdf_file(file, mmap=False).variables
            attributes = {
                name: {key: getattr(part, key) for key in _ATTRIBUTES if hasattr(part, key)}
                for name, part in parts.items()
            }
            axes = {name: attributes.get(name, {}) for name in parts["image"].dimensions}
            return _volume(parts, attributes["image"], axes, path)
        import h5py

        with h5py.File(file) as content:
            parts, found = content["minc-2.0/image/0"], content["minc-2.0/dimensions"]
            order = _text(parts["image"].attrs["dimorder"]).split(",")[: parts["image"].ndim]
            axes = {name: found[name].attrs if name in _SPACES else {} for name in order}
            return _volume(parts, parts["image"].attrs, axes, path)


def _volume(parts: Any, image: Attributes, axes: Mapping[str, Attributes], path: Path) -> Volume:
    """`axes` are in the image's order."""
    spatial = {name: axis for name, axis in axes.items() if name in _SPACES}
    if len(spatial) != 3 or any("irregular" in _text(a.get("spacing")) for a in spatial.values()):
        raise ValueError("it does not have three evenly spaced axes")
    check_size(parts["image"].shape, 16)
    allow_time_for(math.prod(parts["image"].shape))
    cosines = np.array(
        [a.get("direction_cosines", np.eye(3)[_SPACES.index(n)]) for n, a in spatial.items()]
    )
    steps, starts = np.array([(a.get("step", 1), a.get("start", 0)) for a in spatial.values()]).T
    unit = millimetres(_text(next(iter(spatial.values())).get("units", "")), path)
    data = np.moveaxis(_intensities(parts, image), [[*axes].index(n) for n in spatial], range(3))
    return Volume(
        data, affine_of(unit * steps[:, None] * cosines, unit * starts @ cosines), str(path)
    )


def _intensities(parts: Any, image: Attributes) -> Array:
    """Whole numbers in the valid range stand for each slice's `image-min` to `image-max`."""
    data: Array = parts["image"][...]
    if data.dtype.kind == "f":
        return data
    if "signtype" in image:
        kind = "u" if _text(image["signtype"]) == "unsigned" else "i"
        data = data.view(f">{kind}{data.itemsize}")
    first, last = map(
        float, image.get("valid_range", (np.iinfo(data.dtype).min, np.iinfo(data.dtype).max))
    )
    low, high = (np.asarray(parts[name][...], float).T for name in ("image-min", "image-max"))
    return np.asarray((data.clip(first, last).T - first) * ((high - low) / (last - first)) + low).T


def _text(value: object) -> str:
    return str(np.asarray(value, str))
