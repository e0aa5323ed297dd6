"""The checksum of a compressed NRRD or MetaImage file.

ITK stops once it has enough voxels, short of the checksum, and so misreads a flipped bit.
"""

import re
from pathlib import Path

from isal import isal_zlib

_GZIP_OR_ZLIB = 32 + isal_zlib.MAX_WBITS
_CHUNK_BYTES = 1 << 16
_LAST_HEADER_LINE = re.compile(rb"\s*$|\s*ElementDataFile\s*=")
_COMPRESSED = re.compile(rb"(?im)^(encoding: *gz|\s*CompressedData\s*=\s*true)")
_SKIPS = re.compile(rb"(?im)^(line ?skip:|\s*HeaderSize\s*=) *[-1-9]")
_DATA_FILE = re.compile(rb"(?im)^(?:data ?file:|\s*ElementDataFile\s*=) *(.*\S)")


def verify(path: Path) -> None:
    """Decompress the voxels to their end, if they are one plain compressed stream."""
    header = b""
    with path.open("rb") as file:
        for line in file:
            header += line
            if _LAST_HEADER_LINE.match(line):
                break
        start = file.tell()
    if not _COMPRESSED.search(header) or _SKIPS.search(header):
        return
    if (named := _DATA_FILE.search(header)) and named[1].upper() != b"LOCAL":
        path, start = path.parent / named[1].decode(errors="surrogateescape"), 0
    if not path.is_file():  # a list of slices, or a pattern for their names
        return
    stream = isal_zlib.decompressobj(_GZIP_OR_ZLIB)
    with path.open("rb") as file:
        file.seek(start)
        while not stream.eof:
            if not (chunk := file.read(_CHUNK_BYTES)):
                raise ValueError("its compressed voxels end before their checksum")
            stream.decompress(chunk)
