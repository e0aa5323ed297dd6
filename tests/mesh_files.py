"""One small surface, and every way of writing it that the mesh tests try.

None of these writers is anamode's own. Each takes a path, and writes POINTS and FACES.
"""

import gzip
import struct
from functools import partial

import meshio
import nibabel
import numpy as np
from nibabel.gifti import GiftiDataArray, GiftiImage
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkAppendFilter, vtkStripper
from vtkmodules.vtkIOGeometry import vtkOBJWriter, vtkSTLWriter
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter, vtkUnstructuredGridWriter
from vtkmodules.vtkIOPLY import vtkPLYWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter, vtkXMLUnstructuredGridWriter


def torus(around=6, across=5):
    """Points in sixteenths, which every format stores exactly, and quads."""
    i, j = np.indices((around, across)).reshape(2, -1)
    u, v = 2 * np.pi * i / around, 2 * np.pi * j / across
    radius = 30 + 10 * np.cos(v)
    points = np.stack([radius * np.cos(u), radius * np.sin(u), 10 * np.sin(v)], axis=1)
    points += np.random.default_rng(0).normal(size=points.shape)
    steps = ((0, 0), (1, 0), (1, 1), (0, 1))
    quads = np.stack([(i + a) % around * across + (j + b) % across for a, b in steps], axis=1)
    return np.round(points * 16) / 16, quads


POINTS, QUADS = torus()
FACES = QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
MIXED = [*QUADS[:10].tolist(), *FACES[20:].tolist()]


def triangles(points, faces):
    """The oriented triangles by their corners' positions, whatever their order and numbering."""
    rows = [list(map(tuple, corners)) for corners in points[faces].tolist()]
    return sorted(min(row[k:] + row[:k] for k in range(3)) for row in rows)


def is_the_torus(mesh, in_order=True):
    same_points = np.array_equal(mesh.points, POINTS) if in_order else len(mesh.points) == 30
    return same_points and triangles(mesh.points, mesh.faces) == triangles(POINTS, FACES)


def polydata(polygons=FACES, points=POINTS, extras=False):
    data, positions, cells = vtkPolyData(), vtkPoints(), vtkCellArray()
    positions.SetData(numpy_to_vtk(points.astype(np.float32), deep=True))
    for polygon in polygons:
        cells.InsertNextCell(len(polygon), list(map(int, polygon)))
    data.SetPoints(positions)
    data.SetPolys(cells)
    if extras:
        data.GetPointData().SetNormals(numpy_to_vtk(np.float32(points / 64), deep=True))
        data.GetPointData().SetTCoords(numpy_to_vtk(np.float32(points[:, :2] / 64), deep=True))
    return data


def through(algorithm, data):
    algorithm.SetInputData(data)
    algorithm.Update()
    return algorithm.GetOutput()


def by_vtk(writer_class, make=polydata, **settings):
    def write(path):
        writer = writer_class()
        for name, value in settings.items():
            getattr(writer, f"Set{name}")(value)
        writer.SetFileName(str(path))
        writer.SetInputData(make())
        writer.Write()

    return write


def strips():
    return through(vtkStripper(), polydata())


def grid():
    return through(vtkAppendFilter(), polydata(MIXED))


def by_meshio(module, blocks=(("triangle", FACES),), **settings):
    cells = [(kind, corners.astype(np.int32)) for kind, corners in blocks]
    return lambda path: module.write(str(path), meshio.Mesh(POINTS, cells), **settings)


def gifti(encoding):
    arrays = [
        GiftiDataArray(POINTS.astype(np.float32), "pointset", encoding=encoding),
        GiftiDataArray(FACES.astype(np.int32), "triangle", encoding=encoding),
    ]
    return GiftiImage(darrays=arrays).to_bytes()


def by_hand(make, *args, **kwargs):
    return lambda path: path.write_bytes(make(*args, **kwargs))


def line(*values):
    return " ".join(map(str, values))


def text(lines, ending="\n"):
    return "".join(row + ending for row in lines).encode()


