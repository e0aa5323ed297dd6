"""All that the spectral commands know about brains: how to tell one, its CSF, and the names.

White matter lies under a folded cortex in every direction. The tissues are found throughout, which
a lesion is not. And CSF may be too scarce to show in a histogram, but it fills the ventricles.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.tissue.restoration.patches import lowest
from anamode.core.tissue.samples import Samples, ranks
from anamode.core.tissue.settings import Settings
from anamode.core.tissue.spectral import Clustering, cluster_weighted
from anamode.core.tissue.spectral.cells import class_means
from anamode.core.tissue.spectral.kmeans import nearest
from anamode.core.tissue.tissue_model import TissueModel, fit_model

# Of the patches in each direction from the centre, the inner 70% are inside and the last 12% rim.
INSIDE, RIM = 0.7, 0.88
# Some quarter of the intensities is scarcer at the rim, by this many times the deviation among the
# directions. Brains measured from 1.1, and unlayered specimens up to 0.7.
LEAST_LAYERING = 0.9
# Among the flatter half of the patches, most brains measured over this, and few blurred objects.
FLAT_LAYERING = 1.15
MOST_PATCHES = 40_000
LEAST_DEVIATION = 0.03  # a faint excess, as what is left of a field gives, does not count
# Depth explains up to 0.5 of a brain's variance and direction 0.1. In nested shells depth explains
# over 0.85, and in flat layers direction over 0.3.
MOST_BY_DEPTH, MOST_BY_DIRECTION = 0.7, 0.25
# The most extreme 0.3% of the central quarter is about 1 ml, less than anyone's ventricles.
CENTRAL_SHARE, VENTRICLE_SHARE, SULCAL_SHARE = 0.25, 0.003, 0.03
# The ventricles count as this share of the graph, and of the fit.
VENTRICLE_WEIGHT = 0.1
# The strata of the fit end at these ranks of roughness.
STRATA = (0.2, 0.5)
# Tissues are this many deviations apart, as the halves of one Gaussian are not.
LEAST_GAP = 2.2
# In three directions of four, grey and white matter each fill this share of the inside. Sound fits
# measured 0.2 or more.
LEAST_TISSUE = 0.15


@dataclass(frozen=True)
class Brain:
    """What looks like a brain.

    Attributes:
        samples: Its patches.
        medians: (channels, n) of some of them.
        directions: (n,) from the centre to those, numbered from 0.
        depths: (n,) their ranks from the centre, from 0 to 1 in each direction.
        white: (channels,) roughly the intensity of white matter.
    """

    samples: Samples
    medians: Floats
    directions: Ints
    depths: Floats
    white: Floats

    @classmethod
    def find(cls, samples: Samples) -> "Brain | None":
        """None unless some channel shows a folded rim. Zeros are what stripping has cut away."""
        measured = (samples.intensities != 0).all(axis=0)
        if np.count_nonzero(measured & samples.whole) < 100:
            return None
        samples = samples.where(measured)
        whole = np.flatnonzero(samples.whole)
        whole = whole[:: 1 + len(whole) // MOST_PATCHES]
        directions, depths = _directions(samples.positions[:, whole], samples.remoteness[whole])
        medians = samples.medians[:, whole]
        layering, bands = zip(*(_layering(m, directions, depths) for m in medians), strict=True)
        best = int(np.argmax(layering))
        shown = np.clip(medians[best], *_usual_quantiles(medians[best], directions, (0.01, 0.99)))
        if (
            layering[best] < LEAST_LAYERING
            or _explained(shown, (24 * depths).astype(int)) > MOST_BY_DEPTH
            or _explained(shown, directions) > MOST_BY_DIRECTION
        ):
            return None
        white = np.median(medians[:, bands[best] & (depths < INSIDE)], axis=1)
        return cls(samples, medians, directions, depths, white)

    @property
    def is_certain(self) -> bool:
        """Whether the flatter patches show the rim too. That of any blurred object is darker."""
        samples = self.samples
        flat = np.flatnonzero(samples.whole)[:: 1 + len(samples.whole) // MOST_PATCHES]
        flat = flat[ranks(samples.flatness[flat]) >= 0.5]
        places = _directions(samples.positions[:, flat], samples.remoteness[flat])
        return any(_layering(m, *places)[0] > FLAT_LAYERING for m in samples.medians[:, flat])

    def spectral_tissues(self, settings: Settings) -> tuple[Floats, Clustering]:
        """(3, channels) the spectral classes of CSF and of the two tissues, in order from CSF."""
        samples, (ventricles, outwards) = self.samples, self._ventricles
        weights = samples.histograms(samples.flatness)[0] * np.minimum(self._widespread, 1)
        weights = weights / weights.sum() + VENTRICLE_WEIGHT * ventricles
        clustering = cluster_weighted(samples.cells, weights, samples.scatter, settings)
        centres = clustering.centres[np.argsort(-clustering.centres @ outwards)]

        # The tissues are the two classes that most inner voxels are near. The rest are parts of
        # them, or mixtures, which lie far off and under a logarithm have little say.
        inner = samples.histograms(self._inwardness**3)[0] * np.minimum(self._widespread, 1)
        offsets = (samples.cells.values - centres[:, :, None]) / np.sqrt(samples.scatter)[:, None]
        costs = np.log(np.linalg.norm(offsets, axis=1) + 1 / 4)
        choices = ([0, *pair] for pair in combinations(range(1, len(centres)), 2))
        three = min(choices, key=lambda three: costs[three].min(axis=0) @ inner)
        return class_means(samples.cells.values, weights, costs[three].argmin(axis=0)), clustering

    def tissues(self, settings: Settings) -> tuple[TissueModel, Clustering]:
        """CSF, grey and white matter, in that order, and the spectral classes behind them."""
        samples, cells = self.samples, self.samples.cells
        centres, clustering = self.spectral_tissues(settings)
        roughness = np.where(samples.whole, (1 / samples.scatter) @ samples.variances, np.inf)
        counts = samples.histograms(self._inwardness, np.searchsorted(STRATA, ranks(roughness)))
        counts *= np.minimum(2 * self._widespread, 1)
        known = VENTRICLE_WEIGHT * counts.sum() * self._ventricles[0]
        spread = cells.deviation()
        scatter = np.square((centres[2] - centres[1]) / spread / 4).sum() * np.diag(spread**2)
        start = TissueModel(centres, scatter + samples.rounding)
        model = fit_model(start, cells.values, counts, samples.rounding, "chain", known)

        # White matter is the one that keeps away from the rim, whatever the contrast.
        labels = model.nearest(self.medians)
        rim, inside = (
            np.bincount(labels[zone], None, 3) for zone in (self.depths > RIM, self.depths < INSIDE)
        )
        order = [0, 1, 2] if rim[2] * inside[1] <= rim[1] * inside[2] else [0, 2, 1]
        return replace(model, centres=model.centres[order]), clustering

    def doubt(self, model: TissueModel) -> str:
        """Why these classes are not a brain's tissues; "" if they may be."""
        inside = self.depths < INSIDE
        codes = 3 * self.directions[inside] + model.nearest(self.medians[:, inside])
        counts = np.bincount(codes, None, 3 * (self.directions.max() + 1)).reshape(-1, 3)
        scarcer = counts[:, 1:].min(axis=1) / np.maximum(counts.sum(axis=1), 1)
        if (gap := model.least_gap) < LEAST_GAP:
            cause = f"their intensities differ by {gap:.1f} times the scatter within them"
        elif np.quantile(scarcer, 0.25) < LEAST_TISSUE:
            cause = "they would share a class, and another go to a lesion or to their edge"
        else:
            return ""
        return f"grey and white matter cannot be told apart: {cause}"

    @cached_property
    def _inwardness(self) -> Floats:
        """(n,) masks differ at their edge, so the outer half of the patches count less and less."""
        return np.minimum(2 - 2 * self.samples.remoteness, 1)

    @cached_property
    def _blocks(self) -> Ints:
        """(n,) which of 27 blocks each patch is in."""
        blocks: Ints = (3 ** np.arange(3)) @ np.digitize(self.samples.positions, (-0.5, 0.5))
        return blocks

    @cached_property
    def _widespread(self) -> Floats:
        """(cells,) an intensity's density in the median block over that in all; 0 in a lesion."""
        flat = self.samples.histograms(self.samples.flatness, self._blocks)
        usual = np.median(self.samples.densities(flat[flat.any(axis=1)]), axis=0)
        ratios: Floats = usual / self.samples.densities(flat.sum(axis=0))
        return ratios

    @cached_property
    def _ventricles(self) -> tuple[Floats, Floats]:
        """(cells,) the ventricles' histogram, and the (channels,) direction in which they lie.

        CSF is the extreme that is farther from white matter, in the channel where that is clearest.
        """
        samples = self.samples
        shares = (0.02, 0.25, 0.75, 0.98)
        low, lower, upper, high = _usual_quantiles(samples.intensities, self._blocks, shares)
        brightness = (low + high - 2 * self.white) / (upper - lower + np.sqrt(samples.scatter))
        channel = np.abs(brightness).argmax()
        outwards = np.eye(len(low))[channel] * (1 if brightness[channel] > 0 else -1)
        central = samples.medians[:, samples.remoteness < CENTRAL_SHARE]
        found, anywhere = (
            values[:, lowest(-outwards @ values, share)]
            for values, share in ((central, VENTRICLE_SHARE), (samples.intensities, SULCAL_SHARE))
        )
        # A slice or a slab may miss the ventricles, and then has its purest CSF at the surface.
        reach, farthest = (outwards @ (np.median(v, 1) - self.white) for v in (found, anywhere))
        found, scale = found if reach > 0.7 * farthest else anywhere, np.sqrt(samples.scatter)
        cells = nearest(found.T / scale, samples.cells.values.T / scale)
        return np.bincount(cells, None, len(samples.cells)) / len(cells), outwards


