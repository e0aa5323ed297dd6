import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from anamode.core.shape.statistics.discriminant import lda_accuracy, leading_components, predicted


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(3, 12), st.integers(4, 12))
def test_the_rule_is_scikit_learns_fitted_on_the_training_shapes_alone(seed, first, other):
    count = first + other
    rows = np.random.default_rng(seed).normal(size=(count + 50, 9)) * np.arange(1, 10)
    train, second = np.arange(count + 50) < count, np.arange(count + 50) >= first
    pca = PCA().fit(rows[train])
    features = pca.transform(rows)[:, : leading_components(pca.explained_variance_, count)]
    lda = LinearDiscriminantAnalysis(solver="svd", priors=[0.5, 0.5])
    expected = lda.fit(features[train], second[train]).predict(features)
    np.testing.assert_array_equal(predicted(rows, second, np.ones((len(rows), 1)), train), expected)


def test_groups_with_no_scatter_of_their_own_are_told_apart():
    rows, second = np.repeat([[-1.0], [1.0]], 4, axis=0), np.arange(8) > 3
    assert lda_accuracy(rows, second, np.ones((8, 1)), np.arange(8)).balanced == 1


def test_no_individual_is_recognised_by_its_own_replicates():
    whose, scores = np.repeat(np.arange(20), 4), []
    for seed in range(10):
        rows = np.random.default_rng(seed).normal(size=(20, 40))[whose]
        scores.append(lda_accuracy(rows, whose % 2 == 1, np.ones((80, 1)), whose).balanced)
    assert 0.35 < np.mean(scores) < 0.6
