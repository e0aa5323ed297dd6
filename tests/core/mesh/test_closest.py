import numpy as np
import pytest
from raw_shapes import closest, raw
from shapes import egg, sheet

from anamode.core.mesh import Mesh, lengths
from anamode.core.mesh.cleaning import clean_surface
from anamode.core.mesh.closest import Locator


@pytest.mark.parametrize(
    "make",
    [lambda: Mesh(*egg(12)), lambda: Mesh(*egg(5000)), lambda: raw(1)],
    ids=["coarse", "fine", "uneven"],
)
def test_distances_agree_with_vtk(make):
    mesh, random = make(), np.random.default_rng(0)
    corners = mesh.points[random.choice(mesh.faces, 2000)]
    queries = np.einsum("nk,nki->ni", random.dirichlet([0.5] * 3, 2000), corners)
    queries += random.normal(0, 0.3, queries.shape)
    hits = Locator(clean_surface(mesh)).locate(queries)
    excess = lengths(hits.points - queries) - closest(mesh, queries)[0]
    assert closest(mesh, hits.points)[0].max() < 1e-6
    # Inside a crease the walk may stop on the further of two slopes.
    assert np.mean(excess < 1e-6) > 0.95
    assert excess.mean() < 3e-3
    assert not hits.beyond_rim.any()


def test_queries_past_an_edge_are_flagged():
    queries = np.array([[0.4, 0.6, 0.1], [1.2, 0.5, 0.1], [-0.1, -0.1, 0]])
    hits = Locator(clean_surface(Mesh(*sheet(8)))).locate(queries)
    assert hits.points == pytest.approx(np.array([[0.4, 0.6, 0], [1, 0.5, 0], [0, 0, 0]]))
    assert hits.beyond_rim.tolist() == [False, True, True]


def test_a_normal_picks_the_side_of_a_thin_wall():
    points, faces = egg(2000)
    blade = Mesh(points * [1, 1, 0.005], faces)
    locator, above = Locator(clean_surface(blade)), np.array([[0.0, 0, 0.1]])
    up = np.array([[0.0, 0, 1]])
    assert locator.locate(above, up).points[0, 2] > 0 > locator.locate(above, -up).points[0, 2]