def ply(order="", polygons=MIXED, axes="xyz", faces_first=False, ending="\n"):
    """Double-precision points with a colour, and faces with a texture coordinate a corner."""
    vertex = [
        f"element vertex {len(POINTS)}",
        "property uchar red",
        *(f"property double {axis}" for axis in axes),
    ]
    face = [
        f"element face {len(polygons)}",
        "property list uchar float texcoord",
        "property list ushort uint vertex_index",
    ]
    vertex_rows = [("B3d", 200, *row) for row in POINTS[:, ["xyz".index(a) for a in axes]].tolist()]
    face_rows = [
        (f"B{2 * len(p)}fH{len(p)}I", 2 * len(p), *[k / 64] * 2 * len(p), len(p), *p)
        for k, p in enumerate(polygons)
    ]
    name = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    elements = face + vertex if faces_first else vertex + face
    rows = face_rows + vertex_rows if faces_first else vertex_rows + face_rows
    header = text(["ply", f"format {name} 1.0", "comment Größe", *elements, "end_header"], ending)
    if order:
        return header + b"".join(struct.pack(order + layout, *row) for layout, *row in rows)
    return header + text((line(*row) for _, *row in rows), ending)


def ply_strips():
    corners = [corner for a, b, c, d in QUADS.tolist() for corner in (b, c, a, d, -1)]
    header = [
        *("ply", "format ascii 1.0", f"element vertex {len(POINTS)}"),
        *(f"property float {axis}" for axis in "xyz"),
        *("element tristrips 1", "property list int int vertex_indices", "end_header"),
    ]
    return text([*header, *(line(*p) for p in POINTS), line(len(corners), *corners)])


def obj(corner="{0}/{1}/1", first=1, ending="\n"):
    """With a seam at every edge, groups, colours, and MeshLab's counts."""
    lines = [f"# Vertices: {len(POINTS)}", f"# Faces: {len(MIXED)}", "mtllib missing.mtl", "o bone"]
    lines += [line("v", *point, 1, 0.5, 0) for point in POINTS] + ["vn 0 0 1"]
    for k, polygon in enumerate(MIXED):
        lines += [f"g part{k}", "usemtl bone", "s off"] if k % 20 == 0 else []
        lines += [f"vt {k / 64} 0", line("f", *(corner.format(first + i, k + 1) for i in polygon))]
    return text(lines, ending)


def off(heading="COFF\n", ending="\n"):
    lines = [f"{heading}{len(POINTS)} {len(MIXED)} 0", "# a comment", ""]
    lines += [line(*point, 255, 0, 0, 255) for point in POINTS]
    return text(lines + [line(len(p), *p, 0.5, 0.5, 0.5) for p in MIXED], ending)


def binary_stl(heading=b"solid by SolidWorks"):
    facets = (struct.pack("<12fH", 0, 0, 0, *row.ravel(), 0) for row in POINTS[FACES])
    return heading.ljust(80) + struct.pack("<I", len(FACES)) + b"".join(facets)


def ascii_stl():
    """In capitals, with a name that holds the format's own words."""
    lines = ["SOLID vertex 1 endfacet"]
    for corners in POINTS[FACES]:
        lines += ["FACET NORMAL 0 0 0", "OUTER LOOP"]
        lines += [line("\tVERTEX", *(f"{x:+E}" for x in corner)) for corner in corners]
        lines += ["ENDLOOP", "ENDFACET"]
    return text([*lines, "ENDSOLID vertex 1 endfacet"], "\r\n")


def freesurfer(path):
    nibabel.freesurfer.write_geometry(path, POINTS, FACES, create_stamp="created by a test")


