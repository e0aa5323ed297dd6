from dataclasses import replace

import numpy as np
import pytest
from raw_shapes import apart, bones, closest, fit, joined, observed, raw, turned
from scipy.spatial.transform import Rotation
from shapes import egg

from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh
from anamode.core.shape.correspondence import correspond

COUNT = len(bones()[0].points)


def neighbour(mesh, degrees=0):
    """A smaller bone that lies against the first, with a fifth of its area."""
    turn = Rotation.from_euler("x", degrees, degrees=True).as_matrix()
    centre = bones()[0].points.mean(axis=0)
    return replace(mesh, points=0.45 * (mesh.points - centre) @ turn + centre + [34, 8, 40])


def second_piece(mesh):
    return Mesh(mesh.points[COUNT:], mesh.faces)


@pytest.fixture(scope="module")
def template():
    return joined(bones()[0], neighbour(bones()[0]))


@pytest.mark.parametrize(("reflect", "degrees"), [(False, 0), (True, 12)])
def test_each_piece_keeps_to_its_own_bone_across_a_bent_joint(template, reflect, degrees):
    small = turned(neighbour(raw(2), degrees), 1, reflect)
    (result,) = fit([joined(small, turned(raw(1), 1, reflect))], template, mirror=True)
    truth = turned(joined(bones()[1], neighbour(bones()[2], degrees)), 1, reflect)
    assert (result.status, result.mesh.mirrored) == ("ok", reflect)
    assert apart(result.mesh, truth) < 1.5
    assert closest(small, result.mesh.points[COUNT:])[0].max() < 1e-6


def test_a_missing_piece_is_unobserved_and_reported(template):
    (result,) = fit([raw(1)], template)
    assert np.array_equal(observed(result.mesh), np.arange(2 * COUNT) < COUNT)
    assert "lacks separate pieces" in result.note


def test_pieces_from_the_other_side_need_mirror(template):
    (result,) = fit([turned(joined(raw(1), neighbour(raw(2))), 0, reflect=True)], template)
    assert "mirror=True" in result.failure


@pytest.mark.parametrize("having", [1, 4])
def test_a_piece_is_kept_if_the_cohort_shares_it(having):
    meshes = [joined(raw(i), *[neighbour(raw(i))] * (i < having)) for i in range(4)]
    fits = correspond(meshes, vertices=1500)
    gap = closest(fits[0].mesh, neighbour(raw(0)).points)[0].mean()
    assert (gap < 1, fits[0].status) == ((True, "ok") if having == 4 else (False, "check"))


def test_a_piece_of_another_anatomy_fails_its_subject(template):
    points, faces = egg(800)
    stranger = Mesh(points * 1.3 + neighbour(raw(2)).points.mean(axis=0), faces)
    (result,) = fit([joined(raw(1), stranger)], template)
    assert "piece 2, " in result.failure and result.mesh is None


def test_a_template_of_loose_triangles_is_refused():
    soup = Mesh(np.random.default_rng(0).random((600, 3)), np.arange(600).reshape(-1, 3))
    with pytest.raises(AnamodeError, match="separate pieces, and at most 64"):
        correspond([soup])
