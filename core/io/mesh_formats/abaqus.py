"""The shell, membrane and rigid elements of an Abaqus input file, placed as in its assembly.

Parsed here because meshio keeps only the last block of nodes, and ignores instances.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats import polygons, text
from anamode.core.io.outputs import note_input
from anamode.core.mesh import Mesh, unit

# An element type's name holds its number of nodes.
_SURFACE_TYPE = re.compile(r"(?:S|STRI|DS|R3D|M3D|SFM3D|CPS|CPE)(\d)\w*")
# These make or move nodes and elements by a rule.
_UNREAD = ("SYSTEM", "NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY", "IMPORT")


@dataclass
class _Part:
    nodes: list[bytes] = field(default_factory=list)
    elements: list[tuple[str, list[bytes]]] = field(default_factory=list)  # a type, and its lines
    placing: list[bytes] = field(default_factory=list)


def read(path: Path) -> Mesh:
    outside = current = _Part()
    parts: dict[str, _Part] = {}
    instances = []
    for keyword, options, lines in _blocks(path):
        if keyword in _UNREAD or (keyword == "NODE" and options.get("SYSTEM", "R").upper() != "R"):
            raise AnamodeError(
                f"it makes or moves nodes with *{keyword}, which anamode does not follow. "
                "Export the surface as STL or OBJ."
            )
        if keyword == "PART":
            current = parts[options["NAME"].upper()] = _Part()
        elif keyword == "INSTANCE":
            part = parts[options["PART"].upper()]
            current = _Part([*part.nodes], [*part.elements], lines)
            instances.append(current)
        elif keyword in ("END PART", "END INSTANCE"):
            current = outside
        elif keyword == "NODE":
            current.nodes += lines
        elif keyword == "ELEMENT":
            current.elements.append((options["TYPE"].upper(), lines))
    if current is not outside:
        raise ValueError("it ends inside a part or an instance")
    mesh = _joined([*(instances or parts.values()), outside])
    text.check_last_face(path.read_bytes(), mesh.faces)
    return mesh


def _blocks(path: Path) -> Iterator[tuple[str, dict[str, str], list[bytes]]]:
    """Each keyword, with its options and its lines of data."""
    note_input(path)
    content = re.sub(rb"(?m)^\*\*.*", b"", text.plain(path.read_bytes()).replace(b"\r", b"\n"))
    for block in re.split(rb"(?m)^[ \t]*\*", content)[1:]:
        heading, *lines = text.content_lines(block)
        while heading.endswith(b",") and lines and b"=" in lines[0]:
            heading += lines.pop(0)
        keyword, *settings = heading.decode(errors="surrogateescape").split(",")
        keyword, pairs = " ".join(keyword.upper().split()), (s.partition("=") for s in settings)
        options = {key.strip().upper(): value.strip(' "') for key, _, value in pairs}
        if keyword == "INCLUDE":
            if lines or not (included := list(_blocks(path.parent / options["INPUT"]))):
                raise AnamodeError("its *INCLUDE splits a block of data, which is not supported.")
            yield from included
            continue
        if "INPUT" in options and keyword in ("NODE", "ELEMENT"):
            lines = text.content_lines((path.parent / options["INPUT"]).read_bytes())
        yield keyword, options, [line.replace(b",", b" ") for line in lines]


def _joined(parts: list[_Part]) -> Mesh:
    """Parts with no surface, such as reference points, are left out."""
    points: list[Floats] = []
    faces = []
    for part in parts:
        if len(corners := _triangles(part)):
            numbers = text.number_rows(part.nodes, range(1), np.int64)[:, 0].tolist()
            rows = {number: row for row, number in enumerate(numbers, sum(map(len, points)))}
            if len(rows) < len(numbers) or not rows.keys() >= set(corners.ravel().tolist()):
                raise ValueError("a node is defined twice, or an element names one that is missing")
            faces.append(np.vectorize(rows.get)(corners))
            points.append(_placed(text.number_rows(part.nodes, range(1, 4)), part.placing))
    if not faces:
        kinds = ", ".join(sorted({kind for part in parts for kind, _ in part.elements})) or "no"
        raise AnamodeError(
            f"it has {kinds} elements; a surface of triangles or quads was expected."
        )
    return Mesh(np.concatenate(points), np.concatenate(faces))


def _triangles(part: _Part) -> Ints:
    blocks: list[Ints] = [polygons.NO_FACES]
    for kind, lines in part.elements:
        if (surface := _SURFACE_TYPE.fullmatch(kind)) and lines:
            rows, size = text.number_rows(lines, kind=np.int64), int(surface[1])
            if size not in (3, 4):
                raise AnamodeError(f"its {kind} elements are curved; flat ones were expected.")
            blocks.append(polygons.triangulate(rows[:, 1:].ravel(), np.full(len(rows), size)))
    return np.concatenate(blocks)


def _placed(points: Floats, placing: list[bytes]) -> Floats:
    """Shifted, and then turned by some degrees about the line from one point to another."""
    shift, turn = ([float(word) for word in line.split()] for line in [*placing, b"", b""][:2])
    points = points + (shift or 0)
    if turn:
        from scipy.spatial.transform import Rotation

        start, end = np.reshape(turn[:6], (2, 3))
        rotation = Rotation.from_rotvec(turn[6] * unit(end - start), degrees=True)
        points = rotation.apply(points - start) + start
    return points
