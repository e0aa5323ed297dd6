from dataclasses import replace

import numpy as np
import pytest
from raw_shapes import (
    along,
    apart,
    bones,
    closest,
    cut,
    ellipsoids,
    fit,
    landmarks,
    marked,
    raw,
    turned,
)

import anamode
from anamode.core.errors import AnamodeError
from anamode.core.mesh import lengths, vertex_normals
from anamode.core.shape.correspondence.transfer import transfer_landmarks
from anamode.core.shape.landmarks import Landmarks
from anamode.core.shape.population import Population


def guided(mesh, own, **options):
    return fit([mesh], landmarks=[own], template_landmarks=landmarks(0), **options)[0]


def test_landmarks_settle_the_pose_of_a_symmetric_shape():
    template, *subjects = ellipsoids(4)
    posed = [turned(mesh, seed) for seed, mesh in enumerate(subjects)]
    own, reference = ([Landmarks(m.points[::200]) for m in each] for each in (posed, [template]))
    fits = fit(posed, template, landmarks=own, template_landmarks=reference[0])
    for each, truth in zip(fits, posed, strict=True):
        assert each.status == "ok" and apart(each.mesh, truth) < 1


def test_a_landmark_draws_its_vertex_along_the_shaft():
    shaft = np.abs(along(bones()[1])[marked()] - 0.5).argmin()
    goal = np.abs(lengths(bones()[1].points - landmarks(1).points[shaft]) - 10).argmin()
    points = landmarks(1).points.copy()
    points[shaft], points[0] = bones()[1].points[goal], np.nan
    result = guided(raw(1), Landmarks(points[::-1], tuple("hgfedcba")))
    assert np.nanmax(lengths(result.mesh.points[marked()] - points)) < 1.5
    assert result.distance.flipped_triangles == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda points: points[[1, 0, *range(2, 8)]], "far from where the template has it"),
        (lambda points: points[:5], "5 landmarks and the template has 8"),
        (lambda points: points * [-1, -1, 1], "RAS and LPS were swapped"),
    ],
)
def test_wrong_landmarks_fail_their_subject(change, cause):
    own = Landmarks(change(turned(landmarks(1), 0).points))
    assert cause in guided(turned(raw(1), 0), own).failure


def transfer(meshes, templates=(0,), **options):
    return transfer_landmarks(meshes, [(bones()[i], landmarks(i)) for i in templates], **options)


@pytest.mark.parametrize(("reflect", "scale"), [(False, 1), (True, 0.01)])
def test_transferred_landmarks_are_true_and_on_the_surface(reflect, scale):
    mesh = turned(raw(1), 2, reflect, scale)
    (result,) = transfer([mesh], mirror=True)
    assert (result.status, result.mirrored) == ("ok", reflect)
    assert result.landmarks.labels == landmarks(0).labels
    assert apart(result.landmarks, turned(landmarks(1), 2, reflect, scale)) < 2 * scale
    assert closest(mesh, result.landmarks.points)[0].max() < 1e-6


def test_several_templates_outvote_a_slip_in_one():
    slipped = landmarks(0).points.copy()
    slipped[2] = bones()[0].points[np.abs(lengths(bones()[0].points - slipped[2]) - 15).argmin()]
    templates = [(bones()[0], replace(landmarks(0), points=slipped))]
    templates += [(bones()[i], landmarks(i)) for i in (2, 3)]
    (result,) = transfer_landmarks([raw(1)], templates)
    assert result.landmarks.correspondence not in (
        "",
        transfer([raw(1)])[0].landmarks.correspondence,
    )
    assert lengths(result.landmarks.points - landmarks(1).points)[2] < 3 < 2 * result.disagreement


@pytest.mark.parametrize("capped", [False, True])
def test_landmarks_beyond_a_cut_are_missing(capped):
    (result,) = transfer([cut(raw(1), 0.45, 1, capped)])
    assert np.array_equal(result.landmarks.observed, along(bones()[1])[marked()] > 0.45)
    assert "no surface for" in result.note


def test_landmarks_of_another_mesh_are_refused():
    with pytest.raises(AnamodeError, match="template 1: its landmarks lie about"):
        transfer_landmarks([raw(1)], [(bones()[0], turned(landmarks(0), 0))])


@pytest.mark.parametrize(
    ("rows", "value", "cause"),
    [(2, -999, "its landmark c lies"), (slice(None), np.nan, "all of its landmarks are missing")],
)
def test_a_template_landmark_that_is_nowhere_on_it_is_refused(rows, value, cause):
    points = landmarks(0).points.copy()
    points[rows] = value
    with pytest.raises(AnamodeError, match=cause):
        transfer_landmarks([raw(1)], [(bones()[0], replace(landmarks(0), points=points))])


def test_landmarks_just_off_the_template_are_marked_for_checking():
    lifted = landmarks(0).points + 2 * vertex_normals(bones()[0].points, bones()[0].faces)[marked()]
    (result,) = transfer_landmarks([raw(1)], [(bones()[0], Landmarks(lifted))])
    assert result.status == "check" and "another mesh's" in result.note


@pytest.mark.parametrize(("low", "high"), [(0, 0.12), (0.85, 1)])
def test_an_end_that_is_wider_than_it_is_long_is_placed(low, high):
    (result,) = transfer([turned(cut(raw(1), low, high), 3)], mirror=True)
    assert not result.mirrored and result.landmarks.observed.any()
    assert np.nanmax(lengths(result.landmarks.points - turned(landmarks(1), 3).points)) < 6


def test_a_model_of_guided_fits_guides_new_subjects_alike(tmp_path):
    given = replace(landmarks(0), points=np.where(np.eye(8, 1) > 0, np.nan, landmarks(0).points))
    subjects, own = [raw(i) for i in (1, 2, 3)], [landmarks(i) for i in (1, 2, 3)]
    meshes = [each.mesh for each in fit(subjects, landmarks=own, template_landmarks=given)]
    anamode.write_model(tmp_path / "m.npz", anamode.fit_pca(anamode.aligned(Population(meshes))))
    model = anamode.read_model(tmp_path / "m.npz")
    (again,) = anamode.correspond(raw(1), model=model, landmarks=own[:1])
    assert np.array_equal(again.mesh.points, meshes[0].points)
    with pytest.raises(AnamodeError, match="fitted with `landmarks`"):
        anamode.correspond(raw(1), model=model)
