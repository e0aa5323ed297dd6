"""Meshes as Python users hold them, and what a population carries from its meshes."""

from dataclasses import replace

import numpy as np
import pytest
import pyvista
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

import anamode
from anamode.core.io.meshes import as_mesh
from anamode.core.mesh import Mesh, components, outward_faces, outward_normals


def eggs(count=6, **tags):
    ball, random = as_mesh(pyvista.Icosphere(nsub=2)), np.random.default_rng(0)
    points = ball.points * [3, 2, 1] + ball.points[:, [1, 2, 0]] ** 2
    return [
        Mesh(points + random.normal(0, 0.01, points.shape), ball.faces, **tags)
        for _ in range(count)
    ]


def test_a_pyvista_mesh_keeps_its_data(tmp_path):
    plane = pyvista.Plane(i_resolution=2, j_resolution=3)
    plane["thickness"] = np.arange(12.0)
    for given in (plane, plane.cast_to_unstructured_grid()):
        mesh = as_mesh(given)
        assert mesh.faces.shape == (12, 3) and np.array_equal(mesh.points, plane.points)
        assert mesh.point_data["thickness"].tolist() == list(range(12))
    anamode.write_mesh(tmp_path / "a.vtk", plane)
    (read,) = anamode.read_meshes(tmp_path / "a.vtk")
    assert np.array_equal(read.faces, mesh.faces)


@pytest.mark.parametrize("bad", [3, np.zeros((4, 3)), pyvista.PolyData(), pyvista.StructuredGrid()])
def test_what_is_no_mesh_is_refused(bad):
    with pytest.raises(anamode.AnamodeError, match=r"expected|no points"):
        as_mesh(bad)


def test_a_population_of_meshes_in_any_form(tmp_path):
    meshes = eggs(3)
    anamode.write_mesh(tmp_path / "a.vtk", meshes[0])
    third = pyvista.PolyData.from_regular_faces(meshes[2].points, meshes[2].faces)
    given = [tmp_path / "a.vtk", meshes[1], third]
    for population in (anamode.read_population(given), anamode.Population(given)):
        assert np.array_equal(population.shapes, [mesh.points for mesh in meshes])
        assert np.array_equal(population.faces, meshes[0].faces)
        assert population.subjects == ("#1", "#2", "#3")
    assert anamode.Population(given, subjects=["a", "b", "c"]).subjects == ("a", "b", "c")


@pytest.mark.parametrize("suffix", ["vtk", "vtp", "ply", "obj", "stl"])
def test_files_carry_the_correspondence(tmp_path, suffix):
    (mesh,) = eggs(1, space="RAS", correspondence="a-1" * 10 + "zz")
    anamode.write_mesh(tmp_path / f"a.{suffix}", mesh)
    read = anamode.read_mesh(tmp_path / f"a.{suffix}")
    assert (read.space, read.correspondence) == ("RAS", mesh.correspondence)


def test_different_correspondences_are_pooled_only_by_force():
    meshes = eggs(correspondence="one")
    assert anamode.aligned(anamode.Population(meshes)).correspondence == "one"
    meshes[2] = replace(meshes[2], correspondence="two")
    with pytest.raises(anamode.AnamodeError, match="can't be compared"):
        anamode.aligned(anamode.Population(meshes))
    with pytest.warns(anamode.AnamodeWarning, match="can't be compared"):
        assert anamode.aligned(anamode.Population(meshes), force=True).overruled


def test_the_space_is_anatomical_only_if_all_state_it_and_lie_alike():
    def space(meshes):
        return anamode.aligned(anamode.Population(meshes)).anatomical_space

    tagged, turns = eggs(space="RAS"), Rotation.random(6, random_state=0).as_matrix()
    assert space(tagged) == "RAS" and space(eggs()) == ""
    assert space([*tagged, eggs()[0]]) == ""
    assert (
        space([replace(m, points=m.points @ t) for m, t in zip(tagged, turns, strict=True)]) == ""
    )


@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize("soup", [False, True])
def test_normals_point_outward_however_the_faces_are_wound(share, soup):
    ball = as_mesh(pyvista.Icosphere(nsub=2))
    heights = ball.points[ball.faces, 2].mean(axis=1)
    parts = [ball.faces, ball.faces[heights < -0.7], ball.faces[abs(heights) < 0.4]]
    points = np.vstack([ball.points + shift for shift in ([0, 0, 0], [0, 0, 50], [9, 0, 0])])
    faces = np.vstack([part + n * len(ball.points) for n, part in enumerate(parts)])
    truth, flipped = np.tile(ball.points, (3, 1)), np.random.default_rng(0).random(len(faces))
    faces = np.where(flipped[:, None] < share, faces[:, ::-1], faces)
    if soup:
        points, truth = points[faces.ravel()], truth[faces.ravel()]
        faces = np.arange(len(points)).reshape(-1, 3)
    assert np.vecdot(outward_normals(points, faces), truth)[faces].min() > 0.9


def test_a_flat_surface_faces_one_way():
    plane = as_mesh(pyvista.Plane(direction=(1, 2, 3)))
    one, other = (outward_faces(plane.points, f) for f in (plane.faces, plane.faces[:, ::-1]))
    assert np.array_equal(one, other)


@pytest.mark.parametrize("suffix", ["vtk", "vtp"])
def test_the_template_travels_from_the_files_to_the_alignment(tmp_path, suffix):
    template = np.arange(12, dtype=np.float32).reshape(4, 3)
    paths = [tmp_path / f"{n}.{suffix}" for n in range(3)]
    anamode.write_meshes(zip(paths, eggs(3, template=template, correspondence="a"), strict=True))
    assert np.array_equal(anamode.aligned(anamode.read_population(paths)).template, template)
    with pytest.warns(anamode.AnamodeWarning, match="no such mark"):
        anamode.aligned(anamode.read_population([*paths, *eggs(1)]))


@pytest.mark.parametrize("edges", [0, 100, 300, 900])
def test_components_are_scipys(edges):
    first, second = np.random.default_rng(edges).integers(300, size=(2, edges))
    graph = coo_array((np.ones(edges), (first, second)), shape=(300, 300))
    assert np.array_equal(components(first, second, 300), connected_components(graph, False)[1])
