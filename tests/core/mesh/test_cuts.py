import numpy as np
import pytest
from raw_shapes import bones, cut, joined, raw, tube, turned
from shapes import egg

from anamode.core.image.voxels import bounding_box
from anamode.core.mesh import Mesh, enclosed_volume
from anamode.core.mesh.cleaning import clean_surface
from anamode.core.mesh.cuts import open_cuts
from anamode.core.mesh.isosurface import label_surface
from anamode.core.phantom.voxels import voxelise
from anamode.core.shape.alignment import Similarity


@pytest.mark.parametrize(("low", "high", "count"), [(0, 0.5, 1), (0.8, 1, 1), (0.25, 0.7, 2)])
@pytest.mark.parametrize("scale", [1e-3, 1])
def test_a_capped_bone_becomes_the_open_one(low, high, count, scale):
    capped, opened = (
        clean_surface(turned(cut(raw(1), low, high, each), 0, scale=scale))
        for each in (True, False)
    )
    result = open_cuts(capped)
    assert (len(capped.rims), len(result.rims)) == (0, count)
    assert result.area == pytest.approx(opened.area, rel=0.02)


@pytest.mark.parametrize(("thickness", "blur"), [(1, 0), (2, 0), (1, 3)])
@pytest.mark.parametrize("margin", [0, 3])
@pytest.mark.parametrize("way", [1, -1])
def test_the_cap_of_a_coarse_label_is_found(thickness, blur, margin, way):
    """The shaft is under four voxels in radius, and is cut at the scan's edge or within it."""
    labels, _ = voxelise(bones()[1], Similarity(np.eye(3), 1, np.zeros(3)), spacing=4)
    half = np.moveaxis(labels == 1, np.argmax(labels.shape), 0)[::way][:60:thickness]
    affine = np.diag([4 * thickness, 4, 4, 1])
    mesh = label_surface(np.pad(half, margin)[::way], affine, blur)
    (rim,) = (opened := open_cuts(clean_surface(mesh))).rims
    end = (way * mesh.points[:, 0]).max()
    assert end - (way * opened.points[rim, 0]).min() < 7 * thickness
    volume = half.sum() * np.linalg.det(affine)
    assert enclosed_volume(mesh.points, mesh.faces) == pytest.approx(volume, rel=0.005)


def test_a_whole_label_in_a_tight_box_has_no_cap():
    labels, affine = voxelise(bones()[1], Similarity(np.eye(3), 1, np.zeros(3)), spacing=3)
    surface = clean_surface(label_surface(labels[bounding_box(labels == 1)] == 1, affine))
    assert open_cuts(surface) is surface


def test_whole_shapes_have_no_cap():
    box = label_surface(np.ones((30, 34, 40), bool), np.eye(4))
    for mesh in (*bones(), Mesh(*egg(2000)), Mesh(*egg(60)), box):
        surface = clean_surface(mesh)
        assert open_cuts(surface) is surface


def test_the_marrow_cavity_behind_a_cap_is_dropped():
    outer = Mesh(*tube(lambda height: 14 * np.sqrt(1.001 - height**8)))
    inner = Mesh(outer.points * [0.6, 0.6, 0.9], outer.faces)
    both, ring = joined(outer, inner), np.arange(30)
    onward, shift = (ring + 1) % 30, len(outer.points)
    cap = np.r_[np.c_[ring, onward, ring + shift], np.c_[onward, onward + shift, ring + shift]]
    result = open_cuts(clean_surface(Mesh(both.points, np.r_[both.faces, cap])))
    assert result.area == pytest.approx(clean_surface(outer).area, rel=0.02)
