"""The paper's method: intensities to a similarity graph, to spectral features, to classes."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.resources import require_memory
from anamode.core.tissue.settings import Settings
from anamode.core.tissue.spectral.affinity import choose_widths, in_widths
from anamode.core.tissue.spectral.cells import Cells, class_means, coarsen, group_voxels
from anamode.core.tissue.spectral.embedding import Embedding, clustering_space
from anamode.core.tissue.spectral.exact import embed_exactly
from anamode.core.tissue.spectral.kmeans import nearest
from anamode.core.tissue.spectral.nystrom import embed_by_nystrom
from anamode.core.tissue.spectral.partition import partition
from anamode.core.tissue.spectral.stochastic import embed_by_sampling

# Eigenvectors, features and the subset that k-means sees.
FEATURE_COPIES = 4
# Voxels that were not in the graph take the features of the nearest of this many groups that were.
FEATURE_GROUPS = 512


@dataclass(frozen=True)
class Clustering:
    """Voxels clustered by intensity.

    Attributes:
        cells: The voxels, grouped by clipped intensity.
        widths: (channels,) the similarity widths, in intensity units.
        embedding: The spectral features.
        cell_classes: (cells,) classes from 0, in order of mean intensity in the first channel.
        voxels: (channels, voxels) the intensities of all voxels, if the graph held only a sample.
    """

    cells: Cells
    widths: Floats
    embedding: Embedding
    cell_classes: Ints
    voxels: Floats | None = None

    def classes(self) -> Ints:
        """(voxels,) uint8 class of each voxel, from 0."""
        return self.cell_classes.astype(np.uint8).take(self.cells.index)

    def features(self) -> Floats:
        """(voxels, classes) float32 spectral features of each voxel."""
        if self.voxels is not None:
            groups = coarsen(self.cells, FEATURE_GROUPS)
            means = class_means(self.embedding.features.T, self.cells.counts, groups.index)
            points, anchors = (
                (values.T - self.cells.mean()) / self.widths
                for values in (self.voxels, groups.values)
            )
            return means.astype(np.float32)[nearest(points, anchors)]
        if self.embedding.voxel_features is not None:
            return self.embedding.voxel_features
        return self.embedding.features.astype(np.float32)[self.cells.index]


def cluster_intensities(
    intensities: Floats, settings: Settings, keep_features: bool = False
) -> Clustering:
    """Cluster (channels, voxels) float32 intensities, none of whose channels is constant."""
    rng = np.random.default_rng(settings.seed)
    classes, samples, laplacian = settings.classes, settings.sample_count, settings.laplacian
    cells = group_voxels(intensities)
    if len(cells) < classes:
        cells = group_voxels(intensities, clip=False)
    if len(cells) < classes:
        raise AnamodeError(
            f"the {len(cells.index):,} voxels to cluster have only {len(cells)} clearly "
            f"different values, too few for {classes} classes."
        )
    require_memory(8 * FEATURE_COPIES * len(cells) * classes, f"--classes {classes}")
    widths = choose_widths(cells, settings)
    scaled = in_widths(cells, widths)
    if settings.method == "ss":
        embedding = embed_by_sampling(scaled, classes, samples, laplacian, rng, keep_features)
    elif settings.method == "nystrom":
        embedding = embed_by_nystrom(scaled, classes, samples, laplacian, rng)
    else:
        embedding = embed_exactly(scaled, classes, laplacian)
    points = clustering_space(embedding, laplacian)
    return Clustering(cells, widths, embedding, partition(points, scaled, settings, rng))
