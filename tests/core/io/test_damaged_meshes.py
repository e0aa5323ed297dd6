"""A damaged mesh gives the right data or our own error: no traceback, crash or smaller mesh."""

import re
import warnings
from itertools import islice

import numpy as np
import pytest
from damage import cuts, flips, generator, jumbles, outcomes
from hypothesis import given
from hypothesis import strategies as st
from mesh_files import FACES, MIXED, POINTS, WRITERS, is_the_torus, line, obj, ply, text, written

from anamode.core.errors import AnamodeError, AnamodeWarning
from anamode.core.io import isolation
from anamode.core.io.meshes import PARSERS, read_each, read_mesh, read_meshes, write_mesh
from anamode.core.mesh import Mesh
from anamode.core.workers import forking

pytestmark = pytest.mark.filterwarnings("ignore::anamode.core.errors.AnamodeWarning")

# These state no counts and have no end mark: cut after a face, they are valid files.
UNCOUNTED = ["vtk.obj", "meshio.obj", "abaqus.inp"]
# In these, one bit can turn a face into something else that is valid: a line, a group, a join.
RETYPABLE = re.compile(r"\.obj|\.inp|\.msh|\.mesh|\.vtu|grid|strips|inline")
# A file of each kind, to try under every other kind's name.
KINDS = [
    *("vtk42_ascii.vtk", "vtk_zlib.vtp", "vtk_binary.ply", "vtk_binary.stl", "vtk.obj"),
    *("meshio.off", "gmsh41.msh", "medit.mesh", "abaqus.inp", "ascii.gii"),
]


def tries(name):
    """The libraries' formats are dearer to try than our own."""
    return 150 if name[name.rfind(".") :].lower() in PARSERS else 25


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in UNCOUNTED])
def test_a_cut_file_is_refused_unless_the_whole_mesh_is_left(tmp_path, name):
    path = written(tmp_path, name)
    contents = cuts(path.read_bytes(), generator(name), tries(name))
    for content, mesh in outcomes(read_mesh, path, contents):
        if name.lower().endswith(".vtk") and not len(mesh.faces):  # a valid list of points
            np.testing.assert_array_equal(mesh.points, POINTS)
        else:
            assert is_the_torus(mesh, in_order=".stl" not in name.lower()), content[-30:]


@pytest.mark.parametrize("name", UNCOUNTED)
def test_a_format_without_counts_is_refused_or_remarked_on_if_a_cut_strands_vertices(
    tmp_path, name, recwarn
):
    path = written(tmp_path, name)
    contents = cuts(path.read_bytes(), generator(name), 60)
    remarks = 0
    warnings.simplefilter("always")
    for _, mesh in outcomes(read_mesh, path, contents):
        np.testing.assert_array_equal(mesh.points, POINTS)
        if len(np.unique(mesh.faces)) < len(POINTS):
            assert name in str(recwarn.pop(AnamodeWarning).message)
            remarks += 1
        recwarn.clear()
    assert remarks


@pytest.mark.parametrize("name", WRITERS)
def test_a_flipped_bit_never_gives_a_smaller_or_invalid_mesh(tmp_path, name):
    path = written(tmp_path, name)
    contents = flips(path.read_bytes(), generator(name), tries(name))
    for _, mesh in outcomes(read_mesh, path, contents):
        assert np.isfinite(mesh.points).all()
        assert 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.points)
        if not RETYPABLE.search(name):
            assert len(mesh.faces) == len(FACES) and len(mesh.points) >= len(POINTS)


