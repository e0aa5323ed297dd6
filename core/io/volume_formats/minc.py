"""MINC 1 and 2, through nibabel, which on its own refuses most time axes and ignores units."""

import gzip
import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from nibabel.externals.netcdf import netcdf_file
from nibabel.minc1 import Minc1File
from nibabel.minc2 import Minc2File

from anamode.core import workers
from anamode.core.image.volume import Volume, check_size
from anamode.core.io.volume_formats.voxels import millimetres

_REGULAR = b"regular__"


def read(path: Path) -> Volume:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if file.peek(3).startswith(b"CDF"):
            content = netcdf_file(file, mmap=False)
            axes = {name: content.variables[name] for name in content.variables["image"].dimensions}
            for name, axis in axes.items():
                if not (name.endswith("space") and hasattr(axis, "spacing")):
                    axis.spacing = _REGULAR
            units = {name: getattr(axis, "units", b"") for name, axis in axes.items()}
            return _volume(Minc1File(content), units, path)
        import h5py

        with h5py.File(file) as content:
            image, found = content["minc-2.0/image"], content["minc-2.0/dimensions"]
            order = image["0/image"].attrs["dimorder"].decode().split(",")[: image["0/image"].ndim]
            axes = {
                name: SimpleNamespace(attrs=found[name].attrs if name.endswith("space") else {})
                for name in order
            }
            units = {name: axis.attrs.get("units", b"") for name, axis in axes.items()}
            return _volume(
                Minc2File({"minc-2.0": {"image": image, "dimensions": axes}}), units, path
            )


def _volume(content: Any, units: dict[str, bytes], path: Path) -> Volume:
    """`units` has each axis's, in the image's order."""
    spatial = {
        axis: unit for axis, (name, unit) in enumerate(units.items()) if name.endswith("space")
    }
    if len(spatial) != 3:
        raise ValueError(f"it has {len(spatial)} spatial axes")
    shape = content.get_data_shape()
    check_size(shape, content.get_data_dtype().itemsize + 8)
    workers.current.get().allow_time_for(math.prod(shape))
    affine = content.get_affine()
    affine[:3] *= millimetres(np.asarray(spatial[min(spatial)], str).item(), path)
    return Volume(
        np.moveaxis(content.get_scaled_data(), list(spatial), range(3)), affine, str(path)
    )
