"""Finding CSF, grey matter and white matter in any contrast, without an atlas."""

from dataclasses import replace

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError
from anamode.core.tissue.mixture import anatomy
from anamode.core.tissue.mixture.fitting import Mixture, fit_mixture
from anamode.core.tissue.mixture.model import TissueModel
from anamode.core.tissue.restoration.samples import Samples
from anamode.core.tissue.spectral.cells import class_means, coarsen, group_voxels

NAMES = ("CSF", "grey matter", "white matter")
# The strata of the fit end at these ranks of roughness.
STRATA = (anatomy.FLATTEST, anatomy.FLAT)
# The histogram has this many cells in one channel, and more in several. It reaches this many
# standard deviations. Whatever lies beyond is an outlier, and need not be told from any other.
CELLS, REACH = 128, 30
# Masks differ at their edge, so this outer share of the voxels counts for less and less.
OUTER_SHARE = 0.5
# In the fit, the ventricles count as this share of the brain.
VENTRICLE_WEIGHT = 0.08
# Grey and white matter lie at about these ranks of intensity, counted from the side of CSF.
TYPICAL_RANKS = (0.45, 0.85)
# The fit from the spectral classes is preferred if it raises a voxel's log likelihood by this much.
CLEAR_GAIN = 0.1


def find_tissues(samples: Samples, classes: Floats) -> TissueModel:
    """The model of CSF, grey and white matter, in that order.

    It is fitted from the proportions of a typical brain, and from the (3, channels) centres of the
    spectral `classes`, which may have split one tissue and merged the other two.
    """
    ventricles, direction = anatomy.find_ventricles(samples)
    order = np.argsort(direction @ samples.intensities)
    windows = (
        order[int((r - 0.1) * len(order)) : int((r + 0.1) * len(order))] for r in TYPICAL_RANKS
    )
    tissues = [np.median(samples.intensities[:, window], axis=1) for window in windows]
    starts = [
        np.array([ventricles.mean(axis=1), *tissues]),
        classes[np.argsort(classes @ direction)],
    ]
    fits = _fits(samples, ventricles, starts)
    models = [TissueModel.of_scatter(fit.centres, fit.covariance) for fit in fits]
    csf, second, _ = models[0].points
    if (
        np.linalg.norm(models[0].whiten(fits[1].centres.T)[:, 0] - csf)
        > np.linalg.norm(second - csf) / 2
    ):
        del models[1]  # its CSF has left the ventricles
    elif fits[1].log_likelihood > fits[0].log_likelihood + CLEAR_GAIN:
        models.reverse()
    faults = []
    for model in models:
        named = replace(model, centres=model.centres[[0, 2, 1]])
        named = named if anatomy.is_reversed(model, samples) else model
        faults.append(anatomy.why_not_tissues(named, samples))
        if not faults[-1]:
            return named
    raise AnamodeError(faults[0])


def _fits(samples: Samples, csf: Floats, starts: list[Floats]) -> list[Mixture]:
    """The fit from each of the (3, channels) `starts`, given (channels, n) values of pure CSF."""
    both, count = np.hstack([samples.intensities, csf]), len(samples.roughness)
    low, high = np.quantile(both[:, ::8], (0.16, 0.84), axis=1)
    scale = np.where(high > low, (high - low) / 2, both.std(axis=1) + 1e-30)
    scaled = np.clip((both - low[:, None]) / scale[:, None], -REACH, REACH)
    # Cells are finest where the tissues are, and stand at the mean of their voxels.
    fine = group_voxels(np.arcsinh(scaled).astype(np.float32), clip=False)
    cells = coarsen(fine, CELLS * min(len(both), 3) ** 2)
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