def _directions(positions: Floats, remoteness: Floats) -> tuple[Ints, Floats]:
    """Which of 56 directions each of (3, n) positions lies in, and its rank outwards there."""
    faces = positions / np.maximum(np.abs(positions).max(axis=0), 1e-6)
    codes = (4 ** np.arange(3)) @ np.digitize(faces, (-0.5, 0, 0.5))
    _, directions, counts = np.unique(codes, return_inverse=True, return_counts=True)
    places = ranks(directions + remoteness.astype(float)) * len(codes)
    before = counts.cumsum() - counts
    return directions, np.clip((places - before[directions]) / counts[directions], 0, 0.999)


def _layering(values: Floats, directions: Ints, depths: Floats) -> tuple[float, Bools]:
    """How consistently some quarter of the (n,) values is scarcer at the rim; and its members."""
    twelfths, count = (12 * ranks(values)).astype(int), directions.max() + 1
    zones = np.digitize(depths, (INSIDE, RIM))
    table = np.bincount((zones * count + directions) * 12 + twelfths, None, 36 * count)
    shares = table.reshape(3, count, 12)
    shares = shares / np.maximum(shares.sum(axis=2, keepdims=True), 1)
    excess = shares[0] - shares[2]
    excess = excess[:, :-2] + excess[:, 1:-1] + excess[:, 2:]
    effects = excess.mean(axis=0) / np.hypot(excess.std(axis=0), LEAST_DEVIATION)
    return float(effects.max()), np.abs(twelfths - effects.argmax() - 1) <= 1


def _explained(values: Floats, groups: Ints) -> float:
    """The share of the (n,) values' variance that lies between their groups."""
    means = np.bincount(groups, values) / np.maximum(np.bincount(groups), 1)
    return float(means[groups].var() / (values.var() or np.inf))


def _usual_quantiles(values: Floats, groups: Ints, shares: tuple[float, ...]) -> Floats:
    """(shares, ...) of (..., n) values: the median of the groups', which no lesion sways."""
    order, ends = np.argsort(groups.astype(np.uint8), kind="stable"), np.bincount(groups).cumsum()
    parts = (np.sort(part) for part in np.split(values[..., order], ends, -1) if part.size)
    picked = [part[..., (np.array(shares) * part.shape[-1]).astype(int)] for part in parts]
    quantiles: Floats = np.median(picked, axis=0).T
    return quantiles
