import heapq
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation
from shapes import egg, sheet, smooth_field
from sklearn.metrics import adjusted_rand_score

from anamode.core.errors import AnamodeError
from anamode.core.io.population import read_population
from anamode.core.shape.clustering import energy, hierarchy, merging
from anamode.core.shape.clustering.field import Field
from anamode.core.shape.fitting import fit_pca
from anamode.core.shape.population import aligned

seeds = st.integers(0, 10_000)


def wavy(seed, vertices=200):
    points, faces = egg(vertices)
    return Field(points, faces, smooth_field(points, np.random.default_rng(seed)))


def areas_of(field):
    a, b, c = field.points[field.faces.T]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2


def neighbours(faces):
    sharing = {}
    for index, (a, b, c) in enumerate(faces.tolist()):
        for edge in ((a, b), (b, c), (c, a)):
            sharing.setdefault(frozenset(edge), []).append(index)
    return [(i, j) for group in sharing.values() for i in group for j in group if i < j]


def matrix_energy(pair):
    direction = np.linalg.eigh(pair[0])[1][:, -1]
    return np.trace(pair[1]) - direction @ pair[1] @ direction


def greedy_energies(field, assigned):
    """The reference: one merge at a time. Returns the total energy at each number of clusters."""
    vectors, areas = field.vectors[field.faces[assigned]], areas_of(field)
    length = np.linalg.norm(vectors, axis=2)
    weights = np.stack([length**0, length.max() / length**3]) * areas[assigned, None] / areas.sum()
    sums = list(np.einsum("kfc,fci,fcj->fkij", weights / 3, vectors, vectors))
    own = list(map(matrix_energy, sums))
    around, heap = {index: set() for index in range(len(sums))}, []

    def link(a, b):
        around[a].add(b)
        around[b].add(a)
        heapq.heappush(heap, (matrix_energy(sums[a] + sums[b]) - own[a] - own[b], a, b))

    for a, b in neighbours(field.faces[assigned]):
        link(a, b)
    totals = {len(around): sum(own)}
    while heap:
        cost, a, b = heapq.heappop(heap)
        if a in around and b in around:
            others = (around.pop(a) | around.pop(b)) & around.keys()
            around[len(sums)] = set()
            sums.append(sums[a] + sums[b])
            own.append(own[a] + own[b] + cost)
            for other in others:
                link(other, len(sums) - 1)
            totals[len(around)] = totals[len(around) + 1] + cost
    return totals


def assert_near_greedy(field):
    tree = hierarchy(field)
    expected = greedy_energies(field, tree.assigned)
    for count in (10, 20, 30, 40, 100):
        assert tree.at_count(count).energy == pytest.approx(expected[count], rel=0.05)


def assert_connected(field, labels):
    pairs = np.array([p for p in neighbours(field.faces) if labels[p[0]] == labels[p[1]]])
    graph = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(labels),) * 2)
    pieces = connected_components(graph, directed=False)[1]
    assert len(set(pieces[labels > 0])) == labels.max()


@pytest.mark.parametrize("seed", range(5))
def test_the_energy_is_within_five_percent_of_one_merge_at_a_time(seed):
    assert_near_greedy(wavy(seed, 600))


@pytest.mark.parametrize(("name", "modes"), [("femur", [2]), ("spharm", [1, 2, 3, 4, 5])])
def test_real_modes_are_within_five_percent_of_one_merge_at_a_time(data, name, modes):
    model = fit_pca(aligned(read_population(sorted((data / "shapes" / name).iterdir()))), 5)
    for mode in modes:
        assert_near_greedy(model.field(mode))


@given(seeds, st.sampled_from([(3, 2, 1), (1, 0, 0), (1, 1, 0), (1, 1, 1), (0, 0, 0), (2, 1, 1)]))
def test_the_closed_form_energy_is_the_eigensolvers(seed, spectrum):
    turn = Rotation.from_quat(np.random.default_rng(seed).normal(size=4)).as_matrix()
    # Q is as degenerate as M, so every choice among tied directions has one energy.
    pair = np.array([turn * values @ turn.T for values in (spectrum, np.square(spectrum) + 1)])
    moments = pair[:, [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]].reshape(12, 1)
    assert energy.energies(moments)[0] == pytest.approx(matrix_energy(pair), abs=1e-6)


