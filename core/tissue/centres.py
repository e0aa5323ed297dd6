"""From spectral classes to the intensities of the tissues themselves.

Clustering weighs classes by their size, so it would sooner halve a large tissue than give a class
to a small one, and mixed voxels pull its means together. Here each class is centred on the median
of its unmixed voxels, and the histogram is checked for a valley between neighbouring classes.
"""

from dataclasses import replace

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.tissue.model import TissueModel
from anamode.core.tissue.restoration import Samples

# Two classes are distinct tissues if the density halfway between them is under the first of these
# shares of the lower peak, and are a continuum if it is over the second.
VALLEY = (0.7, 1.0)
# Densities are counted within this share of the distance between two centres.
DENSITY_WINDOW = 1 / 6
# Fluid is the farthest this share of the unmixed voxels in the middle of the brain, where the
# ventricles lie and leftover scalp does not. It is about 0.1% of the whole brain.
FLUID_SHARE = 0.005
# Fluid is taken to be dark unless the bright tail is this many times longer, as in a T2 scan. So
# bright vessels or a lesion in a T1 scan are not taken for it.
BRIGHT_FLUID_TAIL = 2.5
# A class under the first of these shares of an equal part of the brain is too scarce to hold its
# own median against its neighbour's mixtures; one over the second can.
SCARCE = (0.3, 0.42)
MOST_STEPS = 40
# Centres have settled when they move by less than this many within-class deviations.
SETTLED = 2e-3


def fit_model(samples: Samples, labels: Ints, classes: int) -> TissueModel:
    """The tissue model, given the spectral classes of `samples.pure`. Classes keep their order
    of intensity in the first channel."""
    centres = _medians(samples.pure, labels, np.zeros((classes, len(samples.pure))))
    model = TissueModel.of_classes(samples.pure, labels, centres)
    if classes > 2 and _shallowest_valley(model, samples.pure) > VALLEY[0]:
        model = _with_fluid(model, samples)

    # Blurred scans have no peaks to centre on. There the medians of all voxels are used, as other
    # classifiers' means are, unless a scarce class would be swamped.
    shares = np.bincount(model.labels(samples.mixed), minlength=classes) / samples.mixed.shape[1]
    trust = np.interp(shares.min() * classes, SCARCE, (0, 1))
    trust *= np.interp(_shallowest_valley(model, samples.mixed), VALLEY, (0, 1))
    centres = model.centres
    if trust > 0:
        centres = centres + trust * (_settle(model, samples.mixed).centres - centres)
    model = replace(model, centres=centres[np.argsort(centres[:, 0])])
    return TissueModel.of_classes(samples.mixed, model.labels(samples.mixed), model.centres)


def _medians(intensities: Floats, labels: Ints, fallback: Floats) -> Floats:
    """(classes, channels) medians; an empty class keeps its row of `fallback`."""
    centres = fallback.copy()
    for number in np.flatnonzero(np.bincount(labels)):
        centres[number] = np.median(intensities[:, labels == number], axis=1)
    return centres


def _settle(model: TissueModel, intensities: Floats, pinned: int | None = None) -> TissueModel:
    """k-medians from the model's centres, one of which may be held still."""
    for _ in range(MOST_STEPS):
        labels = model.labels(intensities)
        centres = _medians(intensities, labels, model.centres)
        if pinned is not None:
            centres[pinned] = model.centres[pinned]
        moved = np.abs((centres - model.centres) @ model.whitening.T).max()
        model = TissueModel.of_classes(intensities, labels, centres)
        if moved < SETTLED:
            break
    return model


def _shallowest_valley(model: TissueModel, intensities: Floats) -> float:
    """The largest ratio of the density between a class and its nearest to the lower peak."""
    points, whitened = model.points, model.whiten(intensities)
    labels = model.labels(intensities)
    ratios = []
    for own, point in enumerate(points):
        gaps = np.square(points - point).sum(axis=1)
        gaps[own] = np.inf
        other = int(gaps.argmin())
        members = whitened[:, (labels == own) | (labels == other)] - point[:, None]
        along = (points[other] - point) @ members / max(gaps[other], 1e-12)
        first, middle, second = (
            int(np.count_nonzero(np.abs(along - place) < DENSITY_WINDOW)) for place in (0, 0.5, 1)
        )
        ratios.append(middle / max(min(first, second), 1))
    return max(ratios)


def _with_fluid(model: TissueModel, samples: Samples) -> TissueModel:
    """The model with one class held on the fluid, and the others shared among the tissues."""
    central = samples.central
    lower, upper = np.quantile(samples.mixed, (0.25, 0.75), axis=1)
    darkest, brightest = np.quantile(central, (FLUID_SHARE, 1 - FLUID_SHARE), axis=1)
    tails = np.array([lower - darkest, (brightest - upper) / BRIGHT_FLUID_TAIL])
    spread = np.maximum(upper - lower, np.finfo(np.float32).tiny)
    bright, channel = np.unravel_index(np.argmax(tails / spread), tails.shape)
    extreme, bulk = (brightest, upper) if bright else (darkest, lower)
    # The extreme is fluid plus noise; the voxels in the third of the tail nearest to it are fluid.
    limit, outwards = (2 * extreme[channel] + bulk[channel]) / 3, 1 if bright else -1
    members = outwards * (central[channel] - limit) >= 0
    fluid_class = int(np.argmax(outwards * model.centres[:, channel]))
    centres = model.centres.copy()
    if members.any():
        fluid = np.median(central[:, members], axis=1)
        if outwards * (fluid[channel] - centres[fluid_class, channel]) > 0:
            centres[fluid_class] = fluid
    return _settle(replace(model, centres=centres), samples.pure, pinned=fluid_class)
