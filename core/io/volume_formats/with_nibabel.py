"""NIfTI, Analyze, MGH and MINC, through nibabel."""

import io
import logging
import math
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from anamode.core.arrays import Array, Floats
from anamode.core.image.volume import EXPECTED, Volume, check_size, same_place
from anamode.core.io import names
from anamode.core.io.isolation import allow_time_for
from anamode.core.io.reading import reading

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns
# Outputs take these from their scan's NIfTI header, and nothing else: no scaling and no text.
_GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)
_NIFTI1_MAX_SIDE = 2**15 - 1
_MGH_TYPES = (np.uint8, np.int16, np.int32, np.float32)
_PIECE_BYTES = 1 << 16
_MAX_DEFLATE_RATIO = 1032  # the format's own ceiling
# At ISA-L's levels 1 and 2 the bytes depend on a memory address, and differ once in some
# thousands of runs. Level 0 is repeatable, and ten times as quick as zlib.
GZIP_LEVEL = 0


class _GzipStream(igzip.IGzipFile):
    def readinto(self, buffer: Any) -> int:
        """In pieces: asked for everything at once, gzip would hold a second copy of the voxels."""
        view, filled = memoryview(buffer), 0
        while filled < len(view) and (piece := self.read(min(len(view) - filled, _PIECE_BYTES))):
            view[filled : filled + len(piece)] = piece
            filled += len(piece)
        return filled


def read(path: Path) -> Volume:
    logging.getLogger("nibabel.global").disabled = True  # it narrates each header repair
    with reading(path, EXPECTED), ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        image = _open(path, stack)
        scaled = getattr(image.dataobj, "slope", 0) != 1 or getattr(image.dataobj, "inter", 0) != 0
        stored = image.get_data_dtype().itemsize
        check_size(image.shape, stored + 8 * scaled)
        source = image.file_map["image"]
        packed = isinstance(source.fileobj, _GzipStream)
        if names.suffix(path) == ".mnc":  # compressed inside, and read apart
            allow_time_for(math.prod(image.shape))
        else:
            _check_length(Path(source.filename), packed, stored * math.prod(map(int, image.shape)))
        data = np.asarray(image.dataobj)
        while packed and source.fileobj.read(_PIECE_BYTES):
            pass  # gzip compares its checksum only at the end of the stream
        affine, geometry = np.array(image.affine, dtype=float), {}
        if isinstance(image, nibabel.Nifti1Pair):
            geometry = {name: image.header[name].copy() for name in _GEOMETRY_FIELDS}
            affine[:3] *= _MILLIMETRES.get(int(geometry["xyzt_units"]) & 7, 1.0)
    return Volume(data, affine, str(path), geometry)


def _open(path: Path, stack: ExitStack) -> Any:
    """The image with its voxels still unread, and gzip handed to ISA-L."""
    if names.suffix(path) in (".nii", ".nii.gz"):  # `load` would look for .nii where .Nii is
        stream = stack.enter_context(_stream(path))
        is_second = nibabel.Nifti2Header.may_contain_header(stream.read(1024))
        kind: Any = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
        return kind.from_file_map({"image": nibabel.FileHolder(str(path), stream)}, mmap=False)
    if names.suffix(path) == ".mgz":  # `load` would inflate it all with zlib, to reach its footer
        holder = nibabel.FileHolder(str(path), stack.enter_context(_stream(path)))
        return nibabel.MGHImage.from_file_map({"image": holder}, mmap=False)
    image: Any = nibabel.load(path, mmap=False)
    source = image.file_map["image"]
    if not source.filename.lower().endswith(".gz"):
        return image
    source.fileobj = stack.enter_context(_stream(Path(source.filename)))
    return type(image).from_file_map(image.file_map, mmap=False)


def _stream(path: Path) -> Any:
    opener: Any = _GzipStream if path.suffix.lower() in (".gz", ".mgz") else open
    return opener(path, "rb")


def _check_length(path: Path, packed: bool, needed: int) -> None:
    size = path.stat().st_size
    if needed > size * (_MAX_DEFLATE_RATIO if packed else 1):
        raise ValueError(f"its voxels need {needed:,} bytes, and {path.name} has {size:,}")


def forms_disagree(volume: Volume) -> bool:
    """Whether a NIfTI header states two different places for its voxels."""
    geometry = volume.nifti_geometry
    if not (geometry["qform_code"] > 0 and geometry["sform_code"] > 0):
        return False
    header = nibabel.Nifti2Header()
    for name, value in geometry.items():
        header[name] = value
    try:
        return not same_place(header.get_qform(), header.get_sform(), volume.data.shape)
    except (ValueError, nibabel.spatialimages.HeaderDataError):  # the qform is no rotation
        return True


def encode(data: Array, like: Volume, suffix: str) -> bytes:
    image = _mgh(data, like.affine) if suffix == ".mgz" else _nifti(data, like)
    content = io.BytesIO()
    if suffix == ".nii":
        image.to_stream(content)
    else:
        with igzip.IGzipFile("", "wb", GZIP_LEVEL, content, mtime=0) as stream:
            image.to_stream(stream)
    return content.getvalue()


def _mgh(data: Array, affine: Floats) -> Any:
    if data.dtype not in _MGH_TYPES:
        data = data.astype(np.float32 if data.dtype.kind == "f" else np.int32)
    return nibabel.MGHImage(data, affine)


def _nifti(data: Array, like: Volume) -> Any:
    kind: Any = nibabel.Nifti1Image if max(data.shape) <= _NIFTI1_MAX_SIDE else nibabel.Nifti2Image
    image = kind(data, None, dtype=data.dtype)
    for name, value in like.nifti_geometry.items():
        image.header[name] = value
    if not like.nifti_geometry:
        image.header.set_sform(like.affine, code="scanner")
        image.header.set_qform(like.affine, code="scanner")
        image.header.set_xyzt_units("mm")
        if not same_place(image.header.get_qform(), like.affine, data.shape):
            image.header["qform_code"] = 0  # a qform can't hold the shear of a tilted gantry
    return image
