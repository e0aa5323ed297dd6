from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from shapes import population, posed, reordered
from sklearn.decomposition import PCA

from anamode.core.errors import AnamodeError, AnamodeWarning
from anamode.core.shape.population import aligned
from anamode.core.shape.statistics.evaluation import evaluate


def assert_brute_force_generalisation(group, modes=None):
    found, rows = evaluate(group, modes, samples=2).generalisation, group.deviations
    for index, row in enumerate(rows):
        others = PCA(len(found), svd_solver="full").fit(np.delete(rows, index, axis=0))
        steps = np.cumsum(others.transform([row]).T * others.components_, axis=0)
        expected = np.linalg.norm(row - others.mean_ - steps, axis=1) / np.sqrt(len(group.mean))
        np.testing.assert_allclose(found[:, index], expected, atol=1e-4)


@given(st.integers(0, 1000), st.integers(3, 12), st.sampled_from([0, 0.05]))
def test_generalisation_is_that_of_refitting_without_each_subject(seed, subjects, noise):
    assert_brute_force_generalisation(aligned(population(subjects, seed, noise=noise), "none"))


def test_generalisation_survives_a_subject_at_the_mean():
    group = population(10)
    group.shapes[2] = np.delete(group.shapes, 2, axis=0).mean(axis=0)
    assert_brute_force_generalisation(aligned(group, "none"), 7)


@pytest.mark.parametrize("align", ["rigid", "similarity"])
@pytest.mark.parametrize("copies", [[3], [3, 3, 7], range(10)])
def test_a_repeated_subject_is_named_and_counted_once(align, copies):
    group = population(10)
    repeated = posed(reordered(group, [*range(10), *copies]))
    repeated = replace(repeated, subjects=[f"s{n}" for n in range(len(repeated.shapes))])
    with pytest.warns(AnamodeWarning, match=f"s10 repeats s{copies[0]}"):
        found = evaluate(aligned(repeated, align))
    expected = evaluate(aligned(group, align))
    np.testing.assert_allclose(found.generalisation, expected.generalisation, rtol=1e-4)


@given(st.integers(0, 1000), st.integers(4, 25), st.floats(0, 3))
def test_generalisation_holds_for_flat_and_steep_spectra(seed, subjects, decades):
    group, random = aligned(population(subjects), "none"), np.random.default_rng(seed)
    rows = random.normal(size=group.deviations.shape) * np.logspace(0, -decades, subjects)[:, None]
    assert_brute_force_generalisation(replace(group, deviations=rows - rows.mean(axis=0)))


def test_generalisation_survives_equal_variances():
    group = aligned(population(8), "none")
    axes = np.eye(4, group.deviations.shape[1])
    assert_brute_force_generalisation(replace(group, deviations=np.vstack([axes, -axes])), 3)


def test_compactness_and_specificity_are_the_brute_force_ones():
    group = aligned(population())
    found, reference = (
        evaluate(group, 3, samples=4000),
        PCA(3, svd_solver="full").fit(group.deviations),
    )
    np.testing.assert_allclose(found.compactness, reference.explained_variance_ratio_.cumsum())
    draws = np.random.default_rng(1).normal(size=(4000, 3)) * reference.singular_values_ / 14**0.5
    for modes in (1, 2, 3):
        nearest = cdist(draws[:, :modes] @ reference.components_[:modes], group.deviations).min(1)
        assert found.specificity[modes - 1].mean() == pytest.approx(
            nearest.mean() / 200**0.5, rel=0.02
        )


def test_pose_order_and_units_change_nothing():
    group = population()
    other = reordered(posed(replace(group, shapes=group.shapes / 1000)), np.arange(14)[::-1])
    first, second = evaluate(aligned(group)), evaluate(aligned(other))
    np.testing.assert_allclose(second.specificity * 1000, first.specificity, rtol=1e-5)
    np.testing.assert_allclose(
        second.generalisation[:, ::-1] * 1000, first.generalisation, rtol=1e-5
    )


def test_more_modes_than_a_left_out_model_has_are_refused():
    with pytest.raises(AnamodeError, match="1 to 12, not 13"):
        evaluate(aligned(population()), 13)
