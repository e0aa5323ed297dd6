"""Reading and writing image volumes in any format, with the same checks for all."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from anamode.core.arrays import Array
from anamode.core.errors import AnamodeError, about, warn
from anamode.core.io import names
from anamode.core.io.isolation import read_apart
from anamode.core.io.outputs import write_bytes
from anamode.core.io.volume_formats.volume import EXPECTED, Volume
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
    for write in thread_stream(lambda prepare: prepare(), (_job(*file, like) for file in files)):
        write()


def _job(path: Path, data: Array, like: Volume) -> Callable[[], Callable[[], None]]:
    """What a thread does for one file, which returns what its caller then does.

    Libraries are loaded here, since ITK's writer forks and must not catch an import half done.
    """
    suffix = names.suffix(path)
    if suffix not in names.VOLUME_OUTPUTS:
        raise AnamodeError(f"{path}: a volume's name ends in {', '.join(names.VOLUME_OUTPUTS)}.")
    if data.dtype == bool:
        data = data.view(np.uint8)
    if suffix in names.ITK_VOLUMES:
        from anamode.core.io.volume_formats import with_itk

        return lambda: partial(with_itk.write, path, data, like)
    from anamode.core.io.volume_formats import with_nibabel

    return lambda: partial(write_bytes, path, with_nibabel.encode(data, like, suffix))
