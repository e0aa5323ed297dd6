from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from raw_shapes import apart, broken, closest, cut, joined, observed, turned
from shapes import egg

import anamode
from anamode.core.errors import AnamodeWarning
from anamode.core.mesh import Mesh, lengths
from anamode.core.mesh.cleaning import clean_surface
from anamode.core.mesh.remeshing import remesh
from anamode.core.phantom.femurs import phantom_femurs
from anamode.core.shape.correspondence import correspond
from anamode.core.shape.correspondence.prior import unseen_deviation
from anamode.core.shape.correspondence.reconstruction import reconstruct
from anamode.core.shape.fitting import fit_pca, fit_pfa
from anamode.core.shape.population import Population, aligned


@cache
def cohort():
    return [
        replace(mesh, space="")
        for mesh in phantom_femurs(subjects=17, vertices=2500, noise=0).meshes
    ]


def population(shapes):
    return Population(np.array(shapes), cohort()[0].faces, tuple(map(str, range(len(shapes)))))


def factor_model(group):
    return fit_pfa(group)[0]


@cache
def model(fit=fit_pca, align="rigid"):
    """Of all but the first three."""
    return fit(aligned(population([mesh.points for mesh in cohort()[3:]]), align))


def test_new_subjects_are_completed_within_their_deviations():
    cases = [
        (model(), cut(cohort()[0], 0, 0.6)),
        (model(factor_model), cut(cohort()[1], 0.4, 1, capped=True)),
        (model(fit_pca, "similarity"), cut(cohort()[2], 0.15, 0.85)),
    ]
    within = []
    for index, (own, part) in enumerate(cases):
        (result,) = reconstruct(own, [turned(part, index)])
        seen, sd = observed(result.mesh), result.mesh.point_data["sd"]
        errors = lengths(result.mesh.points - turned(cohort()[index], index).points)
        assert closest(turned(part, index), result.mesh.points[seen])[0].max() < 1e-6
        assert result.distance.mean_distance < 0.1 and result.distance.subject_covered == 1
        assert errors[~seen].mean() < 5 and sd[seen].mean() < sd[~seen].mean() < 8
        within.append(np.mean((errors < 2 * sd)[~seen]))
    assert np.mean(within) > 0.85


def test_a_shape_of_the_model_gets_its_scores_in_any_pose_side_and_batch():
    scores = np.resize([1.0, -1.0], len(model().modes))
    whole = model().instance(scores)
    ras = replace(turned(whole, 1, reflect=True), space="RAS")
    first, second = reconstruct(model(), [whole, ras], mirror=True)
    assert np.array_equal(second.scores, reconstruct(model(), [ras], mirror=True)[0].scores)
    assert (first.mesh.mirrored, second.mesh.mirrored, second.mesh.space) == (False, True, "RAS")
    assert apart(second.mesh, ras) < 1 and observed(second.mesh).all()
    for each in (first, second):
        assert each.scores[:2] == pytest.approx(scores[:2], abs=0.3)


@pytest.mark.parametrize("kind", [{"roughness": 0.5}, {"roughness": 3}, {"dome": 8}], ids=str)
def test_a_closed_break_is_completed_as_an_open_one_is(kind):
    parts = [cut(cohort()[1], 0.4, 1), broken(cohort()[1], 0.4, **kind)]
    opened, closed = (each.mesh for each in reconstruct(model(), parts))
    errors = lengths(closed.points - cohort()[1].points)
    assert apart(opened, closed) < 2 and np.mean(errors < 2 * closed.point_data["sd"]) > 0.85
    assert np.mean(observed(closed) == observed(opened)) > 0.97


def test_a_model_of_other_programs_meshes_corresponds_by_its_modes():
    with pytest.warns(AnamodeWarning, match="its modes"):
        (result,) = correspond(turned(remesh(clean_surface(cohort()[3]), 2000), 0), model=model())
    assert model().project(result.mesh).scores[:5] == pytest.approx(model().scores[0, :5], abs=0.2)


def test_a_local_model_with_more_modes_than_subjects_completes_a_new_one():
    local = anamode.fit_local(aligned(population([mesh.points for mesh in cohort()[3:11]])), 10)
    (result,) = reconstruct(local, cut(cohort()[0], 0, 0.6))
    errors = lengths(result.mesh.points - cohort()[0].points)
    assert errors.mean() < 5 and np.mean(errors < 2 * result.mesh.point_data["sd"]) > 0.85


def test_both_ends_without_the_shaft_are_one_fragment():
    (result,) = reconstruct(model(), [joined(cut(cohort()[0], 0, 0.3), cut(cohort()[0], 0.7, 1))])
    assert apart(result.mesh, cohort()[0]) < 3


def test_what_cannot_be_placed_is_refused():
    half = cut(cohort()[0], 0.4, 1)
    causes = {
        "too small a part": cut(cohort()[0], 0.48, 0.52),
        "too plain": cut(cohort()[0], 0.4, 0.58),
        "unlike every part": Mesh(2 * egg(1000)[0], egg(1000)[1]),
        "model's units": turned(half, 0, scale=10),
        "mirror=True": turned(half, 0, reflect=True),
    }
    for cause, result in zip(causes, reconstruct(model(), causes.values()), strict=True):
        assert cause in result.failure and result.mesh is None


def test_the_unseen_deviation_is_that_of_leaving_each_subject_out():
    shapes = cohort()[0].points + np.random.default_rng(0).normal(
        size=(8, *cohort()[0].points.shape)
    )
    flat, squares = shapes.reshape(8, -1), []
    for index in range(8):
        others = np.delete(flat, index, axis=0)
        squares.append(np.linalg.lstsq((others[1:] - others[0]).T, flat[index] - others[0])[1])
    expected = np.sqrt(np.mean(squares) / shapes.shape[1])
    group = aligned(population(shapes), "none")
    assert unseen_deviation(fit_pca(group, modes=7)) == pytest.approx(expected, rel=1e-6)
    assert unseen_deviation(fit_pca(group, modes=2)) == pytest.approx(expected, rel=0.25)
