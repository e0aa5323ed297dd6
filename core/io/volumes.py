"""Reading and writing image volumes in any format, with the same checks for all."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from anamode.core.arrays import Array
from anamode.core.errors import AnamodeError, about, warn
from anamode.core.image.volume import EXPECTED, Volume
from anamode.core.io import names
from anamode.core.io.isolation import read_apart
from anamode.core.io.outputs import write_bytes
from anamode.core.resources import thread_stream

__all__ = ["Volume", "read_volume", "write_volume", "write_volumes"]


def read_volume(path: Path, frames: bool = False) -> Volume:
    """One 3-D image, in its stored type unless the header scales it.

    With `frames`, a 4-D file is read whole; without, it is refused.
    """
    volume = _read_format(path)
    data = volume.data.astype(volume.data.dtype.newbyteorder("="), copy=False)
    grid, count = (*data.shape, 1, 1)[:3], math.prod(data.shape[3:])
    with about(path):
        if data.dtype.kind not in "iuf":
            raise AnamodeError("its voxels are colours or complex numbers, not intensities.")
        if not np.isfinite(volume.affine).all() or np.linalg.matrix_rank(volume.affine[:3, :3]) < 3:
            raise AnamodeError("its header gives no valid voxel size and orientation.")
        if count > 1 and not frames:
            raise AnamodeError(
                f"it holds {count} volumes (a time series or channels); one 3-D image was "
                "expected. Extract one, or give channels as separate files."
            )
    if volume.nifti_geometry:
        from anamode.core.io.volume_formats.with_nibabel import forms_disagree

        if forms_disagree(volume):
            warn(
                f"{path}: its qform and sform disagree, so viewers may place it differently. "
                "anamode goes by the sform, and copies both to NIfTI outputs."
            )
    return replace(volume, data=data.reshape(grid if count == 1 else (*grid, count), order="F"))


def _read_format(path: Path) -> Volume:
    suffix = names.suffix(path)
    if suffix in names.ITK_VOLUMES:
        from anamode.core.io.volume_formats import with_itk

        return with_itk.read(path)
    from anamode.core.io.volume_formats import with_nibabel

    if suffix == ".mnc":  # MINC 2 is HDF5, whose library can crash or loop on a damaged file
        (volume,) = read_apart(with_nibabel.read, [path], EXPECTED)
        return volume
    if suffix not in names.VOLUME_INPUTS:
        raise AnamodeError(
            f"{path}: not a volume format that anamode reads: NIfTI, Analyze, MGZ, MINC, NRRD or "
            "MHA." + " Convert DICOM with dcm2niix." * (suffix in (".dcm", ".ima"))
        )
    return with_nibabel.read(path)


def write_volume(path: Path, data: Array, like: Volume) -> None:
    """Write `data`, in its own type where the format has it and unscaled, on the grid of `like`."""
    write_volumes([(path, data)], like)


def write_volumes(files: Iterable[tuple[Path, Array]], like: Volume) -> None:
    """`write_volume` for each, with the encoding and compression shared among threads."""
    for suffix, group in groupby(files, lambda file: names.suffix(file[0])):
        stored = ((path, a.view(np.uint8) if a.dtype == bool else a) for path, a in group)
        if suffix not in names.VOLUME_OUTPUTS:
            path, known = next(stored)[0], ", ".join(names.VOLUME_OUTPUTS)
            raise AnamodeError(f"{path}: a volume's name ends in {known}.")
        if suffix in names.ITK_VOLUMES:
            from anamode.core.io.volume_formats import with_itk

            for path, data in stored:
                with_itk.write(path, data, like)
        else:
            _write_in_threads(stored, like, suffix)


def _write_in_threads(files: Iterable[tuple[Path, Array]], like: Volume, suffix: str) -> None:
    from anamode.core.io.volume_formats.with_nibabel import encode

    for path, content in thread_stream(lambda f: (f[0], encode(f[1], like, suffix)), files):
        write_bytes(path, content)
