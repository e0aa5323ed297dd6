import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from anamode.core.tissue.partial_volumes import half_lines, likeliest, partial_volumes

CENTRES = np.array([0, 8, 15], np.float32)


def shares(values, prior, centres=CENTRES):
    values = np.array([values], np.float32)
    count = values.shape[1]
    priors = np.repeat(np.array(prior, np.float32)[:, None], count, axis=1)
    contact = [[2, 2, 2 * (1 - priors[1]) ** 4], [0, 2, 2], [0, 0, 2]]
    return partial_volumes(values, centres[:, None, None], priors, contact)


def test_under_a_uniform_prior_boundaries_lie_about_halfway():
    labels = likeliest(shares([0, 3.4, 4.6, 8, 10.9, 12.1, 15], [1 / 3] * 3))
    assert labels.tolist() == [0, 0, 1, 1, 1, 2, 2]


def test_a_voxel_between_ventricle_and_white_matter_is_never_grey():
    found = shares(np.linspace(0, 15, 31), [0.49, 0.02, 0.49])
    assert 1 not in likeliest(found)
    assert found[2, [8, 22]] == pytest.approx([4 / 15, 11 / 15], abs=0.03)


def test_where_grey_is_as_bright_as_white_the_prior_decides():
    centres = np.array([0, 15, 15], np.float32)
    assert likeliest(shares([15], [0.01, 0.7, 0.29], centres)) == 1
    assert likeliest(shares([15], [0.01, 0.29, 0.7], centres)) == 2


@given(st.floats(-1e4, 1e4), st.tuples(*[st.floats(1e-3, 1)] * 3))
def test_shares_sum_to_one_and_one_is_over_half(value, prior):
    found = shares([value], np.divide(prior, sum(prior)))
    assert found.min() >= 0
    assert found.sum() == pytest.approx(1, abs=1e-5)
    assert found.max() > 0.5


@given(st.integers(0, 999))
def test_a_mixtures_density_is_the_integral_along_its_line(seed):
    value, first, second = np.random.default_rng(seed).normal(0, 2, (3, 2, 1))
    second += 3 * np.sign(second - first)

    def density(t):
        return np.exp(-np.square(value - first - t * (second - first)).sum() / 2)

    expected = [quad(density, *half)[0] for half in ((0, 0.5), (0.5, 1))]
    assert np.ravel(half_lines(value, first, second)[:2]) == pytest.approx(expected, abs=1e-3)


@given(st.integers(2, 6), st.integers(1, 3), st.integers(0, 99))
def test_one_class_fills_over_half_and_is_the_given_one(classes, channels, seed):
    rng = np.random.default_rng(seed)
    values, centres = rng.normal(0, 5, (channels, 50)), rng.normal(0, 5, (classes, channels, 1))
    model = values, centres, rng.dirichlet(np.ones(classes), 50).T, np.ones((classes, classes))
    assert partial_volumes(*model).max(axis=0).min() > 0.5
    labels = rng.integers(classes, size=50)
    assert np.array_equal(partial_volumes(*model, labels=labels).argmax(axis=0), labels)
