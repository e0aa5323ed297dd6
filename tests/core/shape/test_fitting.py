from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal
from shapes import population, posed, reordered
from sklearn.decomposition import PCA, FactorAnalysis

from anamode.core.errors import AnamodeError
from anamode.core.io.population import read_population
from anamode.core.resources import set_thread_count
from anamode.core.shape.alignment import superimpose
from anamode.core.shape.fitting import fit_pca, fit_pfa
from anamode.core.shape.population import aligned

seeds = st.integers(0, 10_000)
FITS = {
    "pca": lambda group: fit_pca(group, 4),
    "pca-varimax": lambda group: fit_pca(group, 4, rotation="varimax"),
    "pfa": lambda group: fit_pfa(group, 3)[0],
    "pfa-raw": lambda group: fit_pfa(group, 3, "raw-varimax")[0],
}


@given(seeds)
def test_alignment_leaves_each_shape_at_scipys_best_rotation_onto_the_mean(seed):
    group = aligned(posed(population(6, seed), seed))
    for deviation in group.deviations:
        turn, _ = Rotation.align_vectors(group.mean, group.mean + deviation.reshape(-1, 3))
        assert turn.magnitude() < 1e-6


def test_superimposing_never_reflects():
    shape = population(1).shapes[0]
    assert np.linalg.det(superimpose(shape * [-1, 1, 1], shape).rotation) == pytest.approx(1)


@given(seeds)
def test_pca_is_scikit_learns(seed):
    group = population(seed=seed)
    model, count = fit_pca(aligned(group, "none")), len(group.shapes)
    reference = PCA(count - 1, svd_solver="full").fit(group.shapes.reshape(count, -1))
    expected = reference.components_.T * reference.singular_values_ / np.sqrt(count)
    found = model.modes.reshape(count - 1, -1).T
    np.testing.assert_allclose(found * np.sign((found * expected).sum(0)), expected, atol=1e-7)
    np.testing.assert_allclose(model.explained, reference.explained_variance_ratio_)
    np.testing.assert_array_equal(model.frame, np.eye(3))


@pytest.mark.parametrize("rotation", ["none", "varimax"])
def test_all_the_modes_rebuild_the_first_subject_where_it_lies(rotation):
    group = posed(population())
    model = fit_pca(aligned(group), rotation=rotation)
    np.testing.assert_allclose(model.instance(model.scores[0]).points, group.shapes[0], atol=1e-4)
    np.testing.assert_allclose(model.scores.T @ model.scores / 14, np.eye(13), atol=1e-8)
    assert (np.diff(model.variances) <= 0).all()


def test_rounding_in_the_files_makes_no_modes():
    group = population(noise=0, modes=3)
    rounded = aligned(replace(group, shapes=group.shapes.astype(np.float32)), "none")
    assert len(fit_pca(rounded).modes) == 3
    with pytest.raises(AnamodeError, match="1 to 3, not 4"):
        fit_pca(rounded, 4)
    with pytest.raises(AnamodeError, match="1 to 2, not 3"):
        fit_pfa(rounded, 3)


def test_copies_of_one_shape_are_refused():
    group = population()
    with pytest.raises(AnamodeError, match="same shape"):
        fit_pca(aligned(posed(replace(group, shapes=group.shapes[[0] * 14]))))


@pytest.mark.parametrize("share", [0.5, 0.95, 1.0])
def test_a_share_of_the_variance_keeps_the_fewest_modes_that_reach_it(share):
    explained = fit_pca(aligned(population()), variance=share).explained
    assert explained[:-1].sum() < share <= explained.sum() + 1e-12


@given(seeds, st.integers(1, 6))
def test_pfa_is_no_less_likely_than_scikit_learns(seed, modes):
    group = aligned(population(20, seed, vertices=80))
    reference = FactorAnalysis(modes, svd_method="lapack").fit(group.deviations)
    assert fit_pfa(group, modes)[1].log_likelihood >= reference.loglike_[-1] / 20 - 1e-6


def test_the_stored_factor_model_has_the_reported_likelihood():
    raw = posed(population(vertices=60))
    model, factors = fit_pfa(aligned(raw), 3)
    shapes = np.array([superimpose(shape, model.mean)(shape) - model.mean for shape in raw.shapes])
    loadings = (model.modes @ model.frame).reshape(3, -1)
    gaussian = multivariate_normal(cov=loadings.T @ loadings + np.diag(model.uniqueness.ravel()))
    expected = gaussian.logpdf((shapes @ model.frame).reshape(14, -1)).mean()
    assert factors.log_likelihood == pytest.approx(expected, abs=1e-3)


def test_coordinates_that_never_move_are_floored_and_counted():
    group = population()
    group.shapes[:, :7] = group.shapes[0, :7]
    model, factors = fit_pfa(aligned(group, "none"), 3)
    assert factors.floored == 21
    assert model.uniqueness.min() == pytest.approx(1e-6 * group.shapes.var(axis=0).mean())


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("align", ["rigid", "similarity"])
@given(seed=seeds, unit=st.sampled_from([1e-3, 1.0, 1e3]))
def test_pose_units_and_order_change_nothing(fit, align, seed, unit):
    group, order = population(seed=seed), np.random.default_rng(seed).permutation(14)
    other = reordered(posed(group, seed), order)
    first = FITS[fit](aligned(group, align))
    second = FITS[fit](aligned(replace(other, shapes=other.shapes * unit), align))
    np.testing.assert_allclose(second.scores, first.scores[order], atol=1e-3)
    np.testing.assert_allclose(
        second.modes @ second.frame / unit, first.modes @ first.frame, atol=1e-3
    )


def test_similarity_alignment_ignores_each_subjects_size():
    group = population()
    resized = replace(group, shapes=group.shapes * np.geomspace(0.01, 100, 14)[:, None, None])
    first, second = (fit_pca(aligned(g, "similarity"), 4) for g in (group, resized))
    np.testing.assert_allclose(first.scores, second.scores, atol=1e-6)


def test_the_thread_count_changes_no_bit():
    group, models = population(vertices=4000), []
    for threads in (1, 3):
        set_thread_count(threads)
        models.append(fit_pfa(aligned(group), 3)[0])
    np.testing.assert_array_equal(models[0].modes, models[1].modes)


@pytest.mark.parametrize(("name", "suffix"), [("femur", "ply"), ("spharm", "vtk")])
def test_real_populations_agree_with_scikit_learn(data, name, suffix):
    group = aligned(read_population(sorted((data / "shapes" / name).glob(f"*.{suffix}"))))
    expected = PCA(5, svd_solver="full").fit(group.deviations).explained_variance_ratio_
    np.testing.assert_allclose(fit_pca(group, 5).explained, expected)
    reference = FactorAnalysis(5).fit(group.deviations).loglike_[-1] / len(group.subjects)
    gain = fit_pfa(group)[1].log_likelihood - reference
    # On the femurs the principal components lead scikit-learn to a poor local maximum.
    assert gain >= (1000 if name == "femur" else 0)


def test_too_many_subjects_are_refused_before_any_is_read():
    with pytest.raises(AnamodeError, match="may have 50,000 subjects"):
        read_population(f"{number}.vtk" for number in range(50_001))
