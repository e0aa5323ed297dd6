"""PLY, ASCII and binary.

Parsed here because VTK's reader rounds doubles to single precision and takes several times as long
on binary files, and meshio's hangs on a cut-off header and fails on lists of texture coordinates.
"""

import codecs
import re
import struct
from dataclasses import dataclass, field

import numpy as np

from anamode.core.arrays import Array, Ints
from anamode.core.io.mesh_formats import polygons, tags, text
from anamode.core.mesh import Mesh

_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_PADDING = b"\0 \t\r\n"
_CORNER_LISTS = ("vertex_indices", "vertex_index")
_TYPES = {
    **{"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I"},
    **{"int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I"},
    **{"int64": "q", "uint64": "Q", "float": "f", "float32": "f", "double": "d", "float64": "d"},
}


@dataclass
class _Element:
    count: int
    # Each property's type, and the type of its length if it is a list.
    properties: dict[str, tuple[str, str]] = field(default_factory=dict)


# Each property's values; a list's are run together, with their lengths under "name#".
_Columns = dict[str, Array]


def parse(content: bytes) -> Mesh:
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r)", content)
    if not content[:64].removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"ply") or not end:
        raise ValueError("no complete PLY header")
    order, elements = _parse_header(content[: end.start()])
    polygons.check_counts(elements["vertex"].count, elements.get("face", _Element(0)).count)
    lines = [] if order else text.content_lines(content[end.end() :])
    found, position = {}, end.end() if order else 0
    for name, element in elements.items():
        if element.count > len(content) or element.count < 0:
            raise ValueError(f"it ends before its {element.count} {name} entries")
        if element.count and element.properties:
            found[name], position = (
                _binary(content, position, element, order)
                if order
                else _text(lines, position, element)
            )
    if content[position:].strip(_PADDING) if order else lines[position:]:
        raise ValueError("it holds more than its header declares")
    points = np.stack([found["vertex"][axis] for axis in "xyz"], axis=1, dtype=float)
    faces = np.concatenate([_triangles(name, columns) for name, columns in found.items()])
    if not order:
        text.check_last_face(content, faces)
    return tags.tagged(Mesh(points, faces), content[: end.start()])


def _triangles(element: str, columns: _Columns) -> Ints:
    key = next((name for name in _CORNER_LISTS if name + "#" in columns), None)
    if (key is None) == (element in ("face", "tristrips")):
        raise ValueError(f"its '{element}' entries are not the faces of a surface")
    if key is None:
        return polygons.NO_FACES
    corners, sizes = columns[key], columns[key + "#"]
    if element == "face":
        return polygons.triangulate(corners, sizes)
    corners = np.insert(corners, np.cumsum(sizes), -1)  # a strip ends at -1, or with its list
    sizes = np.diff(np.flatnonzero(np.r_[True, corners < 0])) - 1
    return polygons.triangulate(corners[corners >= 0], sizes[sizes > 0], strips=True)


def _parse_header(header: bytes) -> tuple[str, dict[str, _Element]]:
    order, elements, element = "", {}, _Element(0)
    for line in header.splitlines()[1:]:
        match line.decode("latin-1").split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, count]:
                element = elements[name] = _Element(int(count))
            case ["property", "list", length, kind, name] if {length, kind} <= _TYPES.keys():
                element.properties[name] = (_TYPES[kind], _TYPES[length])
            case ["property", kind, name] if kind in _TYPES:
                element.properties[name] = (_TYPES[kind], "")
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the line {line.decode('latin-1')!r}")
    vertex = elements.get("vertex", _Element(0))
    if not vertex.count or not vertex.properties.keys() >= set("xyz"):
        raise ValueError("its header declares no vertices with x, y and z")
    return order, elements


def _binary(content: bytes, start: int, element: _Element, order: str) -> tuple[_Columns, int]:
    def rows(count: int) -> tuple[_Columns, int]:
        values: dict[str, list[float]] = {}
        position = start
        for _ in range(count):
            for name, (kind, length) in element.properties.items():
                size = 1
                if length:
                    (size,) = struct.unpack_from(order + length, content, position)
                    position += struct.calcsize(order + length)
                    values.setdefault(name + "#", []).append(size)
                layout = struct.Struct(f"{order}{size}{kind}")
                values.setdefault(name, []).extend(layout.unpack_from(content, position))
                position += layout.size
        return {name: np.array(column) for name, column in values.items()}, position

    # Nearly always every row is laid out like the first, and one view reads them all.
    first, _ = rows(1)
    fields: list[tuple[str, str, tuple[int, ...]]] = []
    for name, (kind, length) in element.properties.items():
        fields += [(name + "#", order + length, ())] if length else []
        fields.append((name, order + kind, (len(first[name]),)))
    row = np.dtype(fields)
    end = start + row.itemsize * element.count
    if end <= len(content):
        table = np.frombuffer(content, row, element.count, start)
        if all((table[name] == first[name]).all() for name in first if name.endswith("#")):
            return {name: table[name].reshape(-1) for name in first}, end
    return rows(element.count)


def _text(lines: list[bytes], start: int, element: _Element) -> tuple[_Columns, int]:
    end = start + element.count
    if end > len(lines):
        raise ValueError("it holds less than its header declares")
    try:
        return _text_rows(text.number_rows(lines[start:end]), element), end
    except ValueError:  # the rows are laid out differently
        rows = [_text_rows(np.array([line.split()], float), element) for line in lines[start:end]]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}, end


def _text_rows(table: Array, element: _Element) -> _Columns:
    columns, position = {}, 0
    for name, (kind, length) in element.properties.items():
        size = 1
        if length:
            size = int(table[0, position]) if position < table.shape[1] else -1
            if not 0 <= size < table.shape[1] or (table[:, position] != size).any():
                raise ValueError("a list's length does not fit its line")
            columns[name + "#"] = np.full(len(table), size)
            position += 1
        values = table[:, position : position + size].ravel()
        columns[name] = values.astype(np.float32) if kind == "f" and not length else values
        position += size
    if position != table.shape[1]:
        raise ValueError(f"a line has {table.shape[1]} numbers where {position} belong")
    return columns


def encode(mesh: Mesh) -> bytes:
    header = (
        f"ply\nformat binary_little_endian 1.0\ncomment {tags.banner(mesh)}\n"
        f"element vertex {len(mesh.points)}\nproperty float x\nproperty float y\nproperty float z\n"
        f"element face {len(mesh.faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    faces = np.empty(len(mesh.faces), [("size", "u1"), ("corners", "<i4", 3)])
    faces["size"], faces["corners"] = 3, mesh.faces
    return header.encode() + mesh.points.astype("<f4").tobytes() + faces.tobytes()
