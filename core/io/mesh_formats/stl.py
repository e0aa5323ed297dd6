"""STL, ASCII and binary.

Parsed here because, cut between two facets, a binary file reads as a smaller mesh in VTK and a
text file does in meshio.
"""

import re

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.io.mesh_formats import polygons, tags, text
from anamode.core.mesh import Mesh, area_vectors, unit

_HEADER_BYTES = 84
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplier for hashing
_LOW_HALF = np.uint64(2**32 - 1)
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def parse(content: bytes) -> Mesh:
    count = int.from_bytes(content[80:_HEADER_BYTES], "little")
    # A binary header may start with "solid" too, so the length decides; some writers pad.
    if 0 <= len(content) - _HEADER_BYTES - count * _FACET.itemsize < _FACET.itemsize:
        polygons.check_counts(0, count)
        corners = np.frombuffer(content, _FACET, count, _HEADER_BYTES)["corners"].reshape(-1, 3)
    else:
        corners = _text_corners(content)
    return _merged(corners, tags.space_tag(content[:256]))


def _text_corners(content: bytes) -> Floats:
    # A solid's name is free text, and may hold any of the format's words.
    words = re.sub(rb"solid.*", b"solid", content.lower().replace(b"\r", b"\n"))
    if b"endsolid" not in words[max(words.rfind(b"facet"), 0) :]:
        raise ValueError("neither binary STL of the length it declares, nor complete text")
    lines = re.findall(rb"vertex[ \t](.*)", words)
    if not len(lines) == 3 * words.count(b"endfacet") == 3 * words.count(b"endloop"):
        raise ValueError("a facet lacks three valid vertices")
    distinct: dict[bytes, int] = {}  # each vertex is written about six times
    numbers = np.array([distinct.setdefault(line, len(distinct)) for line in lines], np.intp)
    return text.number_rows(list(distinct), range(3)).take(numbers, axis=0)


def _merged(corners: Floats, space: str) -> Mesh:
    """Equal corners become one vertex, numbered in the order first seen."""
    first_seen = _first_equal(corners)
    is_new = first_seen == np.arange(len(corners))
    faces = (np.cumsum(is_new) - 1)[first_seen].reshape(-1, 3)
    return Mesh(corners[is_new].astype(float), faces, space)


def _first_equal(corners: Floats) -> Ints:
    """For each corner, the number of the first at the same place.

    One sort of a hash joined to that number is several times quicker than a sort by x, y and z.
    """
    bits = (corners + 0).view(f"u{corners.itemsize}")  # adding 0 makes -0 the same as 0
    hashes = np.zeros(len(corners), np.uint64)
    for column in bits.T:
        hashes ^= column
        hashes ^= hashes >> 32
        hashes *= _GOLDEN_RATIO
    keys = np.sort(hashes & ~_LOW_HALF | np.arange(len(corners), dtype=np.uint64))
    first_seen = np.empty(len(corners), np.int64)
    while len(keys):  # those whose hash a different corner had first go round again
        numbers = (keys & _LOW_HALF).view(np.int64)
        starts = np.flatnonzero(np.r_[True, (keys[1:] ^ keys[:-1]) > _LOW_HALF])
        firsts = np.repeat(numbers[starts], np.diff(starts, append=len(keys)))
        first_seen[numbers] = firsts
        differs = bits.take(numbers, axis=0) != bits.take(firsts, axis=0)
        keys = keys[differs[:, 0] | differs[:, 1] | differs[:, 2]]
    return first_seen


def encode(mesh: Mesh) -> bytes:
    facets = np.zeros(len(mesh.faces), _FACET)
    facets["normal"] = unit(area_vectors(mesh.points, mesh.faces))
    facets["corners"] = mesh.points[mesh.faces]
    header = tags.banner(mesh.space).encode().ljust(80)
    return header + len(facets).to_bytes(4, "little") + facets.tobytes()
