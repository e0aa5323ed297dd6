"""How well shape tells two groups apart: cross-validated linear discriminant analysis."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints

FOLDS = 5
# Small studies repeat the split, until about this many predictions have been made.
PREDICTIONS = 200
# Fewer than this in a group leave a fold with too few to train on.
MIN_GROUP = 3
# The leading components hold this share of the variance, with at most one for each few subjects.
_LEADING_VARIANCE = 0.999
_SUBJECTS_PER_COMPONENT = 3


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
    coordinates: Floats, second: Bools, nuisance: Floats, whose: Ints, seed: int = 0
) -> Accuracy | None:
    """Of shapes (N, R) of which some are in the `second` group; None if a group is too small.

    Each fold holds out whole individuals, which `whose` (N,) numbers from 0, and has its share of
    both groups. The `nuisance` (N, C) and the components are fitted inside each fold.
    """
    smaller = min(len(np.unique(whose[members])) for members in (second, ~second))
    if smaller < MIN_GROUP:
        return None
    shares, count = np.bincount(whose, second) / np.bincount(whose), min(FOLDS, smaller)
    random, correct = np.random.default_rng(seed), np.zeros(len(second))
    repeats = max(PREDICTIONS // len(second), 1)
    for _ in range(repeats):
        folds = (np.argsort(np.lexsort([random.random(len(shares)), shares])) % count)[whose]
        for test in folds == np.arange(count)[:, None]:
            correct[test] += (predicted(coordinates, second, nuisance, ~test) == second)[test]
    correct /= repeats
    balanced = (correct[second].mean() + correct[~second].mean()) / 2
    return Accuracy(float(correct.mean()), float(balanced))


def predicted(coordinates: Floats, second: Bools, nuisance: Floats, train: Bools) -> Bools:
    """Every shape's group by Fisher's rule with equal priors, fitted on `train`.

    The components are uncorrelated, so the rule's direction is the difference between the groups'
    means over each one's variance.
    """
    adjusted = coordinates - nuisance @ np.linalg.lstsq(nuisance[train], coordinates[train])[0]
    variances, axes = (a[..., ::-1] for a in np.linalg.eigh(adjusted[train].T @ adjusted[train]))
    leading = leading_components(variances, int(train.sum()))
    features = adjusted @ axes[:, :leading]
    first, other = (features[train & members].mean(axis=0) for members in (~second, second))
    return np.asarray(
        (features - (first + other) / 2) @ ((other - first) / variances[:leading]) > 0
    )
