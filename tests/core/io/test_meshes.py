"""One contract for every mesh format: ordinary files read right, and ours open elsewhere."""

import codecs
import warnings

import meshio
import nibabel
import numpy as np
import pytest
from mesh_files import (
    FACES,
    POINTS,
    WRITERS,
    by_meshio,
    by_vtk,
    is_the_torus,
    line,
    polydata,
    text,
    triangles,
    written,
)
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkMassProperties, vtkTriangleFilter
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader, vtkPolyDataWriter
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from anamode.core.errors import AnamodeError
from anamode.core.io.meshes import read_mesh, read_meshes, write_mesh, write_meshes
from anamode.core.mesh import Mesh, enclosed_volume, triangle_areas
from anamode.core.resources import set_thread_count

TEXT_FILES = [
    *("vtk42_ascii.vtk", "vtk51_ascii.VTK", "vtk_ascii.vtp", "vtk_ascii.ply", "vtk_ascii.stl"),
    *("vtk.obj", "seams.obj", "colours.off"),
]
RESAVED = {
    "crlf": lambda content: content.replace(b"\n", b"\r\n"),
    "byte-order mark": lambda content: codecs.BOM_UTF8 + content,
    "no last line break": bytes.rstrip,
    "blank lines at the end": lambda content: content + b"\n \n",
    "trailing spaces": lambda content: content.replace(b"\n", b" \n"),
}
VTK_READERS = {
    ".vtk": vtkPolyDataReader,
    ".vtp": vtkXMLPolyDataReader,
    ".ply": vtkPLYReader,
    ".stl": vtkSTLReader,
    ".obj": vtkOBJReader,
}


def read_by_vtk(path):
    reader = VTK_READERS[path.suffix.lower()]()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def arrays_of(data):
    faces = vtk_to_numpy(data.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return vtk_to_numpy(data.GetPoints().GetData()), faces


@pytest.mark.filterwarnings("error::anamode.core.errors.AnamodeWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_vertices_in_order_and_the_same_triangles(tmp_path, name):
    folder = tmp_path / "Größe 1"
    folder.mkdir()
    mesh = read_mesh(written(folder, name))
    assert is_the_torus(mesh, in_order=not name.lower().endswith(".stl"))
    assert (mesh.points.dtype, mesh.faces.dtype) == (np.float64, np.int64)


@pytest.mark.parametrize("change", RESAVED)
@pytest.mark.parametrize("name", TEXT_FILES)
def test_text_saved_again_by_an_editor_reads_the_same(tmp_path, name, change):
    path = written(tmp_path, name)
    path.write_bytes(RESAVED[change](path.read_bytes()))
    assert is_the_torus(read_mesh(path), in_order=not name.endswith(".stl"))


def test_stl_vertices_are_numbered_in_the_order_first_seen(tmp_path):
    mesh = read_mesh(written(tmp_path, "vtk_binary.stl"))
    np.testing.assert_array_equal(mesh.points, POINTS[list(dict.fromkeys(FACES.ravel()))])


def test_stl_merges_exactly_the_equal_corners(tmp_path):
    rng = np.random.default_rng(0)
    points = rng.random((3000, 3), np.float32)
    points[:2] = [[0.0, 1, 1], [-0.0, 1, 1]]
    faces = np.concatenate([rng.permutation(len(points)) for _ in range(2)]).reshape(-1, 3)
    write_mesh(tmp_path / "a.stl", Mesh(points.astype(float), faces))
    mesh = read_mesh(tmp_path / "a.stl")
    assert len(mesh.points) == len(points) - 1
    np.testing.assert_array_equal(mesh.points[mesh.faces], points[faces])


def test_obj_may_be_indented_continued_commented_and_name_windows_folders(tmp_path):
    lines = [
        *("# from C:\\scans\\", "  v 0 0 0", "v\t1 0 0 # a corner", "v 0 \\", " 1 0", "vt 0 0"),
        *("f -3 -2 -1 # so far", "v 0 0 1", "\tf 1/1 \\", "  4/1 2/1", "l 1 2"),
    ]
    (tmp_path / "a.obj").write_bytes(text(lines))
    mesh = read_mesh(tmp_path / "a.obj")
    assert mesh.points.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 3, 1]]


def test_the_joins_of_a_strip_make_no_triangles(tmp_path):
    header = ["# vtk DataFile Version 3.0", "", "ASCII", "DATASET POLYDATA", "POINTS 6 float"]
    strip = ["TRIANGLE_STRIPS 1 10", "9 0 1 2 2 3 3 3 4 5"]
    (tmp_path / "a.vtk").write_bytes(text([*header, *(line(*p) for p in POINTS[:6]), *strip]))
    assert read_mesh(tmp_path / "a.vtk").faces.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".off", ".vtu"])
