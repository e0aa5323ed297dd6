"""Stochastic sampling: eigenvectors of a sparse graph that joins each voxel to m random others.

The sampled matrix is u u^T + sample(W - u u^T), where u u^T is the rank-one matrix that has the
full graph's degrees. Its expectation is W, as that of the paper's sample(W) is, but its noise
shrinks along with the tissue eigenvalues as the width grows, so they never sink into it.
"""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.resources import require_memory
from anamode.core.tissue.cells import Cells
from anamode.core.tissue.eigensolver import Refined, refine_eigenpairs
from anamode.core.tissue.embedding import Embedding, to_features
from anamode.core.tissue.exact import Eigenpairs, exact_eigenpairs
from anamode.core.tissue.sampled_graph import ENTRY_SCALE, SampledGraph, layout, sample_graph
from anamode.core.tissue.settings import Laplacian

# Every degree is raised as if by this many more edges of mean similarity (5% of the mean degree at
# 30 partners). Otherwise the leading eigenvectors sit on single voxels with few similar partners.
EXTRA_EDGES = 3.0
# An eigenpair has settled when its residual is under this share of its eigenvalue.
TOLERANCE = 1e-2
MOST_STEPS = 30
# One whose eigenvalue has near neighbours takes longer to part from them, and any mixture of them
# serves as well. It is accepted with a residual up to this share.
LOOSEST_TOLERANCE = 0.1
# Sampling noise fills the spectrum up to twice the root mean square norm of a row (Wigner). No
# iteration settles inside that continuum, nor quickly just outside it.
NOISE_EDGE = 2.5
# The solver holds the vectors, the search directions, the products of both, and one temporary.
SOLVER_COPIES = 5


@dataclass(frozen=True)
class SampledMatrix:
    """The estimate of W / voxels, on shuffled voxels followed by a few empty places.

    Attributes:
        graph: The sampled part.
        baseline: (places,) u, and 0 at empty places.
        cell: (voxels,) the intensity cell of the voxel at each place.
    """

    graph: SampledGraph
    baseline: Floats
    cell: Ints

    def multiply(self, vectors: Floats) -> Floats:
        """The matrix times each of the (k, places) float32 vectors."""
        product = self.graph.multiply(vectors)
        product /= 2 * len(self.graph.entries)
        for row, vector in zip(product, vectors, strict=True):
            row += self.baseline * np.float32((vector * self.baseline).sum() / len(self.cell))
        return product


def embed_by_sampling(
    cells: Cells,
    classes: int,
    samples: int,
    laplacian: Laplacian,
    rng: np.random.Generator,
    keep_voxels: bool = False,
) -> Embedding:
    """Spectral features from `samples` partners a voxel, for cells measured in widths.

    Voxels of one intensity cell differ only by the luck of their draw, so a cell's features come
    from the mean of their eigenvector entries. With `keep_voxels` each voxel's own are kept too.
    """
    voxels = len(cells.index)
    require_memory(
        voxels * (2 * samples + 4 * SOLVER_COPIES * classes),
        f"Sampling {samples} partners for each of {voxels:,} voxels, with {classes} classes,",
    )
    guess = exact_eigenpairs(cells, classes, laplacian)
    # Shuffling the sorted voxels makes the graph independent of how the image is stored.
    shuffle = rng.permutation(voxels).astype(np.uint32)
    cell = np.repeat(np.arange(len(cells), dtype=np.int32), cells.counts.astype(np.intp))[shuffle]
    solution = solve_sampled(
        sample_matrix(cells, cell, guess.degrees, samples, rng), guess, laplacian
    )

    vectors = solution.vectors[:, :voxels]
    vectors *= np.float32(voxels**0.5)
    pooled = np.array([np.bincount(cell, vector) / cells.counts for vector in vectors]).T
    signs = np.where(cells.counts @ (pooled * guess.vectors) < 0, -1, 1).astype(np.float32)
    voxel_features = None
    if keep_voxels:
        voxel_features = np.empty((voxels, classes), np.float32)
        voxel_features[np.argsort(cells.index, kind="stable")[shuffle]] = vectors.T * signs
        voxel_features = to_features(voxel_features, solution.values, laplacian)
    features = to_features(pooled * signs, solution.values, laplacian)
    return Embedding(features, solution.values, voxel_features, float(solution.residuals.max()))


