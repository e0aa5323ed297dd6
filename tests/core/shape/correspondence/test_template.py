import numpy as np
from raw_shapes import apart, bones, fit, joined, keeping, raw, turned
from shapes import egg

from anamode.core.mesh import Mesh
from anamode.core.mesh.cleaning import clean_surface
from anamode.core.shape.correspondence.template import most_typical


def test_the_template_is_a_whole_bone_of_the_usual_kind_in_any_order():
    heights = raw(1).points[:, np.ptp(raw(1).points, axis=0).argmax()]
    odd = [Mesh(*egg(2000)), keeping(raw(1), heights < heights.mean())]
    surfaces = [clean_surface(m) for m in [*odd, *(turned(raw(i), i) for i in range(1, 6))]]
    chosen = most_typical(surfaces)[0]
    assert chosen >= len(odd)
    assert most_typical(surfaces[::-1])[0] == len(surfaces) - 1 - chosen


def test_a_given_template_keeps_its_seams_fragments_and_winding():
    bone = bones()[0]
    soup = Mesh(bone.points[bone.faces.ravel()], np.arange(bone.faces.size).reshape(-1, 3)[:, ::-1])
    given = joined(soup, Mesh(egg(20)[0] / 10 + bone.points.max(axis=0), egg(20)[1]))
    result = fit([raw(1)], given)[0].mesh
    assert np.array_equal(result.faces, given.faces)
    assert len(result.points) == len(given.points)
    truth = Mesh(bones()[1].points[bone.faces.ravel()], soup.faces)
    assert apart(Mesh(result.points[: bone.faces.size], soup.faces), truth) < 1.5
