"""Stored voxels, plain or compressed, and what headers say about their place."""

import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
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
_MAX_DEFLATE_RATIO = 1032  # the format's own ceiling
_MILLIMETRES = {
    r"(mm|millimet(er|re)s?)?": 1.0,
    r"m|met(er|re)s?": 1e3,
    r"cm|centimet(er|re)s?": 10.0,
    r"[uµμ]m|microns?|micromet(er|re)s?": 1e-3,
    r"nm|nanomet(er|re)s?": 1e-6,
    r"in|inch(es)?": 25.4,
}


class VoxelFile:
    """The rest of an open file. Unlike `gzip`, it takes zlib too, and ignores what follows."""

    def __init__(self, file: BinaryIO, compressed: bool) -> None:
        note_input(Path(file.name))
        self._file = file
        self._inflater = isal_zlib.decompressobj(_GZIP_OR_ZLIB) if compressed else None

    def read(self, size: int) -> bytes:
        """`size` bytes, which must be there."""
        return b"".join(self._pieces(size))

    def skip(self, size: int) -> None:
        for _ in self._pieces(size):
            pass

    def voxels(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        """The file's last array, whose first axis runs fastest. The checksum is compared."""
        check_size(tuple(shape), dtype.itemsize)
        needed, path = math.prod(map(int, shape)) * dtype.itemsize, Path(self._file.name)
        if needed > (size := path.stat().st_size) * (_MAX_DEFLATE_RATIO if self._inflater else 1):
            raise ValueError(f"its voxels need {needed:,} bytes, and {path.name} has {size:,}")
        data, filled = np.empty(needed, np.uint8), 0
        for piece in self._pieces(needed):
            data.data[filled : filled + len(piece)] = piece
            filled += len(piece)
        while self._inflater and not self._inflater.eof:
            self._piece(_PIECE_BYTES)
        return data.view(dtype).reshape(shape, order="F")

    def _pieces(self, size: int) -> Iterator[bytes]:
        while size > 0:
            piece = self._piece(min(size, 4 * _PIECE_BYTES))
            size -= len(piece)
            yield piece

    def _piece(self, most: int) -> bytes:
        if not self._inflater:
            if piece := self._file.read(most):
                return piece
            raise ValueError("it ends before its last voxel")
        if self._inflater.eof:  # parallel compressors write one stream after another
            packed = self._inflater.unused_data
            self._inflater = isal_zlib.decompressobj(_GZIP_OR_ZLIB)
            packed += self._file.read(_PIECE_BYTES)
        else:
            packed = self._inflater.unconsumed_tail or self._file.read(_PIECE_BYTES)
        piece = self._inflater.decompress(packed, most)
        if not (packed or piece or self._inflater.eof):
            raise ValueError("its compressed voxels end before their checksum")
        return piece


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
    return [header.parent / name for name in names]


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