def test_double_precision_is_kept(tmp_path, suffix):
    points = POINTS + 1e6 + 1e-5
    meshio.write(tmp_path / f"a{suffix}", meshio.Mesh(points, [("triangle", np.int32(FACES))]))
    np.testing.assert_array_equal(read_mesh(tmp_path / f"a{suffix}").points, points)


@pytest.mark.parametrize("suffix", [".vtk", ".vtp", ".ply", ".obj"])
def test_an_unused_vertex_keeps_its_place(tmp_path, suffix):
    write_mesh(tmp_path / f"a{suffix}", Mesh(np.vstack([[1, 2, 3], POINTS]), FACES + 1))
    with warnings.catch_warnings(action="error"):
        mesh = read_mesh(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(mesh.faces, FACES + 1)


@pytest.mark.parametrize("suffix", [".particles", ".pts", ".vtk", ".vtp", ".ply"])
def test_a_point_list_has_no_faces(tmp_path, suffix):
    write_mesh(tmp_path / f"a{suffix}", Mesh(POINTS, FACES[:0]))
    mesh = read_mesh(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(mesh.points, POINTS)
    assert mesh.faces.shape == (0, 3)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_cohort_in_mixed_formats_comes_in_order(tmp_path, threads):
    set_thread_count(threads)
    paths = [tmp_path / f"{k}{suffix}" for k, suffix in enumerate([".obj", ".vtk", ".ply"] * 3)]
    for k, path in enumerate(paths):
        write_mesh(path, Mesh(POINTS + k, FACES))
    assert [(mesh.points - POINTS).mean() for mesh in read_meshes(paths)] == list(range(9))


@pytest.mark.parametrize("space", ["LPS", "RAS"])
def test_slicers_tag_is_read_from_its_header(tmp_path, space):
    by_vtk(vtkPolyDataWriter, Header=f"3D Slicer output. SPACE={space}")(tmp_path / "a.vtk")
    assert read_mesh(tmp_path / "a.vtk").space == space


def test_a_solid_grid_is_refused_as_no_surface(tmp_path):
    for module, name in ((meshio.vtu, "a.vtu"), (meshio.medit, "a.mesh")):
        by_meshio(module, [("tetra", np.array([[0, 1, 5, 12]]))])(tmp_path / name)
        with pytest.raises(AnamodeError, match=f"{name}: .* a surface of triangles"):
            read_mesh(tmp_path / name)


@pytest.mark.parametrize("suffix", VTK_READERS)
def test_what_we_write_opens_in_vtk_and_keeps_its_tag(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_mesh(path, Mesh(POINTS, FACES, "LPS"))
    assert triangles(*arrays_of(read_by_vtk(path))) == triangles(POINTS, FACES)
    assert read_mesh(path).space == "LPS"


@pytest.mark.parametrize("suffix", [".ply", ".stl", ".obj"])
def test_what_we_write_opens_in_meshio(tmp_path, suffix):
    write_mesh(tmp_path / f"a{suffix}", Mesh(POINTS, FACES))
    grid = meshio.read(tmp_path / f"a{suffix}")
    assert triangles(grid.points, grid.cells_dict["triangle"]) == triangles(POINTS, FACES)


@pytest.mark.parametrize("suffix", [".vtk", ".vtp"])
def test_point_data_cell_data_and_the_mirror_mark_are_written(tmp_path, suffix):
    path, labels = tmp_path / f"a{suffix}", np.arange(len(FACES))
    write_mesh(path, Mesh(POINTS, FACES, "", True, {"vectors": -POINTS}, {"my labels": labels}))
    data, again = read_by_vtk(path), read_mesh(path)
    np.testing.assert_array_equal(vtk_to_numpy(data.GetPointData().GetVectors()), -POINTS)
    np.testing.assert_array_equal(vtk_to_numpy(data.GetCellData().GetArray("my labels")), labels)
    np.testing.assert_array_equal(again.point_data["vectors"], -POINTS)
    assert again.mirrored


def test_legacy_vtk_is_written_as_version_4_2_polydata(tmp_path):
    write_mesh(tmp_path / "a.vtk", Mesh(POINTS, FACES))
    lines = (tmp_path / "a.vtk").read_bytes().split(b"\n")
    assert (lines[0], lines[3]) == (b"# vtk DataFile Version 4.2", b"DATASET POLYDATA")


def test_a_file_of_lines_alone_is_a_point_list(tmp_path):
    def wires():
        data = polydata([])
        data.SetLines(polydata().GetPolys())
        return data

    by_vtk(vtkPolyDataWriter, wires)(tmp_path / "a.vtk")
    assert read_mesh(tmp_path / "a.vtk").faces.shape == (0, 3)


def test_the_real_talus_is_the_same_in_every_format(data):
    folder = data / "mesh-files/one-talus"
    points, faces = (np.load(folder / "truth.npz")[key] for key in ("points", "faces"))
    paths = [path for path in folder.iterdir() if path.suffix not in (".npz", ".mtl")]
    assert len(paths) > 20
    for path, mesh in zip(paths, read_meshes(paths), strict=True):
        if path.suffix == ".stl":
            np.testing.assert_allclose(mesh.points[mesh.faces], points[faces], atol=1e-4)
            assert len(mesh.points) == len(points)
        else:
            np.testing.assert_allclose(mesh.points, points, atol=1e-4, err_msg=path.name)
        if path.suffix != ".particles":
            assert len(mesh.faces) == len(faces)
            volume = enclosed_volume(mesh.points, mesh.faces)
            assert volume == pytest.approx(enclosed_volume(points.astype(float), faces), rel=2e-3)


def test_files_found_in_the_wild_read_as_vtk_reads_them(data):
    folder = data / "mesh-files/found"
    paths = [path for path in folder.iterdir() if path.suffix.lower() in VTK_READERS]
    paths.remove(folder / "mni_not_wavefront.obj")
    assert len(paths) == 10
    for path in paths:
        mesh, theirs = read_mesh(path), read_by_vtk(path)
        cut, measure = vtkTriangleFilter(), vtkMassProperties()
        cut.SetInputData(theirs)
        measure.SetInputConnection(cut.GetOutputPort())
        expected = vtk_to_numpy(theirs.GetPoints().GetData())
        np.testing.assert_allclose(mesh.points, expected, rtol=1e-6, err_msg=path.name)
        area = triangle_areas(mesh.points, mesh.faces).sum()
        assert area == pytest.approx(measure.GetSurfaceArea(), rel=1e-5)
    with pytest.raises(AnamodeError, match="MNI surface"):
        read_mesh(folder / "mni_not_wavefront.obj")
    surface, gifti = read_meshes([folder / "lh.tinysurface", folder / "tinysurface.gii"])
    assert surface.points.shape == gifti.points.shape == (5, 3)
    np.testing.assert_array_equal(surface.faces, gifti.faces)
    assert read_mesh(folder / "shapeworks_talus_mean.pts").points.shape == (1024, 3)


@pytest.mark.parametrize("suffix", [".vtk", ".ply", ".particles"])
def test_meshes_written_together_have_the_bytes_that_they_have_alone(tmp_path, suffix):
    set_thread_count(2)
    bare = FACES[:0]
    meshes = [Mesh(POINTS, FACES), Mesh(POINTS + 1, FACES), Mesh(POINTS, FACES[:, ::-1])]
    meshes += [Mesh(POINTS, bare), Mesh(POINTS[:5], bare), Mesh(POINTS, FACES)]
    files = {tmp_path / f"{number}{suffix}": mesh for number, mesh in enumerate(6 * meshes)}
    write_meshes(files.items())
    for path, mesh in files.items():
        write_mesh(tmp_path / f"alone{suffix}", mesh)
        assert path.read_bytes() == (tmp_path / f"alone{suffix}").read_bytes()


def test_as_in_slicer_no_tag_means_lps_and_cortical_formats_are_ras(tmp_path):
    cortex = read_mesh(written(tmp_path, "ascii.gii"))
    untagged = cortex.placed_in("")
    assert (cortex.space, untagged.space) == ("RAS", "")
    np.testing.assert_array_equal(untagged.points, POINTS * [-1, -1, 1])
    np.testing.assert_array_equal(untagged.placed_in("LPS").points, untagged.points)
    np.testing.assert_array_equal(untagged.placed_in("RAS").points, POINTS)


TETRAHEDRON = np.vstack([np.zeros(3), 10 * np.eye(3)])
PART = """*Part, name={}
*Node
1, 0., 0., 0.
2, 10., 0., 0.
** a comment
*NODE, nset=more
7, 0., 10., 0.
4, 0., 0., 10.
*Element, type=S3R
1, 1, 7, 2
2, 1, 2, 4
*End Part
"""
ASSEMBLY = """*Assembly, name=All
*Instance, name=A-1, part=A
*End Instance
*Instance, name=A-2, part=a
100., 0., 0.
100., 0., 0., 100., 0., 1., 90.
*End Instance
*Node
1, 5., 5., 50.
*End Assembly
"""


@pytest.mark.parametrize(
    ("rest", "second"),
    [("", TETRAHEDRON), (ASSEMBLY, [[100, 0, 0], [100, 10, 0], [90, 0, 0], [100, 0, 10]])],
)
def test_abaqus_parts_keep_their_own_nodes_and_lie_as_assembled(tmp_path, rest, second):
    (tmp_path / "b.txt").write_text(PART.format("B"))
    (tmp_path / "a.inp").write_text(PART.format("A") + "*Include, input=b.txt\n" + rest)
    mesh = read_mesh(str(tmp_path / "a.inp"))
    np.testing.assert_allclose(mesh.points, np.vstack([TETRAHEDRON, second]), atol=1e-9)
    assert mesh.faces.tolist() == [[0, 2, 1], [0, 1, 3], [4, 6, 5], [4, 5, 7]]


def test_abaqus_nodes_that_a_rule_would_move_are_refused_by_name(tmp_path):
    (tmp_path / "a.inp").write_text("*System\n5., 0., 0.\n" + PART.format("A"))
    with pytest.raises(AnamodeError, match=r"\*SYSTEM"):
        read_mesh(tmp_path / "a.inp")


def test_the_scale_that_mimics_states_is_applied(tmp_path):
    heading = b"# vertex coordinates are measured in units, where 1 unit = 1000.000000 mm\n"
    path = written(tmp_path, "vtk.obj")
    path.write_bytes(heading + path.read_bytes())
    np.testing.assert_allclose(read_mesh(path).points, 1000 * POINTS)


def test_freesurfers_quads_are_read_and_its_curvature_files_are_not(tmp_path):
    numbers = b"".join(number.to_bytes(3) for number in (0xFFFFFD, 4, 1, 0, 1, 2, 3))
    square = np.array([[0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0]], ">f4")
    (tmp_path / "lh.quad").write_bytes(numbers[:9] + square.tobytes() + numbers[9:])
    mesh = read_mesh(tmp_path / "lh.quad")
    assert (triangle_areas(mesh.points, mesh.faces).tolist(), mesh.space) == ([2, 2], "RAS")
    nibabel.freesurfer.write_morph_data(tmp_path / "lh.curv", np.ones(1000))
    with pytest.raises(AnamodeError, match="not a surface"):
        read_mesh(tmp_path / "lh.curv")


def test_gifti_may_keep_its_arrays_in_another_file(tmp_path):
    arrays = {
        ("POINTSET", "FLOAT32"): POINTS.astype("<f4"),
        ("TRIANGLE", "INT32"): FACES.astype("<i4"),
    }
    (tmp_path / "a.dat").write_bytes(b"".join(array.tobytes() for array in arrays.values()))
    entries = "".join(
        f'<DataArray Intent="NIFTI_INTENT_{intent}" DataType="NIFTI_TYPE_{kind}" Dim1="3" '
        f'ArrayIndexingOrder="RowMajorOrder" Dimensionality="2" Dim0="{len(array)}" '
        'Encoding="ExternalFileBinary" Endian="LittleEndian" ExternalFileName="a.dat" '
        f'ExternalFileOffset="{12 * len(POINTS) * (kind == "INT32")}"><Data/></DataArray>'
        for (intent, kind), array in arrays.items()
    )
    (tmp_path / "a.gii").write_text(f'<GIFTI Version="1.0">{entries}</GIFTI>')
    assert is_the_torus(read_mesh(tmp_path / "a.gii"))


def test_vtk_points_without_cells_are_a_point_list(tmp_path):
    by_vtk(vtkPolyDataWriter, lambda: polydata([]))(tmp_path / "a.vtk")
    mesh = read_mesh(tmp_path / "a.vtk")
    assert np.array_equal(mesh.points, POINTS) and not len(mesh.faces)


@pytest.mark.parametrize(
    "mesh",
    [
        Mesh(POINTS[:, :2], FACES),
        Mesh(POINTS[:5], FACES),
        Mesh(POINTS, FACES, point_data={"a": FACES}),
    ],
)
def test_arrays_that_make_no_mesh_are_not_written(tmp_path, mesh):
    with pytest.raises(AnamodeError, match=r"a\.vtk: "):
        write_mesh(str(tmp_path / "a.vtk"), mesh)
