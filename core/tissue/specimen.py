"""The classes of any object, however small some of them are.

Spectral clustering cuts where the voxels are few, so it would split a large class sooner than keep
a small one. Here a voxel's weight in the graph is its flatness, so that mixed voxels bridge no
classes, over a power of the density about it, so that a small class counts nearly as a large one.
"""

from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.image.region import Region
from anamode.core.resources import require_memory
from anamode.core.tissue.samples import Samples
from anamode.core.tissue.settings import Settings
from anamode.core.tissue.spectral import Clustering, cluster_weighted
from anamode.core.tissue.tissue_model import PURE_ODDS, TissueModel, fit_model, fit_shares

DENSITY_POWER = 0.8
# An intensity that fewer than about this share of the voxels have is an outlier's, and fades out.
RAREST = 5e-4
# The fit takes this many steps before each spare class is dropped.
STEPS = 15
# The scatter about a class is at least this share of that within flat patches.
LEAST_SCATTER = 0.3
# A class is distinct if it adds this much to the mean log density of the graph's voxels. The
# smallest true classes measured 0.02; halves of one class and bands of mixtures up to 0.09.
LEAST_GAIN, CLEAR_GAIN = 0.015, 0.15
# It also lies this many deviations from any other. Classes are clear beyond the second number: a
# real brain's measured up to 6.
LEAST_GAP, CLEAR_GAP = 3.0, 8.0
# A voxel's prior is the classes of the flat voxels within about this many voxels; every class keeps
# this much.
NEIGHBOURHOOD, LEAST_PRIOR = 1.5, 1e-3
# Mixtures that are rarer than this are taken not to occur.
RAREST_MIXTURE = 1e-5


@dataclass(frozen=True)
class Classes:
    """The classes of a specimen.

    Attributes:
        model: From dark to bright in the first channel.
        clustering: The spectral classes that they are from.
        are_distinct: Whether none is only a part of another, or a mixture of two.
        left_out: The (channels,) intensities of classes that are plainly there too.
    """

    model: TissueModel
    clustering: Clustering
    are_distinct: bool
    left_out: list[Floats]

    @property
    def are_clear(self) -> bool:
        """Whether they lie farther apart than the tissues of a real brain."""
        return self.are_distinct and self.model.least_gap > CLEAR_GAP


def graph_weights(samples: Samples) -> Floats:
    """(cells,) how much each intensity counts."""
    flat = samples.histograms(samples.flatness)[0]
    common = samples.densities(samples.cells.counts) ** 2
    weights: Floats = (
        flat / samples.densities(flat) ** DENSITY_POWER * common / (common + RAREST**2)
    )
    return weights


def find_classes(samples: Samples, settings: Settings) -> Classes:
    """Fit the partial-volume model to the spectral classes, and drop those that it needs least."""
    cells = replace(samples.cells, counts=graph_weights(samples))
    clustering = cluster_weighted(cells, cells.counts, samples.scatter, settings)
    floor = LEAST_SCATTER * np.diag(samples.scatter) + samples.rounding
    model = TissueModel(clustering.centres, 4 * np.diag(samples.scatter) + floor)
    left_out, least = [], LEAST_GAIN
    while len(model.centres) > settings.classes:
        model = fit_model(model, cells.values, cells.counts[None], floor, steps=STEPS)
        _, gains = fit_shares(model, cells)
        # A class that adds less than a band of mixtures did is no surer than that was.
        least = max(LEAST_GAIN, min(gains.min(), CLEAR_GAIN))
        if gains.min() > CLEAR_GAIN and model.least_gap > LEAST_GAP:
            left_out.append(model.centres[gains.argmin()])
        model = replace(model, centres=np.delete(model.centres, gains.argmin(), axis=0))
    model = fit_model(model, cells.values, cells.counts[None], floor)
    distinct = fit_shares(model, cells)[1].min() > least and model.least_gap > LEAST_GAP
    return Classes(_in_order(model), clustering, bool(distinct), left_out)


def find_bands(samples: Samples, settings: Settings) -> tuple[TissueModel, Clustering]:
    """The spectral classes as they are, whether or not the image has that many pure ones."""
    weights = graph_weights(samples)
    clustering = cluster_weighted(samples.cells, weights, samples.scatter, settings, spare=0)
    return _in_order(TissueModel(clustering.centres, np.diag(samples.scatter))), clustering


def local_fractions(
    model: TissueModel, samples: Samples, intensities: Floats, region: Region
) -> Floats:
    """(classes, voxels) partial volumes under a prior from each voxel's neighbourhood.

    So the rim between a dark class and a bright one is not given to a class between the two.
    """
    from scipy.ndimage import gaussian_filter

    classes, inside = len(model.centres), region.inside
    require_memory(4 * (2 * classes * intensities.shape[1] + 4 * inside.size), "The classes' maps")
    table, _ = fit_shares(model, samples.cells)
    touching = table > RAREST_MIXTURE
    prior = model.fractions(intensities, contact=table * touching)
    flatness = _flatness(model.whiten(intensities), region)
    box = np.zeros(inside.shape, np.float32)
    for shares in prior:
        box[inside] = flatness * shares
        shares[:] = gaussian_filter(box, NEIGHBOURHOOD * np.array(region.steps))[inside]
    prior /= prior.sum(axis=0)
    prior += LEAST_PRIOR
    contact = np.maximum(touching, PURE_ODDS * np.eye(classes))
    return model.fractions(intensities, prior=prior, contact=contact)


def _flatness(whitened: Floats, region: Region) -> Floats:
    """(voxels,) 1 / (1 + slope²)², of (channels, voxels) intensities in units of the scatter."""
    inside = region.inside.ravel()
    box, slopes = np.zeros((2, len(inside)), np.float32)
    for channel in whitened:
        box[inside] = channel
        for jump in region.jumps:
            before, after = slice(None, -2 * jump), slice(2 * jump, None)
            slope = (box[after] - box[before]) / 2 * (inside[after] & inside[before])
            slopes[jump:-jump] += slope**2 / len(whitened)
    flatness: Floats = 1 / (1 + slopes[inside]) ** 2
    return flatness


def _in_order(model: TissueModel) -> TissueModel:
    return replace(model, centres=model.centres[np.argsort(model.centres[:, 0])])
