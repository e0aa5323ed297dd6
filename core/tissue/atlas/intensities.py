"""The pure intensity of each tissue at each place in a head, as the warped atlas shows it."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.image.lattice import blurred
from anamode.core.tissue.atlas import CSF, GREY, PURE_GROUPS, WHITE, Atlas
from anamode.core.tissue.atlas.warping import AtlasFit

# A voxel's say in a group's intensity is its probability to this power.
CERTAINTY = 4
# It has less if its likelihood ratio is under this, as in a lesion.
UNUSUAL = 0.3
# Narrow ventricles are mostly mixed with their walls, so CSF is read this far into their core.
# In wide ones that is out in the noise, so it stays within this share of the way from their peak
# to the cortex.
CORE_SHARE, CORE_REACH, MODE_STEPS = 0.02, 0.12, 10
# Real tissue is uneven: its scatter is at least this share of the gap between grey and white.
LEAST_SCATTER = 0.15
# Pure intensities follow the voxels within about this many mm, held back by this share of them.
LOCAL_BLUR, LOCAL_INERTIA, LOCAL_STEPS = 12.0, 0.1, 3
# The warp is uncertain by about this many mm, for this share of the prior.
MISFIT_BLUR, MISFIT_SHARE = 3.0, 0.1
LEAST_PRIOR = 1e-3
# The atlas's CSF takes in the meninges and the vessels too, so this share of it is counted.
CSF_SHARE = 0.3


@dataclass(frozen=True)
class Intensities:
    """What each group of the atlas looks like in one scan.

    Attributes:
        centres: (groups, channels) the pure intensities.
        pure: (3, channels) those of the ventricles, the cortex and the cerebral white matter.
        deviations: (channels,) the scatter about them.
    """

    centres: Floats
    pure: Floats
    deviations: Floats


def measure_groups(fit: AtlasFit, atlas: Atlas, blurs: Floats) -> Intensities:
    """Each group's median among the voxels that the atlas is sure of.

    `blurs` (channels,) raises the scatter of channels whose voxels are longer than the first's.
    """
    ventricles, cortex, white = map(atlas.group_names.index, PURE_GROUPS)
    known, inner = (fit.values != 0).all(axis=0), fit.priors[:, ventricles] > 0.9
    # Skull stripping may have set the ventricles to 0, which is then the intensity of CSF.
    measured = np.flatnonzero(known | inner if 2 * known[inner].sum() < inner.sum() else known)
    values, priors = fit.values[:, measured], fit.priors[measured].T

    def quantile(group: int, share: float) -> Floats:
        sure = np.flatnonzero(priors[group] > priors[group].max() / 3)
        sure = sure[:: 1 + len(sure) // 20_000]
        usual = np.minimum(fit.ratios[measured[sure], group] / UNUSUAL, 1)
        weights = priors[group, sure] ** CERTAINTY * usual + 1e-9
        return np.array([_quantile(channel[sure], weights, share) for channel in values])

    # A group that is out of view takes the intensity of its tissue.
    seen = priors.max(axis=1) > 0.2
    like = np.where(
        seen, np.arange(len(seen)), np.take([white, ventricles, cortex, white], atlas.group_tissues)
    )
    centres = np.array([quantile(group, 0.5) for group in like])
    dark = centres[ventricles] < centres[white]
    core = np.where(dark, quantile(ventricles, CORE_SHARE), quantile(ventricles, 1 - CORE_SHARE))
    gaps = np.abs(centres[white] - centres[cortex])
    spread = (quantile(white, 0.75) - quantile(white, 0.25)) / 1.35
    deviations = np.maximum(
        np.maximum(LEAST_SCATTER * gaps, spread), np.abs(centres).max(axis=0) / 200
    )
    sure = priors[ventricles] > priors[ventricles].max() / 3
    peak = _nearest_mode(values[:, sure], core, deviations / 2)
    reach = CORE_REACH * np.abs(centres[cortex] - peak)
    centres[atlas.group_tissues == CSF] = np.clip(core, peak - reach, peak + reach)
    return Intensities(centres, centres[[ventricles, cortex, white]], deviations * blurs)


def tissue_priors(fit: AtlasFit, atlas: Atlas) -> Floats:
    """(3, a, b, c) the probabilities of CSF, grey and white matter on the fit's lattice."""
    members = np.equal.outer((CSF, GREY, WHITE), atlas.group_tissues).astype(np.float32)
    priors = fit.on_lattice(members @ fit.priors.T)
    priors[0] += np.maximum(1 - priors.sum(axis=0), 0)  # what a mask holds beyond the brain
    priors += MISFIT_SHARE * blurred(priors, MISFIT_BLUR / fit.lattice.spacing) + LEAST_PRIOR
    priors[0] *= CSF_SHARE
    priors /= priors.sum(axis=0)
    return priors


def local_centres(fit: AtlasFit, atlas: Atlas, intensities: Intensities) -> Floats:
    """(2, channels, a, b, c) the pure intensities of grey and white matter on the fit's lattice.

    They are those of the groups that the atlas expects there, moved towards the voxels nearby.
    """
    fields, spacing = [], fit.lattice.spacing
    for tissue in (GREY, WHITE):
        members, usual = atlas.group_tissues == tissue, intensities.pure[tissue - 1]
        priors, offsets = fit.priors[:, members], intensities.centres[members] - usual
        sums = fit.on_lattice(np.vstack([priors.sum(axis=1), (priors @ offsets).T]))
        sums += MISFIT_SHARE * blurred(sums, MISFIT_BLUR / spacing)
        field = sums[1:] / (sums[0] + LEAST_PRIOR) + usual.astype(np.float32)[:, None, None, None]
        gap = np.linalg.norm((intensities.pure[2] - intensities.pure[1]) / intensities.deviations)
        for _ in range(LOCAL_STEPS):
            residuals = fit.values - field.reshape(len(field), -1)[:, fit.places]
            scores = np.square(residuals / intensities.deviations[:, None]).sum(axis=0)
            weights = priors.sum(axis=1) ** 2 * np.exp(
                -0.5 * np.minimum(scores / max(gap / 4, 1) ** 2, 50)
            )
            sums = blurred(
                fit.on_lattice(np.vstack([weights, weights * residuals])), LOCAL_BLUR / spacing
            )
            field += sums[1:] / (sums[0] + LOCAL_INERTIA * weights.mean())
        fields.append(field)
    return np.array(fields)


def _nearest_mode(values: Floats, start: Floats, widths: Floats) -> Floats:
    """The peak of the density of (channels, n) values that lies uphill of `start`: mean shift.

    Mixed voxels alone make a slope with no peak, so it climbs no more than three `widths`.
    """
    peak = start
    for _ in range(MODE_STEPS):
        scores = np.square((values.T - peak) / widths).sum(axis=1)
        peak = np.average(values, axis=1, weights=np.exp((scores.min() - scores) / 2))
    return np.clip(peak, start - 3 * widths, start + 3 * widths)


def _quantile(values: Floats, weights: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
