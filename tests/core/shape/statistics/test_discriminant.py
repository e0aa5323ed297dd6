import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapes import population
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import RepeatedStratifiedKFold

from anamode.core.shape.pca import Components, principal_components
from anamode.core.shape.population import aligned
from anamode.core.shape.statistics.discriminant import PREDICTIONS, lda_accuracy, leading_components


@settings(max_examples=3)
@given(st.integers(0, 1000), st.integers(3, 12), st.integers(4, 12))
def test_components_and_rule_are_fitted_inside_each_fold(seed, first, second):
    count = first + second
    groups = np.random.default_rng(seed).permutation(["a"] * first + ["b"] * second)
    components = principal_components(aligned(population(count, seed, noise=0.05), "none"))
    names, rows = [f"{n:02}" for n in range(count)], components.coordinates
    repeats, correct = PREDICTIONS // count, 0
    folds = RepeatedStratifiedKFold(
        n_splits=min(5, first, second), n_repeats=repeats, random_state=seed
    )
    for train, test in folds.split(rows, groups):
        pca = PCA().fit(rows[train])
        features = pca.transform(rows)[:, : leading_components(pca.explained_variance_, len(train))]
        lda = LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(features[train], groups[train])
        correct += np.sum(lda.predict(features[test]) == groups[test])
    found = lda_accuracy(components, names, groups == "b", np.ones((count, 1)), seed)
    assert found.overall == pytest.approx(correct / (repeats * count))


def test_groups_with_no_scatter_of_their_own_are_told_apart():
    components = Components(np.ones(1), np.repeat([[-1.0], [1.0]], 4, axis=0))
    assert (
        lda_accuracy(components, list("abcdefgh"), np.arange(8) > 3, np.ones((8, 1))).balanced == 1
    )
