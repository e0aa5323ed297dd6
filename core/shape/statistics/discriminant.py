"""How well shape tells two groups apart: cross-validated linear discriminant analysis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.shape.pca import Components

FOLDS = 5
# Small studies repeat the split, until about this many predictions have been made.
PREDICTIONS = 200
# Fewer than this in a group leave a fold with too few to train on.
MIN_GROUP = 3
# The leading components hold this share of the variance, with at most one for each few subjects.
_LEADING_VARIANCE = 0.999
_SUBJECTS_PER_COMPONENT = 3
# LDA drops a direction with no scatter within the groups, though it parts them best of all.
_JITTER = 1e-6


@dataclass(frozen=True)
class Accuracy:
    """The share of held-out subjects classified right, and its mean over the two groups.

    Chance is 0.5 for `balanced`, whatever the groups' sizes.
    """

    overall: float
    balanced: float


def leading_components(variances: Floats, subjects: int) -> int:
    """How many of these falling variances a test that inverts their covariance can afford."""
    enough = int(np.searchsorted(np.cumsum(variances), _LEADING_VARIANCE * variances.sum())) + 1
    return min(enough, max(subjects // _SUBJECTS_PER_COMPONENT, 1))


def lda_accuracy(
    components: Components, subjects: Sequence[str], second: Bools, nuisance: Floats, seed: int = 0
) -> Accuracy | None:
    """None if a group is too small. Covariates and components are fitted inside each fold."""
    from sklearn.model_selection import RepeatedStratifiedKFold

    smaller = int(np.bincount(second).min())
    if smaller < MIN_GROUP:
        return None
    by_name = np.argsort(subjects)
    coordinates, second, nuisance = (
        components.coordinates[by_name],
        second[by_name],
        nuisance[by_name],
    )
    coordinates += np.random.default_rng(0).normal(
        0, _JITTER * coordinates.std(), coordinates.shape
    )
    repeats, correct = max(PREDICTIONS // len(second), 1), np.zeros(len(second))
    folds = RepeatedStratifiedKFold(
        n_splits=min(FOLDS, smaller), n_repeats=repeats, random_state=seed % 2**32
    )
    for train, test in folds.split(coordinates, second):
        correct[test] += (_predict(coordinates, nuisance, second, train) == second)[test]
    correct /= repeats
    balanced = (correct[second].mean() + correct[~second].mean()) / 2
    return Accuracy(float(correct.mean()), float(balanced))


def _predict(coordinates: Floats, nuisance: Floats, second: Bools, train: Ints) -> Bools:
    """Every subject's group, with equal priors, fitted on `train`."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    adjusted = coordinates - nuisance @ np.linalg.lstsq(nuisance[train], coordinates[train])[0]
    adjusted -= adjusted[train].mean(axis=0)
    variances, axes = np.linalg.eigh(adjusted[train].T @ adjusted[train])
    features = adjusted @ axes[:, ::-1][:, : leading_components(variances[::-1], len(train))]
    lda = LinearDiscriminantAnalysis(priors=[0.5, 0.5], tol=_JITTER / 1000)
    return np.asarray(lda.fit(features[train], second[train]).predict(features))
