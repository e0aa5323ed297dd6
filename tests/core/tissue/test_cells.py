import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from anamode.core.tissue.spectral.cells import clip_range, coarsen, draw_cells, group_voxels
from anamode.core.tissue.spectral.kmeans import kmeans, nearest

seeds = st.integers(0, 2**16)


@given(seeds, st.integers(1, 6), st.integers(1, 3000), st.integers(1, 200))
def test_cells_keep_the_count_and_the_mean_of_their_voxels(seed, channels, voxels, most):
    intensities = np.random.default_rng(seed).normal(5, 2, (channels, voxels)).astype(np.float32)
    cells = group_voxels(intensities, clip=False)
    assert np.array_equal(np.bincount(cells.index), cells.counts)
    assert np.abs(cells.values[:, cells.index] - intensities).max() <= np.ptp(intensities) / 39

    merged = coarsen(cells, most)
    assert len(merged) == min(most, len(cells))
    assert merged.counts.sum() == voxels
    assert merged.mean() == pytest.approx(intensities.mean(axis=1, dtype=float))


def test_clipping_ignores_zeros_and_wild_values():
    values = np.linspace(100, 200, 10_001, dtype=np.float32)
    spoilt = np.concatenate([values, np.zeros(500), np.full(150, 1e6)]).astype(np.float32)
    assert clip_range(values) == clip_range(spoilt) == pytest.approx((100.5, 199.5))


@given(seeds)
def test_draws_cannot_miss_a_class_that_fills_two_shares(seed):
    drawn = draw_cells(np.array([613.0, 50, 337]), 40, np.random.default_rng(seed))
    assert np.bincount(drawn) == pytest.approx([24.5, 2, 13.5], abs=1)


@pytest.mark.parametrize("seed", range(4))
def test_kmeans_is_as_good_as_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(0, 3, (5, 3))[rng.integers(5, size=4000)] + rng.normal(size=(4000, 3))
    weights = rng.integers(1, 9, 4000).astype(float)
    centres = kmeans(points, weights, 5, 50, rng)
    cost = weights @ np.square(points - centres[nearest(points, centres)]).sum(axis=1)
    reference = KMeans(5, n_init=10, random_state=0).fit(points, sample_weight=weights)
    assert cost <= 1.001 * reference.inertia_
