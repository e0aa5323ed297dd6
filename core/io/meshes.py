"""Reading and writing meshes in any format, with the same checks for all."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from anamode.core.errors import AnamodeError
from anamode.core.io import names
from anamode.core.io.mesh_formats import others, ply, polygons, stl, text
from anamode.core.io.outputs import write_bytes
from anamode.core.io.reading import read_apart, reading
from anamode.core.mesh import Mesh
from anamode.core.resources import require_memory, thread_count

PARSERS: dict[str, Callable[[bytes], Mesh]] = {
    ".ply": ply.parse,
    ".stl": stl.parse,
    ".obj": text.parse_obj,
    ".off": text.parse_off,
    ".particles": text.parse_points,
    ".pts": text.parse_points,
}
_ENCODERS: dict[str, Callable[[Mesh], bytes]] = {
    ".ply": ply.encode,
    ".stl": stl.encode,
    ".obj": text.encode_obj,
    ".particles": text.encode_points,
    ".pts": text.encode_points,
}
# These libraries can crash, hang or only print on a damaged file, so they run apart.
_GUARDED = (".vtk", ".vtp", *others.MESHIO_FORMATS)
# Parsing text is slow enough to repay a process for each thread.
_TEXT = (".obj", ".off", ".particles", ".pts")
# Past this, squared lengths overflow single precision: the file is damaged, not large.
MAX_COORDINATE = 1e15
_MEMORY_PER_FILE_BYTE = 4
_EXPECTED = "a mesh"


def read_mesh(path: Path) -> Mesh:
    """The file's vertices in the file's order, and its faces as triangles."""
    (mesh,) = read_meshes([path])
    return mesh


def read_meshes(paths: Sequence[Path]) -> Iterator[Mesh]:
    """Each mesh in turn; much quicker for a cohort than one `read_mesh` after another."""
    suffixes = {names.suffix(path) for path in paths}
    shared = min(len(paths), thread_count()) > 1 and not suffixes.isdisjoint(_TEXT)
    if shared or not suffixes.isdisjoint(_GUARDED):
        if suffixes & {".vtk", ".vtp"}:  # loaded here, so that no child has to
            from anamode.core.io.mesh_formats import polydata  # noqa: F401
        return read_apart(_read, paths, _EXPECTED)
    return map(_read, paths)


def _read(path: Path) -> Mesh:
    with reading(path, _EXPECTED), np.errstate(all="ignore"):
        if (size := path.stat().st_size) > 1e7:
            require_memory(_MEMORY_PER_FILE_BYTE * size, "reading it")
        return checked(_read_format(path))


def _read_format(path: Path) -> Mesh:
    suffix = names.suffix(path)
    if suffix in PARSERS:
        return PARSERS[suffix](path.read_bytes())
    if suffix in (".vtk", ".vtp"):
        from anamode.core.io.mesh_formats import polydata

        return polydata.read_legacy(path) if suffix == ".vtk" else polydata.read_xml(path)
    if suffix in others.MESHIO_FORMATS:
        return others.read_with_meshio(path)
    if suffix in (".gii", ".gii.gz"):
        return others.read_gifti(path)
    with path.open("rb") as file:
        if file.read(3) == others.FREESURFER_MAGIC:
            return others.read_freesurfer(path)
    known = ", ".join((*_GUARDED, *PARSERS, ".gii"))
    advice = " Turn a label volume into a mesh with `anamode surface`."
    raise AnamodeError(
        f"not a mesh format that anamode reads: {known} or a FreeSurfer surface."
        + advice * (suffix in names.VOLUME_INPUTS)
    )


def checked(mesh: Mesh) -> Mesh:
    """`mesh`, if its arrays describe a surface or a point list."""
    points, faces = mesh.points, mesh.faces
    if points.shape[1:] != (3,) or faces.shape[1:] != (3,) or not len(points):
        raise AnamodeError("it has no 3-D vertices.")
    polygons.check_counts(len(points), len(faces))
    if not -MAX_COORDINATE < points.min() <= points.max() < MAX_COORDINATE:
        bad = np.flatnonzero(~(np.abs(points) < MAX_COORDINATE).all(axis=1))[0]
        raise AnamodeError(f"vertex {bad} is not finite or is absurdly far: {points[bad]}.")
    if len(faces) and not 0 <= faces.min() <= faces.max() < len(points):
        bad = faces.max() if faces.min() >= 0 else faces.min()
        raise AnamodeError(
            f"a face names vertex {bad}, out of range: the vertices are 0 to {len(points) - 1}."
        )
    return mesh


def write_mesh(path: Path, mesh: Mesh) -> None:
    """Only .vtk and .vtp hold point data, cell data and the `mirrored` mark."""
    suffix = names.suffix(path)
    encode: Callable[[Mesh], bytes]
    if suffix in names.DATA_MESH_OUTPUTS:
        from anamode.core.io.mesh_formats import polydata

        encode = polydata.encode_legacy if suffix == ".vtk" else polydata.encode_xml
    elif suffix not in _ENCODERS:
        raise AnamodeError(f"{path}: a mesh's name ends in {', '.join(names.MESH_OUTPUTS)}.")
    elif suffix in (".stl", ".obj") and not len(mesh.faces):
        raise AnamodeError(f"{path}: this shape is a bare point list. Write it as .particles.")
    else:
        encode = _ENCODERS[suffix]
    write_bytes(path, encode(mesh))