@given(seeds, st.integers(3, 40))
def test_clusters_are_connected_and_their_table_is_the_brute_force_one(seed, count):
    field = wavy(seed)
    found, areas = hierarchy(field).at_count(count), areas_of(field)
    assert_connected(field, found.labels)
    length = np.linalg.norm(field.vectors, axis=1)
    np.testing.assert_array_equal(
        found.labels == 0, length[field.faces].mean(1) < 0.1 * length.max()
    )
    assert (np.diff(found.areas) <= 0).all()
    for index in range(count):
        inside = found.labels == index + 1
        vectors, weights = (
            field.vectors[field.faces[inside]].reshape(-1, 3),
            areas[inside].repeat(3),
        )
        direction = np.linalg.eigh(vectors.T * weights @ vectors)[1][:, -1]
        across = np.linalg.norm(np.cross(vectors, direction), axis=1)
        angles = np.arctan2(across, np.abs(vectors @ direction))
        assert abs(direction @ found.directions[index]) == pytest.approx(1)
        assert weights @ vectors @ found.directions[index] > 0
        assert found.areas[index] == pytest.approx(areas[inside].sum())
        assert found.spreads[index] ** 2 == pytest.approx(np.average(angles**2, weights=weights))
        magnitude = np.average(np.linalg.norm(vectors, axis=1), weights=weights)
        assert found.magnitudes[index] == pytest.approx(magnitude)


@given(seeds, st.sampled_from([1e-3, 1e3]))
def test_pose_units_and_the_order_of_triangles_change_nothing(seed, unit):
    field, random = wavy(seed), np.random.default_rng(seed)
    turn, order = Rotation.from_quat(random.normal(size=4)), random.permutation(len(field.faces))
    other = Field(
        unit * turn.apply(field.points) + 9, field.faces[order], turn.apply(field.vectors) * -7
    )
    first, second = (hierarchy(f).at_gamma(0.005) for f in (field, other))
    np.testing.assert_array_equal(second.labels, first.labels[order])


def test_gamma_is_the_price_of_a_cluster():
    tree = hierarchy(wavy(1))
    counts = [len(tree.at_gamma(gamma).areas) for gamma in (0.001, 0.01, 0.1)]
    assert counts[0] > counts[1] > counts[2]
    for gamma, count in zip((0.001, 0.01, 0.1), counts, strict=True):
        assert tree.at_count(count - 1).energy - tree.at_count(count).energy >= gamma
        assert tree.at_count(count).energy - tree.at_count(count + 1).energy < gamma


@pytest.mark.parametrize("side", [30, 200])
def test_planted_regions_are_recovered(side):
    points, faces = sheet(side)
    region = 2 * (points[:, 0] > 0.5) + (points[:, 1] > 0.4)
    vectors = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, 0, 0.8]])[region]
    vectors += np.random.default_rng(0).normal(0, 0.05, vectors.shape)
    labels = hierarchy(Field(points, faces, vectors)).at_count(4).labels
    whole = np.ptp(region[faces], axis=1) == 0
    assert adjusted_rand_score(region[faces[whole, 0]], labels[whole]) == 1


def test_opposite_vectors_are_one_direction():
    points, faces = sheet(12)
    vectors = np.outer(np.where(points[:, 0] > 0.3, 1, -1), [1, 2, 2])
    found = hierarchy(Field(points, faces, vectors)).at_gamma(1e-6)
    np.testing.assert_allclose(found.directions, [[1 / 3, 2 / 3, 2 / 3]])
    assert found.mean_spread < 1e-7


@pytest.mark.parametrize("turning", [0, 1e-4, 1])
def test_ties_and_smooth_fields_take_far_fewer_rounds_than_merges(monkeypatch, turning):
    rounds, choose = [], merging._choose
    monkeypatch.setattr(merging, "_choose", lambda *args: rounds.append(1) or choose(*args))
    points, faces = sheet(100)
    angle = turning * points[:, 0] ** 2
    tree = hierarchy(
        Field(points, faces, np.column_stack([np.cos(angle), np.sin(angle), 0 * angle]))
    )
    assert tree.tree.pieces == 1
    assert len(rounds) < len(faces) / 20


def test_pieces_fins_slivers_unused_vertices_and_zero_vectors_are_clustered():
    points, faces = sheet(6)
    fin_and_slivers = [[7, 8, 72], [0, 1, 1], [0, 1, 2]]
    points = np.vstack([points, points + 5, [[0.2, 0.3, 1], [9, 9, 9]]])
    faces = np.vstack([faces, faces + 36, fin_and_slivers])
    vectors = np.tile([0.0, 0, 1], (74, 1))
    vectors[14], vectors[73] = 0, 1e6
    field = Field(points, faces, vectors)
    found = hierarchy(field).at_gamma(0.01)
    assert sorted(found.triangles) == [50, 53]
    assert_connected(field, found.labels)
    np.testing.assert_allclose(found.spreads, 0, atol=1e-7)
    assert np.isfinite(hierarchy(field, 0).at_count(103).spreads).all()
    with pytest.raises(AnamodeError, match="2 to 103, not 1"):
        hierarchy(field).at_count(1)


def test_a_field_with_nothing_to_cluster_is_refused():
    field = wavy(0)
    with pytest.raises(AnamodeError, match="zero everywhere"):
        hierarchy(replace(field, vectors=0 * field.vectors))
    with pytest.raises(AnamodeError, match="Lower `min_magnitude`"):
        hierarchy(field, 1.0)
