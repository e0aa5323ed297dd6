"""Finding CSF, grey matter and white matter in any contrast, without an atlas.

The histogram alone does not say which tissue is which, and CSF may be too scarce to show in it. Two
facts of anatomy do: the ventricles lie in the middle of the brain and hold its most extreme
intensities, and white matter lies deeper than grey.
"""

from dataclasses import replace

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError
from anamode.core.tissue.mixture.fitting import Mixture, fit_mixture
from anamode.core.tissue.mixture.model import TissueModel
from anamode.core.tissue.restoration.patches import lowest
from anamode.core.tissue.restoration.samples import Samples
from anamode.core.tissue.spectral.cells import class_means, coarsen, group_voxels

NAMES = ("CSF", "grey matter", "white matter")
# The strata of the fit end at these ranks of roughness.
STRATA = (0.2, 0.5)
# The histogram has this many cells for each of the first three channels, and reaches this many
# standard deviations. Whatever lies beyond is an outlier, and need not be told from any other.
CELLS, REACH = 128, 30
# Masks differ at their edge, so this outer share of the voxels counts for less and less.
OUTER_SHARE = 0.5
# The share of the voxels, nearest the centre, that takes in the lateral ventricles and no scalp.
CENTRAL_SHARE = 0.25
# The most extreme this share of them is CSF. That is about 1 ml, less than anyone's ventricles.
VENTRICLE_SHARE = 0.003
SULCAL_SHARE = 0.03  # of the whole brain
# In the fit, those voxels count as this share of the brain.
VENTRICLE_WEIGHT = 0.08
# Grey and white matter lie at about these ranks of intensity, counted from the side of CSF.
TYPICAL_RANKS = (0.45, 0.85)
# The fit from the spectral classes is preferred if it raises a voxel's log likelihood by this much.
CLEAR_GAIN = 0.1
# A class is a lesion if its pure voxels fill under this share of the brain and lie together: their
# median squared distance from their middle is 2 or more for a tissue, in the brain's variances.
LESION_SHARE, LESION_SPREAD = 0.1, 1.0
# The halves of one Gaussian are about this many of their own deviations apart.
LEAST_GAP = 2.5
# Under this gap, a grey class of less than this share of the white one is only its tail.
CLEAR_GAP, LEAST_GREY = 5.0, 0.6
# If under this share of such a class is flat, it is only the edge of the other.
LEAST_FLAT = 0.2


def find_tissues(samples: Samples, classes: Floats) -> TissueModel:
    """The model of CSF, grey and white matter, in that order.

    It is fitted from the proportions of a typical brain, and from the (3, channels) centres of the
    spectral `classes`, which may have split one tissue and merged the other two.
    """
    ventricles, direction = _ventricles(samples)
    order = np.argsort(direction @ samples.intensities)
    windows = (
        order[int((r - 0.1) * len(order)) : int((r + 0.1) * len(order))] for r in TYPICAL_RANKS
    )
    tissues = [np.median(samples.intensities[:, window], axis=1) for window in windows]
    starts = [
        np.array([ventricles.mean(axis=1), *tissues]),
        classes[np.argsort(classes @ direction)],
    ]
    fits = fit_tissues(samples, ventricles, starts)
    models = [TissueModel.of_scatter(fit.centres, fit.covariance) for fit in fits]
    if fits[1].log_likelihood > fits[0].log_likelihood + CLEAR_GAIN:
        models.reverse()
    faults = []
    for model in models:
        named = replace(model, centres=model.centres[[0, 2, 1]])
        named = named if _is_reversed(model, samples) else model
        faults.append(_fault(named, samples))
        if not faults[-1]:
            return named
    raise AnamodeError(faults[0])


def fit_tissues(samples: Samples, csf: Floats, starts: list[Floats]) -> list[Mixture]:
    """The fit from each of the (3, channels) `starts`, given (channels, n) values of pure CSF."""
    both, count = np.hstack([samples.intensities, csf]), len(samples.roughness)
    low, high = np.quantile(both[:, ::8], (0.16, 0.84), axis=1)
    scale = np.where(high > low, (high - low) / 2, both.std(axis=1) + 1e-30)
    scaled = np.clip((both - low[:, None]) / scale[:, None], -REACH, REACH)
    # Cells are finest where the tissues are, and stand at the mean of their voxels.
    fine = group_voxels(np.arcsinh(scaled).astype(np.float32), clip=False)
    cells = coarsen(fine, CELLS * min(len(both), 3))
    index = cells.index[fine.index]
    values = class_means(scaled, np.ones(len(index)), index).T
    within = (scaled - values[:, index])[:, np.abs(scaled).max(axis=0) < 3]
    rounding = within @ within.T / within.shape[1]
    counts = np.bincount(
        np.searchsorted(STRATA, samples.roughness) * len(cells) + index[:count],
        np.minimum((1 - samples.remoteness) / OUTER_SHARE, 1),
        (len(STRATA) + 1) * len(cells),
    ).reshape(-1, len(cells))
    known = np.bincount(index[count:], None, len(cells)) * VENTRICLE_WEIGHT * count / csf.shape[1]
    fits = (
        fit_mixture(values, rounding, counts.astype(float), known, (s - low) / scale)
        for s in starts
    )
    units = np.outer(scale, scale)
    return [
        replace(f, centres=f.centres * scale + low, covariance=f.covariance * units) for f in fits
    ]


