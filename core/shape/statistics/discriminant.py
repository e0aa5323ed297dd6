"""How well shape tells two groups apart: cross-validated linear discriminant analysis.

The folds and the rule are those of scikit-learn's `RepeatedStratifiedKFold` and
`LinearDiscriminantAnalysis`, whose import would take three quarters of the command's time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.resources import thread_map
from anamode.core.shape.pca import Components
from anamode.core.shape.statistics.groups import Design, leading_components

FOLDS = 5
# Small studies repeat the split, until about this many predictions have been made.
PREDICTIONS = 200
# Fewer than this in a group leave a fold with too few to train on.
MIN_GROUP = 3
# Of the greatest variance: keeps a direction that parts the groups and has no scatter within them.
_RIDGE = 1e-12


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
    folds = list(_held_out(second, min(FOLDS, smaller), repeats, seed))
    guesses = thread_map(lambda test: _predict(coordinates, nuisance, second, ~test), folds)
    correct = np.zeros(len(second))
    correct[by_name] = np.sum(np.array(folds) & (np.array(guesses) == second), axis=0) / repeats
    balanced = (correct[design.second].mean() + correct[~design.second].mean()) / 2
    return Accuracy(float(correct.mean()), float(balanced))


def _held_out(second: Bools, folds: int, repeats: int, seed: int) -> Iterator[Bools]:
    """Each fold's test subjects, with the groups in proportion."""
    random, numbers = np.random.RandomState(seed % 2**32), np.empty(len(second), int)
    leading = second == second[0]
    dealt = np.split(np.arange(len(second)) % folds, [np.count_nonzero(leading)])
    for _ in range(repeats):
        numbers[leading], numbers[~leading] = (random.permutation(np.sort(hand)) for hand in dealt)
        yield from numbers == np.arange(folds)[:, None]


def _predict(coordinates: Floats, nuisance: Floats, second: Bools, train: Bools) -> Bools:
    """Every subject's group, by Fisher's rule with equal priors, fitted on `train`."""
    adjusted = coordinates - nuisance @ np.linalg.lstsq(nuisance[train], coordinates[train])[0]
    variances, axes = np.linalg.eigh(adjusted[train].T @ adjusted[train])
    features = adjusted @ axes[:, -leading_components(variances[::-1], int(train.sum())) :]
    means = np.array([features[train & (second == side)].mean(axis=0) for side in (False, True)])
    within = (features - means[second.astype(int)])[train]
    scatter = within.T @ within + _RIDGE * variances[-1] * np.eye(features.shape[1])
    direction = np.linalg.lstsq(scatter, means[1] - means[0])[0]
    return np.asarray((features - means.mean(axis=0)) @ direction > 0)