def sample_matrix(
    cells: Cells, cell: Ints, degrees: Floats, samples: int, rng: np.random.Generator
) -> SampledMatrix:
    """Draw the graph on voxels in the (voxels,) cells `cell`, given the cells' exact degrees."""
    blocks, length = layout(len(cell), samples)
    points = np.full((len(cells.values), blocks * length), np.nan, np.float32)
    points[:, : len(cell)] = cells.values.astype(np.float32)[:, cell]
    baseline = np.zeros(blocks * length, np.float32)
    # A degree squared never exceeds the mean degree (Cauchy-Schwarz), so u stays within 1.
    cell_baseline = np.minimum(degrees / np.sqrt(np.average(degrees, weights=cells.counts)), 1)
    baseline[: len(cell)] = cell_baseline.astype(np.float32)[cell]
    graph = sample_graph(
        points.reshape(-1, blocks, length), baseline.reshape(blocks, length), samples, rng
    )
    return SampledMatrix(graph, baseline, cell)


def solve_sampled(matrix: SampledMatrix, guess: Eigenpairs, laplacian: Laplacian) -> Refined:
    """Eigenpairs of the sampled matrix, starting from those of the full graph.

    The residuals returned are relative, and 0 for eigenvectors that lie in the sampling noise.
    """
    voxels, rounds = len(matrix.cell), len(matrix.graph.entries)
    degrees = matrix.multiply(np.ones((1, len(matrix.baseline)), np.float32))[0]
    mean_degree = float(degrees[:voxels].mean())
    vectors = np.zeros((len(guess.values), len(degrees)), np.float32)
    for vector, entries in zip(vectors, guess.vectors.T.astype(np.float32), strict=True):
        vector[:voxels] = entries[matrix.cell]

    if laplacian == "normalised":
        np.maximum(degrees, 0, out=degrees)
        degrees += np.float32(EXTRA_EDGES / (2 * rounds) * mean_degree)
        scale = 1 / np.sqrt(degrees)
        del degrees

        def normalised(block: Floats) -> Floats:
            product = matrix.multiply(block * scale)
            product *= scale
            return product

        resolved = guess.values > NOISE_EDGE * _row_norm(matrix, scale)
        resolved[0] = True
        sizes = np.where(resolved, guess.values, np.inf)
        solution = refine_eigenpairs(normalised, vectors, TOLERANCE * sizes, MOST_STEPS)
        values = solution.values
    else:

        def negated_laplacian(block: Floats) -> Floats:
            product = matrix.multiply(block)
            product -= degrees * block
            return product

        def by_degrees(search: Floats, values: Floats) -> None:
            for row, value in zip(search, values.astype(np.float32), strict=True):
                row /= np.maximum(degrees + value, np.float32(mean_degree / 10))

        sizes = np.full(len(vectors), mean_degree)
        solution = refine_eigenpairs(
            negated_laplacian, vectors, TOLERANCE * sizes, MOST_STEPS, by_degrees
        )
        values = -solution.values

    residuals = solution.residuals / sizes
    if residuals.max() > LOOSEST_TOLERANCE:
        raise AnamodeError(
            f"the classification failed: the sampled graph's eigenvectors did not settle in "
            f"{MOST_STEPS} steps (residual {residuals.max():.2g}). Raise --samples."
        )
    return Refined(values, solution.vectors, residuals)


def _row_norm(matrix: SampledMatrix, scale: Floats) -> float:
    """Root mean square norm of a row of the normalised sampled part, judged from one block."""
    graph = matrix.graph
    rounds, blocks, length = graph.entries.shape
    scales = scale.reshape(blocks, length)
    total = 0.0
    for turn in range(rounds):
        partners = np.roll(scales[graph.partners[turn, 0]], -graph.offsets[turn, 0])
        total += float(np.mean((graph.entries[turn, 0] * scales[0] * partners) ** 2))
    return float(np.sqrt(2 * total) / (2 * rounds * ENTRY_SCALE))
