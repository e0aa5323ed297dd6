import io
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import anamode
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, centroid, lengths, vertex_normals
from anamode.core.mesh.polydata import polydata
from anamode.core.phantom.femurs import phantom_femurs
from anamode.core.report.cohorts import contact_sheet, landmark_scene
from anamode.core.report.colours import BONE, UNOBSERVED, Colouring, rgb
from anamode.core.report.figures import show
from anamode.core.report.modes import Modes, Scores
from anamode.core.report.scenes import Scene, mesh_scene
from anamode.core.shape.alignment import principal_axes
from anamode.core.shape.correspondence import Fit
from anamode.core.shape.landmarks import Landmarks


@pytest.fixture(scope="module")
def bones():
    return phantom_femurs(10, 1500, 0.1, 0)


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
    scene = landmark_scene(specimens, lambda names: Colouring.of("", names), "mm")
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


def three_levels():
    levels = np.repeat([100.0, 200, 300], 8)
    return levels + np.random.default_rng(0).normal(0, 5, (24, 24, 24))


def said(thing, **options):
    root = ElementTree.fromstring(show(thing, "svg", **options))
    return " ".join(each.text for each in root.iter("{http://www.w3.org/2000/svg}text"))


@pytest.fixture(scope="module")
def study(bones):
    population = anamode.Population([bones.posed(n) for n in range(10)])
    shapes = anamode.aligned(population, "rigid")
    table = {"dose": [0, 1] * 5, "age": [row["age"] for row in bones.table]}
    return SimpleNamespace(
        population=population, shapes=shapes, model=anamode.fit_pca(shapes), table=table
    )


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda s: s.model.field(1), "Distance moved, mm"),
        (lambda s: anamode.hierarchy(s.model.field(2)).at_count(7), "one of 7 clusters"),
        (lambda s: anamode.hierarchy(s.model.field(2)), "one of 30 clusters"),
        (lambda s: anamode.compare_modes({"a": s.model, "b": s.model}, modes=1), "b, mode 1: 5"),
        (lambda s: anamode.ShapeModes(n_modes=1).fit(s.population), "1 mode, with"),
        (lambda s: anamode.classify_tissue(anamode.Volume(three_levels(), np.eye(4))), " ml"),
        (lambda s: s.model.field(2), "mode 2, from −3 to +3 SD"),
        (lambda s: s.population, "10 corresponded meshes"),
        (lambda s: s.shapes, "10 corresponded meshes"),
        (lambda s: s.model.project(s.population), "Mode 2, SD"),
        (lambda s: s.model.project(s.population)[0], "Distance from the subject"),
        (lambda s: anamode.evaluate(s.shapes, 3, 20), "Specificity"),
        (lambda s: anamode.regress(s.shapes, s.table, "age", 19), "per unit of age"),
        (lambda s: anamode.compare_groups(s.shapes, s.table, "dose", permutations=19), "1 minus 0"),
        (lambda s: Fit(s.model.instance(s.model.scores[0])), "mm"),
        (lambda s: nibabel.Nifti1Image(np.ones((5, 5, 4), np.uint8), np.eye(4)), "label 1: 0.1 ml"),
    ],
)
def test_every_kind_of_result_is_shown_for_what_it_is(study, make, phrase):
    assert phrase in said(make(study))


def test_a_pyvista_mesh_is_drawn_as_ours_is(bones):
    mesh = Mesh(bones.truth.mean, bones.truth.faces)
    assert show(polydata(mesh.points, mesh.faces)) == show(mesh)


@pytest.mark.parametrize(("thing", "cause"), [([], "nothing"), (3, "int"), ({"a": {}}, "row")])
def test_what_has_no_picture_is_refused_by_name(thing, cause):
    with pytest.raises(AnamodeError, match=cause):
        show(thing)


def test_projections_keep_their_subjects_and_modes_may_be_a_number_or_an_array(study):
    values = dict(zip(study.population.subjects, "ab" * 5, strict=True))
    scores = study.model.project(study.population)
    assert "Value: b" in said(scores, values=values, modes=3)
    assert show(scores, modes=np.array([3])) == show(scores, modes=[3])


def test_a_failed_fit_is_left_out_with_its_reason(bones):
    with pytest.warns(anamode.AnamodeWarning, match="2 failed.*too small"):
        assert "2 corresponded" in said(
            [Fit(bones.posed(0)), Fit(failure="too small"), Fit(bones.posed(1))]
        )


def test_effects_with_one_contrast_are_told_apart_by_their_names(study):
    effect = anamode.compare_groups(study.shapes, study.table, "dose", permutations=19)
    assert "right: dose: 1 minus 0" in said({"left": effect, "right": effect})


def test_local_modes_colour_their_own_regions_and_share_a_colour_where_they_share_one(study):
    model = anamode.fit_local(study.shapes, 5)
    turned = np.cross(model.modes[1], [0.6, 0.8, 0])
    model = replace(model, modes=np.array([*model.modes[:4], turned]))
    figure = Modes("", model, False, 3, "mm", Scores("", [], model.scores, [1], None))
    assert [[mode.number for mode in place.modes] for place in figure.places] == [[2, 5], [3], [4]]
    paint = figure.overview().colours
    for place in figure.places:
        nearest = lengths(paint[place.modes[0].peak] - rgb(*(p.colour for p in figure.places)))
        assert figure.places[nearest.argmin()] is place
    still = ~lengths(model.modes[1:]).any(axis=0)
    assert still.any() and np.allclose(paint[still], rgb(BONE))
