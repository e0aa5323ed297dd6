"""STL, ASCII and binary.

Parsed here because, cut between two facets, a binary file reads as a smaller mesh in VTK and a
text file does in meshio.
"""

import re

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.io.mesh_formats import polygons, tags, text
from anamode.core.mesh import Mesh, area_vectors, unit

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def parse(content: bytes) -> Mesh:
    count = int.from_bytes(content[80:_HEADER_BYTES], "little")
    # A binary header may start with "solid" too, so the length decides; some writers pad.
    if 0 <= len(content) - _HEADER_BYTES - count * _FACET.itemsize < _FACET.itemsize:
        polygons.check_counts(0, count)
        corners = np.frombuffer(content, _FACET, count, _HEADER_BYTES)["corners"].reshape(-1, 3)
    else:
        corners = _text_corners(content)
    if not len(corners):
        raise ValueError("it has no facets")
    return tags.tagged(_merged(corners), content[:256])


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


def _merged(corners: Floats) -> Mesh:
    """Equal corners become one vertex, numbered in the order first seen."""
    # Corners are told apart by 32 bits at a time; adding 0 makes -0 the same as 0.
    which, *words = np.ascontiguousarray(corners + 0).view(np.uint32).T.astype(np.uint64)
    for word in words:
        which = np.unique(which.astype(np.uint64) << 32 | word, return_inverse=True)[1]
    first_seen = np.full(which.max() + 1, len(which))
    np.minimum.at(first_seen, which, np.arange(len(which)))
    order = np.argsort(first_seen)
    faces = np.argsort(order)[which].reshape(-1, 3)
    return Mesh(corners[first_seen[order]].astype(float), faces)


def encode(mesh: Mesh) -> bytes:
    facets = np.zeros(len(mesh.faces), _FACET)
    facets["normal"] = unit(area_vectors(mesh.points, mesh.faces))
    facets["corners"] = mesh.points[mesh.faces]
    header = tags.banner(mesh).encode().ljust(80)
    return header + len(facets).to_bytes(4, "little") + facets.tobytes()