def _ventricles(samples: Samples) -> tuple[Floats, Floats]:
    """(channels, n) intensities in the ventricles, and the (channels,) direction away from them.

    Three signs tell whether they are dark or bright. White matter, at the other extreme, fills the
    middle of the brain and the flattest patches; and mixtures with CSF lengthen the histogram's
    tail. They are then found in the channel in which they stand out most.
    """
    # Quantiles are the medians of those of 27 blocks, so that no lesion sways them.
    blocks = (3 ** np.arange(3)) @ np.digitize(samples.positions, (-0.5, 0.5))
    parts = (samples.intensities[:, blocks == block] for block in np.unique(blocks))
    shares = (0.05, 0.25, 0.5, 0.75, 0.95)
    low, lower, median, upper, high = np.median([np.quantile(p, shares, 1) for p in parts], axis=0)
    central = samples.medians[:, samples.remoteness < CENTRAL_SHARE]
    darkest, middle, brightest = np.quantile(
        central, (VENTRICLE_SHARE / 2, 0.5, 1 - VENTRICLE_SHARE / 2), axis=1
    )
    flattest = np.median(samples.medians[:, samples.roughness < STRATA[0]], axis=1)
    # Keeps the ratios finite for an image of very few values.
    least = np.ptp(samples.intensities, axis=1) / 1e6 + (high - low) / 1000 + 1e-30
    spread, skew = upper - lower + least, (high - upper + least) / (lower - low + least)
    # No one lesion counts for more than the quartiles do.
    middle, flattest = np.clip((np.array([middle, flattest]) - median) / spread, -0.5, 0.5)
    # With these weights, T1 scans measure 0.2 or more and T2 scans -0.6 or less.
    evidence = middle + flattest / 2 - np.log(skew) / 4
    dark = evidence > -0.1
    channel = int(np.argmax(np.where(dark, lower - darkest, brightest - upper) / spread))
    direction = np.eye(len(dark))[channel] * (1 if dark[channel] else -1)
    ventricles = central[:, lowest(direction @ central, VENTRICLE_SHARE)]
    anywhere = samples.intensities[:, lowest(direction @ samples.intensities, SULCAL_SHARE)]
    # A slice or a slab may miss the ventricles, and then has its purest CSF at the surface.
    reach, farthest = (direction @ (median - np.median(v, axis=1)) for v in (ventricles, anywhere))
    return ventricles if reach > farthest / 2 else anywhere, direction


def _fault(model: TissueModel, samples: Samples) -> str:
    """Why these classes are not grey and white matter; "" if they may be."""
    if _has_lesion(model, samples):
        return (
            "a lesion or an artefact stands out more than grey matter does from white, and would "
            "take a class. Mask it out, or add a channel with more contrast between the two."
        )
    gap = np.linalg.norm(model.points[2] - model.points[1])
    labels = model.labels(samples.intensities)
    _, grey, white = np.bincount(labels, minlength=3)
    scarce = grey < LEAST_GREY * white
    if scarce and np.sum(samples.roughness[labels == 1] < STRATA[-1]) < LEAST_FLAT * grey:
        return (
            "grey and white matter cannot be told apart: they are one class, and another holds "
            "only their edge against CSF. Give a scan with more contrast, such as a T1."
        )
    if gap < (CLEAR_GAP if scarce else LEAST_GAP):
        return (
            f"grey and white matter cannot be told apart: their intensities differ by {gap:.1f} "
            "times the scatter within them. Give a scan with more contrast, such as a T1."
        )
    return ""


def _has_lesion(model: TissueModel, samples: Samples) -> bool:
    """Whether either class but CSF has gone to a small, compact region."""
    whitened, gap = model.whiten(samples.intensities), np.diff(model.points[1:], axis=0)
    for point in model.points[1:]:
        pure = np.square(whitened.T - point).sum(axis=1) <= np.square(gap).sum() / 16
        if 0 < pure.mean() < LESION_SHARE:
            offsets = samples.positions.T[pure] - np.median(samples.positions.T[pure], axis=0)
            if np.median(np.square(offsets).sum(axis=1)) < LESION_SPREAD:
                return True
    return False


def _is_reversed(model: TissueModel, samples: Samples) -> bool:
    """Whether white matter is the tissue nearer to CSF in intensity, as in FLAIR and in infants.

    It is then the deeper of the two, and is far more like grey matter than like CSF.
    """
    flat = samples.roughness < STRATA[-1]
    labels, remoteness = model.labels(samples.intensities[:, flat]), samples.remoteness[flat]
    depths = np.bincount(labels, 1 - remoteness, 3) / np.maximum(np.bincount(labels, None, 3), 1)
    csf, second, third = model.points
    distinct = np.linalg.norm(second - csf) > 1.9 * np.linalg.norm(second - third)
    return bool(depths[1] > depths[2] and (distinct or len(csf) > 1))
