"""What every embedding returns, and how eigenvectors become features."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.tissue.settings import Laplacian

SMALLEST_EIGENVALUE = 1e-10  # below this an eigenvector is rounding error


@dataclass(frozen=True)
class Embedding:
    """Spectral features of a graph on voxels.

    Attributes:
        features: (cells, classes) features of each intensity cell.
        eigenvalues: (classes,) the largest of D^-1/2 W D^-1/2, falling, or the smallest of
            (D - W) / voxels, rising. The trivial one comes first.
        voxel_features: (voxels, classes), if voxels of one cell differ, as they do in a
            sampled graph.
        residual: The largest relative residual that an iterative solver left, or 0.
    """

    features: Floats
    eigenvalues: Floats
    voxel_features: Floats | None = None
    residual: float = 0.0


def to_features(vectors: Floats, eigenvalues: Floats, laplacian: Laplacian) -> Floats:
    """(rows, classes) features from eigenvectors of mean square 1 over the voxels.

    For the normalised Laplacian each eigenvector is weighted by its eigenvalue, so that one which
    carries little structure has little say, and rows are scaled to unit length. The paper's
    Laplacian has its eigenvectors used as they are.
    """
    if laplacian == "unnormalised":
        return vectors
    features = vectors * eigenvalues.astype(vectors.dtype)
    lengths = np.sqrt(np.einsum("ij,ij->i", features, features))
    features /= np.maximum(lengths, np.finfo(vectors.dtype).tiny)[:, None]
    return features


def clustering_space(embedding: Embedding, laplacian: Laplacian) -> Floats:
    """(cells, classes) the features as k-means sees them.

    Each eigenvector is reweighted from its eigenvalue to the root of it. Distances are then those
    that the similarity itself defines, and no longer drift with the width as it grows.
    """
    roots = np.sqrt(np.maximum(embedding.eigenvalues, SMALLEST_EIGENVALUE))
    return to_features(embedding.features, 1 / roots, laplacian)


def fix_signs(vectors: Floats, counts: Floats) -> Floats:
    """(cells, k) eigenvectors, each turned so that its third moment over the voxels is positive."""
    return vectors * np.where(counts @ (vectors * vectors * vectors) < 0, -1.0, 1.0)
