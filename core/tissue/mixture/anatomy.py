"""What anatomy says about a brain's tissues when there is no atlas.

The histogram alone does not say which tissue is which, and CSF may be too scarce to show in it. But
the tissues are found throughout a brain, white matter lies deeper than grey, and the ventricles lie
in the middle and hold the most extreme intensities.
"""

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.tissue.mixture.model import TissueModel
from anamode.core.tissue.restoration.patches import lowest
from anamode.core.tissue.restoration.samples import Samples

# Ranks of roughness under which a patch is among the flattest, and is flat.
FLATTEST, FLAT = 0.2, 0.5
# The share of the voxels, nearest the centre, that takes in the lateral ventricles and no scalp.
CENTRAL_SHARE = 0.25
# The most extreme this share of them is CSF. That is about 1 ml, less than anyone's ventricles.
VENTRICLE_SHARE = 0.003
SULCAL_SHARE = 0.03  # of the whole brain
# A class is widespread if most blocks of the mask have this part of its overall share.
PRESENT = 0.4
# A class is a lesion if its pure voxels fill under this share of the brain and lie together: their
# median squared distance from their middle is 2 or more for a tissue, in the brain's variances.
LESION_SHARE, LESION_SPREAD = 0.1, 1.0
# The halves of one Gaussian are about this many of their own deviations apart.
LEAST_GAP = 2.5
# Under this gap, a grey class of less than this share of the white one is only its tail.
CLEAR_GAP, LEAST_GREY = 5.0, 0.6
# If under this share of such a class is among the flattest, it is only the edge of the other.
LEAST_FLAT = 0.02
# No brain is over this share CSF while it has under half as much white matter.
MOST_CSF = 0.35


def may_be_brain(samples: Samples, classes: Ints) -> bool:
    """Whether two of the samples' three `classes` are widespread; the third may be a lesion."""
    counts = np.bincount(3 * _blocks(samples) + classes, minlength=81).reshape(27, 3)
    counts = counts[counts.any(axis=1)]
    present = counts / counts.sum(axis=1, keepdims=True) > PRESENT * counts.sum(axis=0) / len(
        classes
    )
    return bool(np.count_nonzero(present.mean(axis=0) > 0.7) >= 2)


def find_ventricles(samples: Samples) -> tuple[Floats, Floats]:
    """(channels, n) intensities in the ventricles, and the (channels,) direction away from them.

    Three signs tell whether they are dark or bright. White matter, at the other extreme, fills the
    middle of the brain and the flattest patches; and mixtures with CSF lengthen the histogram's
    tail. They are then found in the channel whose signs are clearest.
    """
    # Quantiles are the medians of those of 27 blocks, so that no lesion sways them.
    blocks = _blocks(samples)
    parts = (samples.intensities[:, blocks == block] for block in np.unique(blocks))
    shares = (0.05, 0.25, 0.5, 0.75, 0.95)
    low, lower, median, upper, high = np.median([np.quantile(p, shares, 1) for p in parts], axis=0)
    central = samples.medians[:, samples.remoteness < CENTRAL_SHARE]
    middle = np.median(central, axis=1)
    flattest = np.median(samples.medians[:, samples.roughness < FLATTEST], axis=1)
    # Keeps the ratios finite for an image of very few values.
    least = np.ptp(samples.intensities, axis=1) / 1e6 + (high - low) / 1000 + 1e-30
    spread, skew = upper - lower + least, (high - upper + least) / (lower - low + least)
    # No one sign outweighs the others, but for the dark tail that is all that a FLAIR shows.
    middle, flattest = np.clip((np.array([middle, flattest]) - median) / spread, -0.5, 0.5)
    # Positive where CSF is dark, as in a T1 scan, and negative where it is bright, as in a T2.
    evidence = middle + flattest / 2 - np.minimum(np.log(skew) / 4, 0.5)
    dark = evidence > -0.1
    channel = int(np.abs(evidence).argmax())
    direction = np.eye(len(dark))[channel] * (1 if dark[channel] else -1)
    ventricles = central[:, lowest(direction @ central, VENTRICLE_SHARE)]
    anywhere = samples.intensities[:, lowest(direction @ samples.intensities, SULCAL_SHARE)]
    # A slice or a slab may miss the ventricles, and then has its purest CSF at the surface.
    reach, farthest = (direction @ (median - np.median(v, axis=1)) for v in (ventricles, anywhere))
    return ventricles if reach > farthest / 2 else anywhere, direction


def why_not_tissues(model: TissueModel, samples: Samples) -> str:
    """Why these classes are not grey and white matter; "" if they may be."""
    if _has_lesion(model, samples):
        return (
            "a lesion or an artefact stands out more than grey matter does from white, and would "
            "take a class. Mask it out, or add a channel with more contrast between the two."
        )
    gap = np.linalg.norm(model.points[2] - model.points[1])
    labels = model.labels(samples.intensities)
    csf, grey, white = np.bincount(labels, minlength=3)
    if csf > max(MOST_CSF * len(labels), 2 * white):
        return (
            f"its tissues cannot be named: CSF would fill {csf / len(labels):.0%} of the mask, and "
            f"white matter {white / len(labels):.0%}. Check the mask, or use --plain."
        )
    scarce = grey < LEAST_GREY * white
    if scarce and np.sum(samples.roughness[labels == 1] < FLATTEST) < LEAST_FLAT * grey:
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


def is_reversed(model: TissueModel, samples: Samples) -> bool:
    """Whether white matter is the tissue nearer to CSF in intensity, as in FLAIR and in infants.

    It is then the deeper of the two, and is far more like grey matter than like CSF.
    """
    flat = samples.roughness < FLAT
    labels, remoteness = model.labels(samples.intensities[:, flat]), samples.remoteness[flat]
    depths = np.bincount(labels, 1 - remoteness, 3) / np.maximum(np.bincount(labels, None, 3), 1)
    csf, second, third = model.points
    distinct = np.linalg.norm(second - csf) > 1.9 * np.linalg.norm(second - third)
    return bool(depths[1] > depths[2] + 0.05 and (distinct or len(csf) > 1))


def _blocks(samples: Samples) -> Ints:
    """(n,) which of 27 blocks each patch is in."""
    blocks: Ints = (3 ** np.arange(3)) @ np.digitize(samples.positions, (-0.5, 0.5))
    return blocks
