"""Stored voxels, plain or compressed, and what headers say about their place."""

import io
import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import igzip, isal_zlib

from anamode.core.arrays import Array, Floats
from anamode.core.errors import warn
from anamode.core.image.volume import check_size
from anamode.core.io.outputs import note_input

# At ISA-L's levels 1 and 2 the bytes depend on a memory address, and differ once in some
# thousands of runs. Level 0 is repeatable, and ten times as quick as zlib.
COMPRESSION_LEVEL = 0
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

_GZIP_OR_ZLIB = 32 + isal_zlib.MAX_WBITS
_PIECE_BYTES = 1 << 16
_MILLIMETRES = {
    r"(mm|millimet(er|re)s?)?": 1.0,
    r"m|met(er|re)s?": 1e3,
    r"cm|centimet(er|re)s?": 10.0,
    r"[uµμ]m|microns?|micromet(er|re)s?": 1e-3,
    r"nm|nanomet(er|re)s?": 1e-6,
    r"in|inch(es)?": 25.4,
}


def unpacked(file: BinaryIO, size: int, compressed: bool, checksum: bool = True) -> BinaryIO:
    """A stream of the rest of `file`, which must hold `size` bytes.

    Unlike `gzip`, this takes zlib too, always compares the checksum, and ignores what follows.
    """
    if not compressed:
        if (left := os.fstat(file.fileno()).st_size - file.tell()) < size:
            raise ValueError(f"it has {left:,} bytes where {size:,} are needed")
        return file
    content, packed = io.BytesIO(), b""
    while content.tell() < size:  # parallel compressors write one stream after another
        inflater = isal_zlib.decompressobj(_GZIP_OR_ZLIB)
        while not inflater.eof and (checksum or content.tell() < size):
            if not (packed := packed or file.read(_PIECE_BYTES)):
                raise ValueError(f"it has {content.tell():,} bytes where {size:,} are needed")
            content.write(inflater.decompress(packed))
            packed = inflater.unused_data
    content.seek(0)
    return content


def first_bytes(path: Path, size: int, compressed: bool) -> bytes:
    with path.open("rb") as file:
        return unpacked(file, size, compressed, checksum=False).read(size)


def stored_voxels(path: Path, header: Any, compressed: bool) -> Array:
    """The voxels that one of nibabel's headers describes, scaled as it says."""
    from nibabel.arrayproxy import ArrayProxy

    shape, each = header.get_data_shape(), header.get_data_dtype().itemsize
    slope, intercept = header.get_slope_inter()
    check_size(shape, 2 * each + 8 * (slope not in (None, 1) or bool(intercept)))
    note_input(path)
    with path.open("rb") as file:
        size = header.get_data_offset() + math.prod(map(int, shape)) * each
        return np.asarray(ArrayProxy(unpacked(file, size, compressed), header, mmap=False))


def gzipped(write: Callable[[Any], object]) -> bytes:
    """What `write` puts in the stream that it is given, with no name or date."""
    content = io.BytesIO()
    with igzip.IGzipFile("", "wb", COMPRESSION_LEVEL, content, mtime=0) as stream:
        write(stream)
    return content.getvalue()


def interleaved(data: Array) -> Array:
    """Little-endian and in file order, with a voxel's frames side by side."""
    axes = (2, 1, 0, *range(3, data.ndim))
    return np.ascontiguousarray(data.transpose(axes), data.dtype.newbyteorder("<"))


def data_files(header: Path, entry: str, listed: Sequence[str]) -> list[Path]:
    """The files that a detached header names: one, a LIST, or as "slice%03d.raw 1 90 1"."""
    names: Sequence[str] = [entry]
    if re.fullmatch(r"LIST( +\dD?)?", entry):
        names = [name.strip() for name in listed if name.strip()]
    elif pattern := re.fullmatch(r"(.*%\d?\d?d.*?) +(-?\d+) +(-?\d+) +(-?\d+)(?: +\d)?", entry):
        first, last, step = map(int, pattern.groups()[1:])
        numbers = range(first, last + (1 if step > 0 else -1), step)
        check_size((len(numbers),), 1024)
        names = [pattern[1] % number for number in numbers]
    paths = [header.parent / name for name in names]
    for path in paths:
        note_input(path)
    return paths


def affine_of(steps: Floats, origin: Floats) -> Floats:
    """(4, 4) from a row of `steps` for each axis. A lone slice is made 1 thick."""
    affine = np.eye(4)
    affine[:3, :3][: steps.shape[1], : len(steps)] = steps[:3, :3].T
    affine[:3, 3][: len(origin)] = origin[:3]
    if steps.shape == (2, 3):
        normal = np.cross(*steps)
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return affine


def millimetres(unit: str, path: Path) -> float:
    """The length of a header's unit."""
    for pattern, length in _MILLIMETRES.items():
        if re.fullmatch(pattern, unit.strip().lower()):
            return length
    warn(f"{path}: its lengths are in {unit!r}, which anamode takes for millimetres.")
    return 1.0


def remark_on_guess(path: Path | str, axes: str) -> None:
    warn(
        f"{path}: its header states no orientation, so anamode guesses {axes}. Left and right may "
        "be swapped, and a viewer that guesses otherwise will place results elsewhere."
    )
