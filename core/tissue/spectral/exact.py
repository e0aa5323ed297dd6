"""The full graph on all voxels, solved through weighted intensity cells.

With similarities K between cells that hold the shares c of the voxels, the degrees are K c, and
the voxels' eigenvectors are those of a cells x cells matrix divided by sqrt(c).
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.tissue.settings import Laplacian
from anamode.core.tissue.spectral.affinity import similarity, similarity_times
from anamode.core.tissue.spectral.cells import Cells, coarsen
from anamode.core.tissue.spectral.embedding import Embedding, fix_signs, to_features

# Nodes of the dense problem for one channel and for several. At the default width, more change
# the eigenvalues by under 1e-4 and 1e-2; the time grows with their cube.
NODES_ONE_CHANNEL = 256
NODES_SEVERAL_CHANNELS = 512
# Degrees, which are at most 1, are rounding error below this.
NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Eigenpairs:
    """(classes,) eigenvalues, (cells, classes) eigenvectors of mean square 1 over the voxels, and
    (cells,) degrees as mean similarities to all voxels."""

    values: Floats
    vectors: Floats
    degrees: Floats


def embed_exactly(cells: Cells, classes: int, laplacian: Laplacian) -> Embedding:
    """Spectral features of the full graph, for cells measured in widths."""
    pairs = exact_eigenpairs(cells, classes, laplacian)
    return Embedding(to_features(pairs.vectors, pairs.values, laplacian), pairs.values)


def exact_eigenpairs(cells: Cells, classes: int, laplacian: Laplacian) -> Eigenpairs:
    """Solve on a few hundred nodes, then give each cell its entry by the eigenvector equation."""
    nodes = graph_nodes(cells, classes)
    values, sources = solve_nodes(
        similarity(nodes.values, nodes.values), nodes.counts, classes, laplacian
    )
    sums = similarity_times(cells.values, nodes.values, sources)
    return extend(sums, values, cells.counts, laplacian)


def graph_nodes(cells: Cells, classes: int) -> Cells:
    """The cells merged to as many as a dense solver takes."""
    most = NODES_ONE_CHANNEL if len(cells.values) == 1 else NODES_SEVERAL_CHANNELS
    return coarsen(cells, max(most, 2 * classes))


def solve_nodes(
    similarities: Floats, counts: Floats, classes: int, laplacian: Laplacian
) -> tuple[Floats, Floats]:
    """Eigenvalues of the graph whose (nodes, nodes) similarities each stand for `counts` voxels.

    Also returns the (nodes, 1 + classes) sources: any point's similarities to the nodes, times
    these, give its degree and then the sums that `extend` turns into eigenvector entries.
    """
    shares = counts / counts.sum()
    degrees = np.maximum(similarities @ shares, NEGLIGIBLE)
    if laplacian == "normalised":
        scale = np.sqrt(shares / degrees)
        values, vectors = np.linalg.eigh(scale[:, None] * similarities * scale)
        values, vectors = values[::-1], vectors[:, ::-1]
    else:
        scale = np.sqrt(shares)
        values, vectors = np.linalg.eigh(np.diag(degrees) - scale[:, None] * similarities * scale)
    return values[:classes], np.column_stack([shares, scale[:, None] * vectors[:, :classes]])


def extend(sums: Floats, values: Floats, counts: Floats, laplacian: Laplacian) -> Eigenpairs:
    """Eigenvector entries of cells from their (cells, 1 + classes) degrees and weighted sums."""
    degrees = np.maximum(sums[:, :1], NEGLIGIBLE)
    if laplacian == "normalised":
        vectors = sums[:, 1:] / np.sqrt(degrees)
    else:
        gaps = degrees - values
        vectors = sums[:, 1:] / np.where(np.abs(gaps) < NEGLIGIBLE, NEGLIGIBLE, gaps)
    norms = np.sqrt(counts @ vectors**2 / counts.sum())
    vectors /= np.maximum(norms, np.finfo(float).tiny)
    return Eigenpairs(values, fix_signs(vectors, counts), degrees[:, 0])
