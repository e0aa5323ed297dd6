import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, centroid, vertex_normals
from anamode.core.phantom.femurs import femurs
from anamode.core.report.cohorts import contact_sheet, landmark_scene
from anamode.core.report.colours import UNOBSERVED, Colouring, rgb
from anamode.core.report.figures import show
from anamode.core.report.scenes import Scene, mesh_scene
from anamode.core.shape.alignment import principal_axes
from anamode.core.shape.landmarks import Landmarks


@pytest.fixture(scope="module")
def bones():
    return femurs(10, 1500, 0.1, 0)


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def scene_of(mesh):
    return mesh_scene(Scene(mesh.points, mesh.faces, units="mm"), mesh)


def twisted(mesh):
    """The vertices of one end move round the shaft."""
    centred = mesh.points - centroid(mesh.points)
    axis = principal_axes(centred)[:, 0]
    angles = 1.5 * np.clip(centred @ axis / np.ptp(centred @ axis) * 4, 0, 1)
    return replace(mesh, points=Rotation.from_rotvec(angles[:, None] * axis).apply(centred))


def test_a_twisted_subject_comes_first_and_is_marked_but_pose_size_and_side_are_not(bones):
    meshes = {f"s{n}": bones.posed(n) for n in range(10)}
    meshes["s3"] = twisted(meshes["s3"])
    meshes["s4"] = replace(meshes["s4"], points=meshes["s4"].points * [-3, 3, 3], mirrored=True)
    sheet = contact_sheet(meshes)
    assert sheet.subjects[0][0].title.startswith("s3:")
    assert sheet.unusual == [True] + [False] * 9


@pytest.mark.parametrize("winding", [1, -1])
def test_a_swelling_is_outward_however_the_triangles_are_wound(bones, winding):
    points, faces = bones.truth.mean, bones.truth.faces
    data = {"vectors": vertex_normals(points, faces), "p_corrected": np.zeros(len(points))}
    scene = scene_of(Mesh(points, faces[:, ::winding], point_data=data))
    np.testing.assert_allclose(scene.values, 1)


def test_only_what_is_significant_is_coloured_however_little_it_moves(bones):
    points, faces = bones.truth.mean, bones.truth.faces
    along = points @ principal_axes(points - centroid(points))[:, 0]
    half = along > np.median(along)

    def coloured(p, vectors):
        mesh = Mesh(points, faces, point_data={"vectors": vectors, "p_corrected": p})
        return np.count_nonzero(np.ptp(pixels(show(mesh))[300:], axis=2) > 25)  # below the key

    swelling = vertex_normals(points, faces)
    whole = coloured(np.zeros(len(points)), swelling)
    assert coloured(np.ones(len(points)), swelling) == 0
    slight = swelling * np.where(half, 0.01, 1)[:, None]
    assert 0.3 < coloured(np.where(half, 0.05, 0.051), slight) / whole < 0.7
    assert coloured(np.zeros(len(points)), slight) > 0.8 * whole


def test_landmarks_are_superimposed_by_those_that_each_has():
    rng = np.random.default_rng(0)
    shape = rng.normal(size=(8, 3))
    specimens = {}
    for n in range(5):
        points = (n + 1) * Rotation.random(random_state=n).apply(shape) + n
        points[n] = np.nan
        specimens[str(n)] = Landmarks(points)
    scene = landmark_scene(specimens, Colouring.of("", [""] * 5), "mm")
    assert np.nanmax(np.abs(scene.cloud - scene.points)) < 1e-6 * np.ptp(scene.points)


def test_few_numbers_are_categories_and_many_a_scale():
    assert Colouring.of("sex", [1.0, 0.0, 1.0]).groups == {"0": [1], "1": [0, 2]}
    ages = Colouring.of("age", [20.0, 31, 45, 52, 80])
    assert (ages.scale.low, ages.scale.high, len(set(ages.colours))) == (20, 80, 5)


@pytest.mark.parametrize("kind", ["png", "html"])
@pytest.mark.parametrize(
    "thing",
    [
        Landmarks(np.zeros((1, 3))),
        Landmarks(np.outer(range(3), [1.0, 0, 0])),
        Mesh(np.eye(3), np.array([[0, 1, 2]]), point_data={"vectors": np.zeros((3, 3))}),
        Mesh(np.zeros((3, 3)), np.array([[0, 1, 2]])),
        {"only": [1.0]},
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_degenerate_things_are_drawn(thing, kind):
    assert show({"a": thing}, kind).startswith(b"\x89PNG" if kind == "png" else b"<!DOCTYPE")


@pytest.mark.parametrize(
    "options", [{"kind": "jpg"}, {"modes": [99]}, {"modes": [0]}, {"sd": np.nan}, {"values": {}}]
)
def test_bad_choices_are_our_error(bones, options):
    with pytest.raises(AnamodeError):
        show({"model": bones.truth}, **options)


def test_what_was_not_observed_neither_counts_as_slip_nor_takes_a_datas_colour(bones):
    meshes = {f"s{n}": bones.posed(n) for n in range(6)}
    own = meshes["s0"].points
    observed = np.isclose(twisted(meshes["s0"]).points, own - centroid(own)).all(axis=1)
    meshes["s0"] = replace(twisted(meshes["s0"]), point_data={"observed": observed})
    sheet = contact_sheet(meshes)
    assert not any(sheet.unusual)
    (scene,) = [slip for _, slip in sheet.subjects if slip.title.startswith("s0")]
    assert (scene.vertex_colours()[~observed] == rgb(UNOBSERVED)).all()
