"""Classes from spectral features, with the paper's guards against spurious clusters."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.tissue.settings import Laplacian, Settings
from anamode.core.tissue.spectral.affinity import in_widths, similarity_times
from anamode.core.tissue.spectral.cells import Cells, class_means, draw_cells
from anamode.core.tissue.spectral.kmeans import kmeans, nearest

# A cluster under this share of the voxels, divided by the number of classes, is spurious (§4).
SMALLEST_CLASS = 0.01
# Times that spurious clusters are set aside and k-means is run again.
RETRIES = 4
# Scatter under this share of the total is negligible, and is not compared.
NEGLIGIBLE_SCATTER = 0.01
SCATTER_DRAWS, SCATTER_RESTARTS = 4000, 40
# Scatter is the squared distance of voxels from their classes' mean intensities, as a multiple of
# what k-means on the intensities leaves. A run has failed beyond this much: with the paper's
# Laplacian, sound runs measured up to 1.4 and failed ones from 1.6. The normalised one is allowed
# more, since it rightly sets apart small classes that k-means would not.
MOST_SCATTER: dict[Laplacian, float] = {"normalised": 2.5, "unnormalised": 1.5}
# Sparse mixtures far from any tissue, as of CSF in a T2 scan, can take a class and leave two
# tissues to share one. Above this scatter k-means is tried again with voxels weighted by these
# powers of their degree, which favours the peaks of the histogram.
LOOSE_SCATTER = 1.08
DEGREE_POWERS = (2, 3, 4)
DEGREE_DRAWS = 200


def partition(features: Floats, cells: Cells, settings: Settings, rng: np.random.Generator) -> Ints:
    """(cells,) classes from 0, in order of mean intensity in the first channel.

    The cells are measured in widths, and `features` has a row for each.
    """
    labels = _cluster(features, cells, cells.counts, settings, rng)
    # The paper's Laplacian can fail through one very narrow width, which that metric would excuse.
    judged = in_widths(cells, cells.deviation()) if settings.laplacian == "unnormalised" else cells
    scatter_of = _scatter_measure(judged, settings.classes, rng)
    scatter = scatter_of(labels)
    if scatter > LOOSE_SCATTER and settings.laplacian == "normalised":
        anchors = cells.values[:, draw_cells(cells.counts, DEGREE_DRAWS, rng)]
        degrees = similarity_times(cells.values, anchors, np.full(DEGREE_DRAWS, 1 / DEGREE_DRAWS))
        for power in DEGREE_POWERS:
            with suppress(AnamodeError):
                weights = cells.counts * np.maximum(degrees, 1 / DEGREE_DRAWS) ** power
                trial = _cluster(features, cells, weights, settings, rng)
                # Only a clear gain, of half the excess, overrules the plain result.
                if (tighter := scatter_of(trial)) < (1 + scatter) / 2:
                    labels, scatter = trial, tighter
    if scatter > MOST_SCATTER[settings.laplacian]:
        raise _failure(
            f"the classes do not follow the intensities, and leave {scatter:.1f} times the "
            "scatter that they need to",
            settings,
        )
    rank: Ints = np.argsort(np.argsort(class_means(cells.values, cells.counts, labels)[:, 0]))
    return rank[labels]


def _cluster(
    features: Floats, cells: Cells, weights: Floats, settings: Settings, rng: np.random.Generator
) -> Ints:
    """k-means that sets aside outliers and tiny clusters, and then labels those by intensity."""
    classes, counts = settings.classes, cells.counts
    smallest = SMALLEST_CLASS / classes
    # Eigenvectors have mean square 1, so no class of the allowed size has entries larger than this.
    kept: Bools = np.abs(features).max(axis=1) <= smallest**-0.5
    shares = np.zeros(classes)
    for _ in range(1 + RETRIES):
        if np.count_nonzero(kept) < classes:
            break
        centres = kmeans(features[kept], weights[kept], classes, settings.restarts, rng)
        labels = nearest(features, centres)
        shares = np.bincount(labels, counts * kept, classes) / counts.sum()
        if shares.min() >= smallest:
            if not kept.all():
                means = class_means(cells.values, counts * kept, labels)
                labels[~kept] = nearest(cells.values.T[~kept], means)
            return labels
        kept &= shares[labels] >= smallest
    raise _failure(
        f"one of the {classes} classes holds {shares.min():.2%} of the voxels, "
        f"and a real one holds at least {smallest:.2%}",
        settings,
    )


def _scatter_measure(
    cells: Cells, classes: int, rng: np.random.Generator
) -> Callable[[Ints], float]:
    """A function from the cells' classes to their scatter."""
    drawn, counts = np.unique(draw_cells(cells.counts, SCATTER_DRAWS, rng), return_counts=True)
    points, weights = cells.values.T[drawn], counts.astype(np.float64)

    def about(centres: Floats) -> float:
        return float(weights @ np.square(points - centres).sum(axis=1))

    best = kmeans(points, weights, classes, SCATTER_RESTARTS, rng)
    least = max(about(best[nearest(points, best)]), NEGLIGIBLE_SCATTER * about(cells.mean()))
    return lambda labels: (
        about(class_means(cells.values, cells.counts, labels)[labels[drawn]]) / least
    )


def _failure(cause: str, settings: Settings) -> AnamodeError:
    """The error for a run that found no real classes, with the likeliest repair."""
    if settings.laplacian == "unnormalised":
        remedy = (
            "The unnormalised Laplacian needs a clean scan and a narrow width; use the default."
        )
    elif settings.widths or settings.width_fraction:
        remedy = "Try the default width, or fewer `classes`."
    elif settings.sample_count < Settings(settings.method).sample_count:
        remedy = "Try more `samples`, or fewer `classes`."
    else:
        remedy = "Check the mask, or try fewer `classes`."
    return AnamodeError(f"the classification failed: {cause}. {remedy}")
