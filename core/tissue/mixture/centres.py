"""From spectral classes to the intensities of the tissues themselves.

Clustering weighs classes by their size, so it would sooner halve a large tissue than give a class
to a small one, and mixed voxels pull its means together. Here each class is centred on its unmixed
voxels, and the histogram is checked for a valley between neighbouring classes.
"""

from dataclasses import replace

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.tissue.mixture.fluid import find_fluid
from anamode.core.tissue.mixture.model import TissueModel
from anamode.core.tissue.restoration import Restoration
from anamode.core.tissue.restoration.patches import lowest, midmeans
from anamode.core.tissue.restoration.samples import Samples

# Two classes are clearly two tissues if the density halfway between them is under this share of
# the lower peak. The halves of one tissue give about 1.3.
CLEAR_VALLEY = 0.3
# Densities are counted within this share of the distance between two centres.
DENSITY_WINDOW = 1 / 6
# The halves of a Gaussian are 2.3 to 2.6 of their own deviations apart.
HALVES_GAP = 2.7
# The extreme taken for fluid overshoots it by a little noise: up to this share of the way to the
# next class.
NEAR_FLUID = 0.12
# Between these levels of unevenness, tissues go from having one pure intensity to having none.
# Simulated 1 mm scans measure under 0.01, and real ones 0.02 to 0.04.
UNEVEN = (0.015, 0.025)
# Between these shares of an equal part of the brain, a class goes from too scarce to hold its own
# median against its neighbour's mixtures to able to. With three classes they are 8% and 11.5%.
SCARCE = (0.24, 0.345)
MOST_STEPS = 40
# Centres have settled when they move by less than this many within-class deviations.
SETTLED = 2e-3


def model_of(intensities: Floats, labels: Ints, classes: int) -> TissueModel:
    """The model of labelled (channels, n) intensities, in order of the first channel."""
    centres = np.array(
        [midmeans(intensities[:, labels == number], 1 / 4) for number in range(classes)], float
    )
    return _in_order(TissueModel.of_classes(intensities, labels, centres))


def are_distinct(model: TissueModel, intensities: Floats) -> bool:
    """Whether a clear valley in the histogram parts every class from the one nearest to it."""
    points, whitened = model.points, model.whiten(intensities)
    labels = model.labels(intensities)
    for own, point in enumerate(points):
        gaps = np.square(points - point).sum(axis=1)
        gaps[own] = np.inf
        other = int(gaps.argmin())
        members = whitened[:, (labels == own) | (labels == other)] - point[:, None]
        along = (points[other] - point) @ members / max(gaps[other], 1e-12)
        first, middle, second = (
            int(np.count_nonzero(np.abs(along - place) < DENSITY_WINDOW)) for place in (0, 0.5, 1)
        )
        if middle >= CLEAR_VALLEY * min(first, second):
            return False
    return True


def halves_a_tissue(model: TissueModel, restored: Restoration) -> bool:
    """Whether two centres are as close as the halves of one even tissue, split by noise alone."""
    gaps = np.linalg.norm(model.points[:, None] - model.points, axis=2)
    closest = gaps[np.triu_indices(len(gaps), 1)].min()
    return bool(closest < HALVES_GAP and restored.unevenness < UNEVEN[0])


def as_three_tissues(model: TissueModel, restored: Restoration) -> TissueModel:
    """Three classes, made into fluid and two tissues if they are not that already."""
    samples = restored.samples
    model = _with_fluid(model, samples)

    # Uneven tissue has no one pure intensity. There every class takes the median of all its voxels,
    # which is near where FAST puts it, unless a scarce class would be swamped.
    counts = np.bincount(model.labels(samples.mixed), minlength=3)
    trust = np.interp(restored.unevenness, UNEVEN, (0, 1))
    trust *= np.interp(counts.min() / counts.mean(), SCARCE, (0, 1))
    if trust > 0:
        shift = _settle(model, samples.mixed).centres - model.centres
        model = replace(model, centres=model.centres + trust * shift)
    return _in_order(model)


def _in_order(model: TissueModel) -> TissueModel:
    return replace(model, centres=model.centres[np.argsort(model.centres[:, 0])])


def _settle(model: TissueModel, intensities: Floats, held: int | None = None) -> TissueModel:
    """k-medians from the model's centres, one of which may be held where it is."""
    for _ in range(MOST_STEPS):
        labels, centres = model.labels(intensities), model.centres.copy()
        for number in range(len(centres)):
            members = np.compress(labels == number, intensities, axis=1)
            if number != held and members.size:
                centres[number] = np.median(members, axis=1)
        moved = np.abs((centres - model.centres) @ model.whitening.T).max()
        model = replace(model, centres=centres)
        if moved < SETTLED:
            break
    return model


def _misfit(model: TissueModel, intensities: Floats) -> float:
    """Mean whitened distance from a voxel to its class's centre."""
    residuals = model.whiten(intensities) - model.points.T[:, model.labels(intensities)]
    return float(np.linalg.norm(residuals, axis=0).mean())


def _with_fluid(model: TissueModel, samples: Samples) -> TissueModel:
    """The model with one class held on the fluid, and the others shared among the tissues."""
    fluid, centres = find_fluid(samples), model.centres.copy()
    channel = fluid.channel
    outermost, next_in, _ = np.argsort(fluid.inwards * centres[:, channel]).tolist()
    # The fluid replaces the outermost class, unless that is as near to it as noise allows.
    if fluid.intensities is not None:
        distances = centres[[outermost, next_in], channel] - fluid.intensities[channel]
        own, neighbour = fluid.inwards * distances
        if own > NEAR_FLUID * neighbour:
            centres[outermost] = fluid.intensities
    # If a class has gone to mixtures with the fluid, the two tissues share the last one, and only
    # a fresh start from the two halves of the voxels parts them.
    halved, darker = centres.copy(), lowest(samples.pure[channel], 0.5)
    if not darker.all():
        halves = [np.median(samples.pure[:, half], axis=1) for half in (darker, ~darker)]
        halved[np.arange(3) != outermost] = halves
    trials = (
        _settle(replace(model, centres=c), samples.pure, outermost) for c in (centres, halved)
    )
    model = min(trials, key=lambda trial: _misfit(trial, samples.pure))
    return TissueModel.of_classes(samples.pure, model.labels(samples.pure), model.centres)
