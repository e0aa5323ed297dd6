from dataclasses import replace

import numpy as np
import pytest
from shapes import population, posed, reordered
from sklearn.decomposition import FactorAnalysis

from anamode.core.errors import AnamodeError
from anamode.core.shape.fitting import fit_pca, fit_pfa
from anamode.core.shape.model import project
from anamode.core.shape.population import Population, aligned


@pytest.mark.parametrize("align", ["rigid", "similarity", "none"])
@pytest.mark.parametrize("rotation", ["none", "varimax"])
def test_training_subjects_get_their_own_scores_back_in_any_pose(align, rotation):
    group = population()
    training, again = (group, group) if align == "none" else (posed(group, 1), posed(group, 2))
    training = aligned(training, align)
    for model in (fit_pca(training, 4, None, rotation), fit_pfa(training, 4, rotation)[0]):
        scores = [result.scores for result in project(model, again)]
        np.testing.assert_allclose(scores, model.scores, atol=1e-4)


def test_factor_scores_are_scikit_learns_posterior():
    group = population(20)
    model = fit_pfa(aligned(reordered(group, range(14)), "none"), 3)[0]
    reference = FactorAnalysis(3)
    reference.components_, reference.mean_ = model.modes.reshape(3, -1), model.mean.ravel()
    reference.noise_variance_ = model.uniqueness.ravel()
    expected = reference.transform(group.shapes.reshape(20, -1))
    np.testing.assert_allclose([r.scores for r in project(model, group)], expected, atol=1e-9)


def test_the_fitted_copy_overlays_its_subject_on_either_side_and_at_any_size():
    group = posed(population())
    model = fit_pca(aligned(group, "similarity"))
    new = replace(group, shapes=3 * group.shapes, mirrored=(1,))
    new.shapes[1] *= [1, -1, 1]
    for index, result in enumerate(project(model, new)):
        np.testing.assert_allclose(result.fitted.points, new.shapes[index], atol=1e-3)
        assert result.fitted.mirrored == (index == 1)


def test_a_rare_shape_is_far_and_a_foreign_one_leaves_a_residual():
    model = fit_pca(aligned(population(), "none"), 4, rotation="varimax")
    rare, dented = model.instance(np.array([3.0, 0, -4, 0])).points, model.mean.copy()
    dented[17, 0] += 2
    far, foreign = project(model, Population(np.array([rare, dented]), model.faces, ("a", "b")))
    assert far.mahalanobis == pytest.approx(5)
    assert far.residuals.max() < 1e-9
    assert foreign.mahalanobis < 1
    assert (foreign.residuals.argmax(), foreign.residuals.max()) == (17, pytest.approx(2, abs=0.05))


def test_shapes_that_do_not_match_the_model_are_named():
    group = population()
    model = fit_pca(aligned(group))
    with pytest.raises(AnamodeError, match="s000 has 100 vertices, and the model has 200"):
        project(model, population(vertices=100))
    with pytest.raises(AnamodeError, match="s000: it is a mirror image of the model's"):
        project(model, replace(group, shapes=-group.shapes))
