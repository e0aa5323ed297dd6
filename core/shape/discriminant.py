"""How well shape tells two groups apart: cross-validated linear discriminant analysis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import RepeatedStratifiedKFold

from anamode.core.arrays import Floats, Ints
from anamode.core.resources import thread_stream
from anamode.core.shape.groups import Design, leading_components
from anamode.core.shape.pca import Components

FOLDS = 5
# Small studies repeat the split, until about this many predictions have been made.
PREDICTIONS = 200
# Fewer than this in a group leave a fold with too few to train on.
MIN_GROUP = 3


@dataclass(frozen=True)
class Accuracy:
    """The share of held-out subjects classified right, and its mean over the two groups.

    Chance is 0.5 for `balanced`, whatever the groups' sizes.
    """

    overall: float
    balanced: float


def lda_accuracy(
    components: Components, subjects: Sequence[str], design: Design, seed: int = 0
) -> Accuracy | None:
    """None if a group is too small. Covariates and components are fitted inside each fold."""
    by_name = np.argsort(subjects)
    second, nuisance = design.second[by_name], design.nuisance[by_name]
    smaller = int(np.bincount(second).min())
    if smaller < MIN_GROUP:
        return None
    coordinates = components.coordinates[by_name]
    repeats = max(PREDICTIONS // len(second), 1)
    splits = RepeatedStratifiedKFold(
        n_splits=min(FOLDS, smaller), n_repeats=repeats, random_state=seed % 2**32
    )
    correct = np.zeros(len(second))
    folds = list(splits.split(coordinates, second))
    reduced = thread_stream(lambda fold: _features(coordinates, nuisance, fold[0]), folds)
    for (train, test), features in zip(folds, reduced, strict=True):
        lda = LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(features[train], second[train])
        correct[by_name[test]] += lda.predict(features[test]) == second[test]
    correct /= repeats
    balanced = (correct[design.second].mean() + correct[~design.second].mean()) / 2
    return Accuracy(float(correct.mean()), float(balanced))


def _features(coordinates: Floats, nuisance: Floats, train: Ints) -> Floats:
    """Every subject, less the covariates and in the leading components, both fitted on `train`."""
    adjusted = coordinates - nuisance @ np.linalg.lstsq(nuisance[train], coordinates[train])[0]
    variances, axes = np.linalg.eigh(adjusted[train].T @ adjusted[train])
    return np.asarray(adjusted @ axes[:, -leading_components(variances[::-1], len(train)) :])