@pytest.mark.parametrize("name", WRITERS)
def test_jumbled_bytes_give_a_valid_mesh_or_our_error(tmp_path, monkeypatch, name):
    path = written(tmp_path, name)
    contents = jumbles(path.read_bytes(), generator(name), tries(name))
    monkeypatch.setattr(isolation, "PATIENCE_SECONDS", 1.0)
    with forking():  # VTK's XML reader can loop
        for _, mesh in outcomes(read_mesh, path, islice(contents, tries(name) // 3)):
            assert np.isfinite(mesh.points).all()
            assert ((mesh.faces >= 0) & (mesh.faces < len(mesh.points))).all()


@given(
    st.sampled_from(["", "<", ">"]), st.permutations("xyz"), st.booleans(), st.permutations(MIXED)
)
def test_ply_reads_the_same_in_any_order_of_elements_properties_and_faces(
    order, axes, faces_first, polygons
):
    assert is_the_torus(PARSERS[".ply"](ply(order, polygons, axes, faces_first)))


@given(st.randoms(use_true_random=False))
def test_obj_reads_the_same_however_its_statements_are_interleaved(random):
    lines = obj().splitlines(keepends=True)[2:]
    vertices = iter([row for row in lines if row.startswith(b"v ")])
    random.shuffle(lines)
    content = b"".join(next(vertices) if row.startswith(b"v ") else row for row in lines)
    assert is_the_torus(PARSERS[".obj"](content))


@pytest.mark.parametrize("name", KINDS)
def test_another_format_under_a_suffix_is_refused(tmp_path, name):
    others = [written(tmp_path, other).read_bytes() for other in KINDS if other != name]
    others += [b"", b"\n", b"<html>404 Not Found</html>\n", bytes(4096)]
    assert list(outcomes(read_mesh, tmp_path / name, others)) == []


def small(suffix, point="0 1 0", corner=2, count=3):
    points = ["0 0 0", "1 0 0", point]
    vtk = ["# vtk DataFile Version 3.0", "", "ASCII", "DATASET POLYDATA", f"POINTS {count} double"]
    header = [
        *("ply", "format ascii 1.0", f"element vertex {count}"),
        *(f"property double {axis}" for axis in "xyz"),
        *("element face 1", "property list uchar int vertex_indices", "end_header"),
    ]
    face = line(3, 0, 1, corner)
    lines = {
        ".vtk": [*vtk, *points, "POLYGONS 1 4", face],
        ".ply": [*header, *points, face],
        ".off": ["OFF", f"{count} 1 0", *points, face],
        ".obj": [*(f"v {p}" for p in points), line("f", 1, 2, corner + 1)],
    }
    return text(lines[suffix])


@pytest.mark.parametrize("suffix", [".vtk", ".ply", ".off", ".obj"])
@pytest.mark.parametrize(
    "fault",
    [
        *({"point": point} for point in ("0 nan 0", "0 inf 0", "0 1e300 0", "0 1", "0,5 1,5 0,5")),
        *({"corner": corner} for corner in (3, -9, 2**32 + 2, 2**70, 0.5)),
    ],
    ids=str,
)
def test_a_bad_coordinate_or_index_is_refused(tmp_path, suffix, fault):
    path = tmp_path / f"a{suffix}"
    read = list(outcomes(read_mesh, path, [small(suffix), small(suffix, **fault)]))
    assert [content for content, _ in read] == [small(suffix)]


@pytest.mark.parametrize("suffix", [".vtk", ".ply", ".off"])
def test_an_absurd_count_is_refused_against_the_limit(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(small(suffix, count=2_000_000_000))
    with pytest.raises(AnamodeError, match=r"2,000,000,000 vertices.*limits are 50,000,000"):
        read_mesh(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("name", ["vtk42_strips.vtk", "vtk51_binary.vtk", "meshio_grid.vtk"])
def test_binary_vtk_that_lacks_one_byte_of_its_last_number_is_refused(tmp_path, name):
    path = written(tmp_path, name)
    assert list(outcomes(read_mesh, path, [path.read_bytes()[:-2]])) == []


def test_text_cut_inside_its_last_index_is_refused_with_the_repair(tmp_path):
    path = written(tmp_path, "meshio.off")
    path.write_bytes(path.read_bytes().rstrip()[:-1])
    with pytest.raises(AnamodeError, match=r"seems cut off.*end it with a line break"):
        read_mesh(path)


def test_a_block_of_zeros_in_text_is_not_skipped(tmp_path):
    path = written(tmp_path, "vtk.obj")
    lines = path.read_bytes().split(b"\n")
    lines[-9] = bytes(len(lines[-9]))
    assert list(outcomes(read_mesh, path, [b"\n".join(lines)])) == []


def test_the_damaged_one_of_a_cohort_is_named(tmp_path):
    paths = [written(tmp_path, name) for name in ("vtk_zlib.vtp", "vtk42_binary.vtk", "vtk.obj")]
    paths[1].write_bytes(paths[1].read_bytes()[:500])
    with pytest.raises(AnamodeError, match=r"vtk42_binary\.vtk: cannot be read"):
        list(read_meshes(paths))


def test_only_a_raw_mesh_loses_a_bad_vertex_and_a_bad_file_costs_no_other(tmp_path):
    points = np.vstack([[np.nan, 0, 0], *[POINTS] * 9])
    write_mesh(tmp_path / "a.ply", Mesh(points, np.vstack([[0, 1, 2], FACES + 1])))
    with pytest.warns(AnamodeWarning, match="dropped"):
        mesh = read_mesh(tmp_path / "a.ply", raw=True)
    np.testing.assert_array_equal(mesh.points[mesh.faces], POINTS[FACES])
    error, whole = read_each([tmp_path / "a.ply", written(tmp_path, "vtk.obj")])
    assert "a.ply: vertex 0 is not finite" in str(error) and is_the_torus(whole)
