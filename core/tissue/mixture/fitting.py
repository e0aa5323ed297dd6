"""The partial-volume model of a brain's histogram, and its fit.

A voxel is one pure tissue, or a mixture in any shares of two that are neighbours in intensity, or
none of these. With shares f of the tissues, its intensities are Gaussian about Σ fₖ μₖ with one
covariance; an outlier's are uniform. Expectation maximisation raises

    Σ over voxels of  log( Σ over f of  p(f) N(intensities | f)  +  the outliers' density )

plus a Beta prior that holds the two kinds of mixture about equally common. Without it, either can
stand in for grey matter and push its centre aside. The prior p(f) belongs to the voxel's stratum,
and is fitted too, so flat patches can be mostly pure and rough ones mostly mixed.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats

TISSUES = 3
# The shares of a mixture are taken at this many even steps.
SHARE_STEPS = 10
# The Beta prior is worth this share of a stratum's voxels, for each kind of mixture.
BALANCE = 0.2
# The outliers' density in one channel, and the factor for each further one.
OUTLIER_DENSITY, FURTHER_DENSITY = 0.01, 0.3
# No deviation is under this share of the whole image's, so that noiseless or duplicated channels
# can be fitted.
LEAST_DEVIATION = 0.04
MOST_STEPS, SETTLED = 200, 1e-4


@dataclass(frozen=True)
class Mixture:
    """A fitted model.

    Attributes:
        centres: (3, channels) the pure tissues' intensities.
        covariance: (channels, channels) the scatter about them.
        log_likelihood: The mean for a voxel.
    """

    centres: Floats
    covariance: Floats
    log_likelihood: float


def fit_mixture(
    values: Floats, rounding: Floats, counts: Floats, known_csf: Floats, start: Floats
) -> Mixture:
    """Fit the model to a histogram.

    Args:
        values: (channels, cells) intensities, in standard deviations of the image.
        rounding: (channels, channels) the covariance of voxels within their cells.
        counts: (strata, cells) the voxels of each stratum that have them.
        known_csf: (cells,) those of a further stratum, which holds pure CSF alone.
        start: (3, channels) centres to start from: CSF, the tissue nearer to it, and the other.
    """
    shares, kinds = _components()
    counts = np.vstack([counts, known_csf]) / (counts.sum() + known_csf.sum())
    prior = np.full((len(counts), kinds.shape[1]), 1 / kinds.shape[1])
    prior[-1] = np.eye(kinds.shape[1])[0]
    outliers = OUTLIER_DENSITY * FURTHER_DENSITY ** (len(values) - 1)
    centres = start
    covariance = np.eye(len(values)) * (
        np.square(start[2] - start[1]).sum() / 16 + LEAST_DEVIATION**2
    )
    for _ in range(MOST_STEPS):
        precisions = np.linalg.inv(covariance + _between_steps(centres))
        residuals = values - (shares @ centres)[:, :, None]
        pulls = precisions @ residuals
        densities = np.exp(-0.5 * np.minimum((pulls * residuals).sum(axis=1), 200))
        densities *= np.sqrt(np.linalg.det(precisions / (2 * np.pi)))[:, None]
        of_kinds = kinds.T @ densities
        total = prior @ of_kinds + outliers
        ratios = counts / total
        members = (kinds @ prior.T) @ ratios * densities + 1e-15

        prior[:-1] = _balanced(prior * (ratios @ of_kinds.T) + 1e-12)[:-1]
        sizes = members.sum(axis=1)
        change = _centre_step(shares, sizes, precisions, np.einsum("kcn,kn->kc", pulls, members))
        centres = centres + change
        excess = (pulls * members[:, None]) @ pulls.mT - sizes[:, None, None] * precisions
        covariance = (
            covariance + rounding + covariance @ excess.sum(axis=0) @ covariance / sizes.sum()
        )
        variances, axes = np.linalg.eigh(covariance)
        covariance = axes * np.maximum(variances, LEAST_DEVIATION**2) @ axes.T
        if np.abs(change).max() < SETTLED:
            break
    return Mixture(centres, covariance, float((counts * np.log(total)).sum()))


def _components() -> tuple[Floats, Floats]:
    """(components, 3) tissue shares, and (components, kinds) weights that sum to 1 in each kind.

    The kinds are the three pure tissues, and the mixtures of the middle one with each other one.
    """
    pure, steps = np.eye(TISSUES), (np.arange(SHARE_STEPS)[:, None] + 0.5) / SHARE_STEPS
    mixed = [pure[1] * (1 - steps) + pure[other] * steps for other in (0, 2)]
    sizes = np.array([1] * TISSUES + [SHARE_STEPS] * 2)
    return np.vstack([pure, *mixed]), np.repeat(np.diag(1 / sizes), sizes, axis=0)


def _between_steps(centres: Floats) -> Floats:
    """(components, channels, channels) the scatter that fills the gaps between steps of share."""
    steps = np.repeat(np.diff(centres, axis=0) / SHARE_STEPS, SHARE_STEPS, axis=0)
    steps = np.vstack([np.zeros_like(centres), steps])
    scatter: Floats = steps[:, :, None] * steps[:, None] / 6
    return scatter


def _balanced(members: Floats) -> Floats:
    """(strata, kinds) the likeliest priors, given the voxels that each kind took."""
    prior: Floats = members / members.sum(axis=1, keepdims=True)
    mixed = prior[:, TISSUES:].sum(axis=1, keepdims=True)
    prior[:, TISSUES:] = mixed * (prior[:, TISSUES:] + BALANCE) / (mixed + 2 * BALANCE)
    return prior


def _centre_step(shares: Floats, sizes: Floats, precisions: Floats, pulls: Floats) -> Floats:
    """(3, channels) the change of the centres, by generalised least squares."""
    unknowns = TISSUES * pulls.shape[1]
    pairs = (sizes[:, None] * shares)[:, :, None] * shares[:, None]
    normal = np.tensordot(pairs, precisions, (0, 0)).swapaxes(1, 2).reshape(unknowns, unknowns)
    change = np.linalg.solve(normal + 1e-6 * np.eye(unknowns), (shares.T @ pulls).ravel())
    return change.reshape(TISSUES, -1)