BLOCKS = (("quad", QUADS[:10]), ("triangle", FACES[20:]))
TEXTURED = partial(polydata, MIXED, extras=True)
ASCII, BINARY = 1, 2  # VTK's file types
WRITERS = {
    "vtk42_ascii.vtk": by_vtk(vtkPolyDataWriter, FileVersion=42),
    "vtk42_binary.vtk": by_vtk(vtkPolyDataWriter, TEXTURED, FileVersion=42, FileType=BINARY),
    "vtk42_strips.vtk": by_vtk(vtkPolyDataWriter, strips, FileVersion=42, FileType=BINARY),
    "vtk51_ascii.VTK": by_vtk(vtkPolyDataWriter, TEXTURED),
    "vtk51_binary.vtk": by_vtk(vtkPolyDataWriter, FileType=BINARY),
    "vtk_grid.vtk": by_vtk(vtkUnstructuredGridWriter, grid),
    "meshio_grid.vtk": by_meshio(meshio.vtk, BLOCKS, fmt_version="4.2"),
    "vtk_ascii.vtp": by_vtk(vtkXMLPolyDataWriter, TEXTURED, DataMode=0),
    "vtk_inline.vtp": by_vtk(vtkXMLPolyDataWriter, strips, DataMode=1, HeaderType=64),
    "vtk_zlib.vtp": by_vtk(vtkXMLPolyDataWriter),
    "vtk_lz4.vtp": by_vtk(vtkXMLPolyDataWriter, CompressorType=2, ByteOrder=0),
    "vtk_raw.vtp": by_vtk(vtkXMLPolyDataWriter, CompressorType=0, EncodeAppendedData=False),
    "vtk_raw.vtu": by_vtk(vtkXMLUnstructuredGridWriter, grid, EncodeAppendedData=False),
    "vtk_lz4.vtu": by_vtk(vtkXMLUnstructuredGridWriter, grid, CompressorType=2),
    "meshio.vtu": by_meshio(meshio.vtu, BLOCKS),
    "vtk_ascii.ply": by_vtk(vtkPLYWriter, FileType=ASCII),
    "vtk_binary.ply": by_vtk(vtkPLYWriter, TEXTURED),
    "vtk_big_endian.ply": by_vtk(vtkPLYWriter, DataByteOrder=1),
    "meshio_ascii.ply": by_meshio(meshio.ply, BLOCKS, binary=False),
    "meshio_binary.PLY": by_meshio(meshio.ply, BLOCKS),
    "seams.ply": by_hand(ply, "<", FACES.tolist()),
    "seams_mixed.ply": by_hand(ply, ">", axes="zxy", faces_first=True),
    "seams_crlf.ply": by_hand(ply, ending="\r\n"),
    "binary_crlf.ply": by_hand(ply, "<", ending="\r\n"),
    "strips.ply": by_hand(ply_strips),
    "vtk_ascii.stl": by_vtk(vtkSTLWriter),
    "vtk_binary.stl": by_vtk(vtkSTLWriter, FileType=BINARY),
    "meshio.stl": by_meshio(meshio.stl),
    "solid_but_binary.STL": by_hand(binary_stl),
    "capitals.stl": by_hand(ascii_stl),
    "vtk.obj": by_vtk(vtkOBJWriter, TEXTURED),
    "meshio.obj": by_meshio(meshio.obj, BLOCKS),
    "seams.obj": by_hand(obj),
    "relative_crlf.obj": by_hand(obj, "{0}//1", first=-len(POINTS), ending="\r\n"),
    "meshio.off": by_meshio(meshio.off),
    "colours.off": by_hand(off),
    "one_line_heading.off": by_hand(off, "OFF", "\r\n"),
    "gmsh22.msh": by_meshio(meshio.gmsh, BLOCKS, fmt_version="2.2", binary=False),
    "gmsh41.msh": by_meshio(meshio.gmsh),
    "medit.mesh": by_meshio(meshio.medit, BLOCKS),
    "abaqus.inp": by_meshio(meshio.abaqus),
    "ascii.gii": by_hand(gifti, "ASCII"),
    "zlib.surf.gii": by_hand(gifti, "B64GZ"),
    "packed.gii.gz": by_hand(lambda: gzip.compress(gifti("B64BIN"), mtime=0)),
    "lh.white": freesurfer,
}


def written(folder, name):
    WRITERS[name](folder / name)
    return folder / name
