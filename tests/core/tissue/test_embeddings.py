"""The three embeddings against the dense voxels x voxels eigenproblem."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from anamode.core.errors import AnamodeError
from anamode.core.tissue.settings import Settings
from anamode.core.tissue.spectral import cluster_intensities
from anamode.core.tissue.spectral.affinity import in_widths
from anamode.core.tissue.spectral.cells import group_voxels
from anamode.core.tissue.spectral.exact import exact_eigenpairs
from anamode.core.tissue.spectral.stochastic import (
    EXTRA_EDGES,
    TOLERANCE,
    sample_matrix,
    solve_sampled,
)

WIDTH = 25.0


def mixture(channels, voxels=1501, seed=0):
    rng = np.random.default_rng(seed)
    means = np.array([[30, 70, 100], [100, 50, 30], *rng.uniform(30, 100, (4, 3))])[:channels]
    classes = rng.choice(3, voxels, p=[0.2, 0.45, 0.35])
    return (means[:, classes] + rng.normal(0, 6, (channels, voxels))).astype(np.float32), classes


def dense_similarity(intensities, width=WIDTH):
    bounds = np.quantile(intensities, (0.005, 0.995), axis=1, method="nearest")
    points = np.clip(intensities.T.astype(float), *bounds) / width
    return np.exp(-cdist(points, points, "sqeuclidean"))


def dense_solution(intensities):
    weights = dense_similarity(intensities)
    scale = weights.sum(axis=1) ** -0.5
    values, vectors = np.linalg.eigh(scale[:, None] * weights * scale)
    features = vectors[:, :-4:-1] * values[:-4:-1]
    return values[:-4:-1], features / np.linalg.norm(features, axis=1, keepdims=True)


def embed(intensities, method, **options):
    settings = Settings(method, widths=(WIDTH,), **options)
    return cluster_intensities(intensities, settings, keep_features=True)


def distance(features, reference):
    signs = np.sign((features * reference).sum(axis=0))
    return np.sqrt(np.mean((features * signs - reference) ** 2))


@pytest.mark.parametrize(("channels", "tolerance"), [(1, 2e-4), (2, 3e-3), (3, 1e-2), (6, 2e-2)])
def test_the_exact_embedding_is_the_dense_solution(channels, tolerance):
    intensities, _ = mixture(channels)
    values, features = dense_solution(intensities)
    result = embed(intensities, "exact")
    assert result.embedding.eigenvalues == pytest.approx(values, abs=tolerance)
    assert distance(result.features(), features) < tolerance


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(
    ("method", "counts", "finest"),
    [("ss", (10, 100, 1000), 0.03), ("nystrom", (4, 12, 200), 0.003)],
)
def test_samplers_differ_between_seeds_and_approach_the_dense_solution(
    method, counts, finest, channels
):
    intensities, _ = mixture(channels)
    _, reference = dense_solution(intensities)
    errors = []
    for samples in counts:
        runs = [embed(intensities, method, samples=samples, seed=s).features() for s in (0, 1)]
        assert not np.array_equal(*runs)
        errors.append(np.mean([distance(run, reference) for run in runs]))
    assert errors[0] > 1.3 * errors[1]
    assert errors[2] < min(errors[1], finest)


@pytest.mark.parametrize(("method", "tolerance"), [("exact", 1e-3), ("nystrom", 1e-3), ("ss", 0.1)])
def test_the_papers_laplacian_is_degrees_less_weights(method, tolerance):
    intensities, classes = mixture(1)
    weights = dense_similarity(intensities, 12.0)
    values, vectors = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)
    settings = Settings(method, samples=400, widths=(12.0,), laplacian="unnormalised")
    result = cluster_intensities(intensities, settings, keep_features=True)
    voxels = len(classes)
    assert result.embedding.eigenvalues == pytest.approx(values[:3] / voxels, abs=tolerance / 30)
    cosines = np.linalg.svd(vectors[:, :3].T @ result.features() / voxels**0.5, compute_uv=False)
    assert cosines.min() > 1 - tolerance
    assert np.mean(result.classes() == classes) > 0.98


def sampled_problem(voxels, samples):
    intensities, _ = mixture(1, voxels)
    cells = in_widths(group_voxels(intensities), np.array([WIDTH]))
    guess = exact_eigenpairs(cells, 3, "normalised")
    matrix = sample_matrix(cells, cells.index, guess.degrees, samples, np.random.default_rng(0))
    dense = matrix.multiply(np.eye(len(matrix.baseline), dtype=np.float32)).astype(float)
    return intensities, guess, matrix, dense


def test_each_voxel_is_compared_with_its_number_of_partners():
    intensities, _, matrix, dense = sampled_problem(701, 10)
    outer = np.outer(matrix.baseline, matrix.baseline)
    sampled = (dense - outer / 701) * 20
    assert sampled == pytest.approx(sampled.T, abs=1e-5)
    assert not sampled[701:].any()

    # Every entry is a whole number of copies of the true one, and a row holds twice 10 of them.
    expected = dense_similarity(intensities) - outer[:701, :701]
    clear = np.abs(expected) > 0.02
    copies = sampled[:701, :701][clear] / expected[clear]
    assert copies == pytest.approx(np.rint(copies), abs=0.1)
    assert copies.sum() / clear.mean() / 701 == pytest.approx(20 * 701 / len(dense), rel=0.05)


def test_the_solver_converges_on_the_sampled_matrix_and_not_on_its_guess():
    _, guess, matrix, dense = sampled_problem(1501, 30)
    degrees = np.maximum(dense.sum(axis=1), 0)
    scale = (degrees + EXTRA_EDGES / 60 * degrees[:1501].mean()) ** -0.5
    normalised = scale[:, None] * dense * scale

    solution = solve_sampled(matrix, guess, "normalised")
    residuals = solution.vectors @ normalised - solution.values[:, None] * solution.vectors
    assert np.linalg.norm(residuals, axis=1).max() < TOLERANCE
    assert solution.values == pytest.approx(np.linalg.eigvalsh(normalised)[:-4:-1], abs=1e-3)
    start = np.pad(guess.vectors[matrix.cell, 1], (0, len(dense) - 1501)) / 1501**0.5
    assert np.linalg.norm(normalised @ start - solution.values[1] * start) > 5 * TOLERANCE


@pytest.mark.parametrize("method", ["ss", "nystrom", "exact"])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("fraction", [1, 3])
def test_the_papers_wide_kernels_still_find_the_classes(method, channels, fraction):
    intensities, classes = mixture(channels, 20_000)
    result = cluster_intensities(intensities, Settings(method, width_fraction=fraction))
    assert np.mean(result.classes() == classes) > 0.98


@pytest.mark.parametrize("method", ["ss", "nystrom", "exact"])
def test_classes_do_not_depend_on_the_order_of_the_voxels(method):
    intensities, _ = mixture(2, 20_000)
    order = np.random.default_rng(0).permutation(20_000)
    first, second = (embed(x, method, samples=12) for x in (intensities, intensities[:, order]))
    assert np.array_equal(first.classes()[order], second.classes())


def test_a_run_that_finds_no_real_classes_fails():
    intensities, _ = mixture(1, 20_000)
    with pytest.raises(AnamodeError, match=r"classification failed.*unnormalised"):
        cluster_intensities(
            intensities, Settings(plain=True, widths=(60.0,), laplacian="unnormalised")
        )
    with pytest.raises(AnamodeError, match=r"classification failed.*default width"):
        cluster_intensities(intensities, Settings(widths=(1e-6,)))
    with pytest.raises(AnamodeError, match="2 landmarks cannot separate 3 classes"):
        cluster_intensities(intensities, Settings(samples=2))


@pytest.mark.parametrize("method", ["ss", "nystrom"])
def test_more_samples_than_memory_holds_are_refused(method):
    with pytest.raises(AnamodeError, match="GB of memory"):
        embed(mixture(1)[0], method, samples=10**12)
