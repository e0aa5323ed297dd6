import numpy as np
import pytest
from raw_shapes import apart, bones, fit, joined, keeping, raw, turned, two_way_distance
from shapes import egg

from anamode.core.mesh import Mesh, edges, enclosed_volume
from anamode.core.shape.correspondence.cleaning import clean_surface
from anamode.core.shape.correspondence.remeshing import remesh
from anamode.core.shape.correspondence.template import most_typical


@pytest.mark.parametrize("count", [300, 1999, 2000, 2001, 7000])
@pytest.mark.parametrize("is_open", [False, True])
def test_remeshing_gives_the_count_and_keeps_the_shape(count, is_open):
    mesh = Mesh(*egg(2000))
    surface = clean_surface(keeping(mesh, mesh.points[:, 0] < 20) if is_open else mesh)
    result = remesh(surface, count)
    assert len(result.points) == len(np.unique(result.faces)) == count
    distinct, triangles_at = edges(result.faces)
    assert triangles_at.max() == 2
    assert count - len(distinct) + len(result.faces) == (1 if is_open else 2)
    assert two_way_distance(result, surface) < 0.1
    assert enclosed_volume(result.points, result.faces) > 0


def test_the_template_is_a_whole_bone_of_the_usual_kind_in_any_order():
    heights = raw(1).points[:, np.ptp(raw(1).points, axis=0).argmax()]
    odd = [Mesh(*egg(2000)), keeping(raw(1), heights < heights.mean())]
    surfaces = [clean_surface(m) for m in [*odd, *(turned(raw(i), i) for i in range(1, 6))]]
    chosen = most_typical(surfaces)
    assert chosen >= len(odd)
    assert most_typical(surfaces[::-1]) == len(surfaces) - 1 - chosen


def test_a_given_template_keeps_its_seams_fragments_and_winding():
    bone = bones()[0]
    soup = Mesh(bone.points[bone.faces.ravel()], np.arange(bone.faces.size).reshape(-1, 3)[:, ::-1])
    given = joined(soup, Mesh(egg(20)[0] / 10 + bone.points.max(axis=0), egg(20)[1]))
    result = fit([raw(1)], given)[0].mesh
    assert np.array_equal(result.faces, given.faces)
    assert len(result.points) == len(given.points)
    truth = Mesh(bones()[1].points[bone.faces.ravel()], soup.faces)
    assert apart(Mesh(result.points[: bone.faces.size], soup.faces), truth) < 1.5
