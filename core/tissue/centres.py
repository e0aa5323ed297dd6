"""From spectral classes to the intensities of the tissues themselves.

Clustering weighs classes by their size, so it would sooner halve a large tissue than give a class
to a small one, and mixed voxels pull its means together. Here each class is centred on its unmixed
voxels, and the histogram is checked for a valley between neighbouring classes.
"""

from dataclasses import replace

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.tissue.model import TissueModel
from anamode.core.tissue.patches import lowest, midmeans
from anamode.core.tissue.restoration import Restoration
from anamode.core.tissue.samples import Samples

# Two classes are clearly two tissues if the density halfway between them is under this share of
# the lower peak. The halves of one tissue give about 1.3.
CLEAR_VALLEY = 0.3
# Densities are counted within this share of the distance between two centres.
DENSITY_WINDOW = 1 / 6
# The halves of a Gaussian are 2.3 to 2.6 of their own deviations apart.
HALVES_GAP = 2.7
# Fluid is the most extreme this share of the middle of the brain, where the ventricles lie and
# leftover scalp does not. That is about 1 ml, less than anyone's ventricles.
FLUID_SHARE = 0.003
RAREST = 0.0005  # the same amount, as a share of the whole brain
# That extreme overshoots the fluid by a little noise: up to this share of the way to grey matter.
NEAR_FLUID = 0.12
# Fluid is taken to be dark unless the bright tail is this many times longer, as in a T2 scan. So
# bright vessels or a lesion in a T1 scan are not taken for it.
BRIGHT_FLUID_TAIL = 2.5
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
    central = samples.central
    lower, upper = np.quantile(samples.mixed, (0.25, 0.75), axis=1)
    darkest, brightest = np.quantile(central, (FLUID_SHARE / 2, 1 - FLUID_SHARE / 2), axis=1)
    tails = np.array([lower - darkest, (brightest - upper) / BRIGHT_FLUID_TAIL])
    spread = np.maximum(upper - lower, np.finfo(np.float32).tiny)
    bright, channel = np.unravel_index(np.argmax(tails / spread), tails.shape)
    inwards = -1 if bright else 1
    fluid = np.median(central[:, lowest(inwards * central[channel], FLUID_SHARE)], axis=1)
    # Ventricles that were set to zero stand for the darkest fluid that was measured.
    fluid = np.clip(fluid, *np.quantile(samples.mixed, (RAREST, 1 - RAREST), axis=1))
    # The fluid replaces the outermost class, unless that is as near to it as noise allows.
    outermost, next_in, _ = np.argsort(inwards * model.centres[:, channel]).tolist()
    centres = model.centres.copy()
    own, neighbour = inwards * (centres[[outermost, next_in], channel] - fluid[channel])
    if own > NEAR_FLUID * neighbour:
        centres[outermost] = fluid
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
