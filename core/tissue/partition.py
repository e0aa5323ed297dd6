"""Classes from spectral features, with the paper's guards against spurious clusters."""

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.tissue.cells import Cells
from anamode.core.tissue.kmeans import kmeans, nearest
from anamode.core.tissue.settings import Settings

# A cluster under this share of the voxels, divided by the number of classes, is spurious (§4).
SMALLEST_CLASS = 0.01
# Times that spurious clusters are set aside and k-means is run again.
RETRIES = 4
# In a real classification most voxels are nearer to their own class's mean intensity than to any
# other's: over 0.8 of them in every sound run measured, and about 1 / classes by chance.
LEAST_AGREEMENT = 0.7


def partition(features: Floats, cells: Cells, settings: Settings, rng: np.random.Generator) -> Ints:
    """(cells,) classes from 0, in order of mean intensity in the first channel."""
    classes, counts = settings.classes, cells.counts
    smallest = SMALLEST_CLASS / classes
    # Eigenvectors have mean square 1, so no class of the allowed size has entries larger than this.
    kept: Bools = np.abs(features).max(axis=1) <= smallest**-0.5
    shares = np.zeros(classes)
    for _ in range(1 + RETRIES):
        if np.count_nonzero(kept) < classes:
            break
        centres = kmeans(features[kept], counts[kept], classes, settings.restarts, rng)
        labels = nearest(features, centres)
        shares = np.bincount(labels, counts * kept, classes) / counts.sum()
        if shares.min() >= smallest:
            return _checked(labels, kept, cells, settings)
        kept &= shares[labels] >= smallest
    raise _failure(
        f"one of the {classes} classes holds {shares.min():.2%} of the voxels, "
        f"and a real one holds at least {smallest:.2%}",
        settings,
    )


def _checked(labels: Ints, kept: Bools, cells: Cells, settings: Settings) -> Ints:
    """The labels in order of intensity, if they follow the intensities at all."""
    weights = cells.counts * kept
    sums = np.array([np.bincount(labels, channel * weights) for channel in cells.values])
    means = (sums / np.bincount(labels, weights)).T
    by_intensity = nearest(cells.values.T, means)
    agreement = np.average(kept & (by_intensity == labels), weights=cells.counts)
    if agreement < LEAST_AGREEMENT:
        raise _failure(
            f"the classes do not follow the intensities (only {agreement:.0%} of the voxels are "
            "nearest to their own class's mean)",
            settings,
        )
    rank: Ints = np.argsort(np.argsort(means[:, 0]))
    return rank[np.where(kept, labels, by_intensity)]


def _failure(cause: str, settings: Settings) -> AnamodeError:
    if settings.laplacian == "unnormalised":
        remedy = (
            "The unnormalised Laplacian needs a clean scan and a narrow width; use the default."
        )
    elif settings.widths or settings.width_fraction or settings.samples:
        remedy = "Try the default width and samples, or fewer --classes."
    else:
        remedy = "Check the mask, or try fewer --classes."
    return AnamodeError(f"the classification failed: {cause}. {remedy}")
