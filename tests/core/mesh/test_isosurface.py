import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from raw_shapes import closest
from scipy.spatial.transform import Rotation
from vtkmodules.vtkFiltersCore import vtkConnectivityFilter, vtkMassProperties

from anamode.core.mesh import area_vectors, enclosed_volume, lengths, unit
from anamode.core.mesh.isosurface import label_surface
from anamode.core.mesh.polydata import polydata

CENTRE = np.array([31.0, -12.0, 140.0])


def grid(spacing, oblique=False, reach=24):
    """An affine about CENTRE, and each voxel's offset from CENTRE in mm."""
    shape = np.ceil(2 * reach / np.abs(spacing)).astype(int)
    affine = np.diag([*spacing, 1.0])
    if oblique:
        affine[:3, :3] = Rotation.from_rotvec([0.4, -0.7, 0.2]).as_matrix() @ affine[:3, :3]
    affine[:3, 3] = CENTRE - affine[:3, :3] @ (shape / 2 - 0.37)
    voxels = np.moveaxis(np.indices(shape), 0, -1)
    return affine, voxels @ affine[:3, :3].T + affine[:3, 3] - CENTRE


def assert_closed_with_volume(mesh, volume):
    directed = mesh.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    assert len(np.unique(directed, axis=0)) == len(directed)
    assert {*map(tuple, directed)} == {*map(tuple, directed[:, ::-1])}
    assert enclosed_volume(mesh.points, mesh.faces) == pytest.approx(volume, rel=0.005)


def shell_count(mesh):
    regions = vtkConnectivityFilter()
    regions.SetInputData(polydata(mesh.points, mesh.faces))
    regions.SetExtractionModeToAllRegions()
    regions.Update()
    return regions.GetNumberOfExtractedRegions()


@pytest.mark.parametrize("oblique", [False, True])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (-1, 1, 1), (0.6, 0.6, 3), (2.5, -0.7, -0.7)])
def test_a_ball_is_round_smooth_and_in_place_on_any_grid(spacing, oblique):
    affine, offsets = grid(spacing, oblique)
    inside = lengths(offsets) < 20
    mesh = label_surface(inside, affine)
    assert mesh.space == "RAS"
    assert np.abs(lengths(mesh.points - CENTRE) - 20).mean() < 0.15
    radial = unit(mesh.points[mesh.faces].mean(axis=1) - CENTRE)
    cosines = (unit(area_vectors(mesh.points, mesh.faces)) * radial).sum(axis=1)
    assert cosines.min() > 0.5
    properties = vtkMassProperties()
    properties.SetInputData(polydata(mesh.points, mesh.faces))
    # Voxel steps would add a tenth or more to the area.
    assert properties.GetSurfaceArea() == pytest.approx(4 * np.pi * 400, rel=0.015)
    assert properties.GetVolume() == pytest.approx(inside.sum() * abs(np.prod(spacing)), rel=0.005)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 2, 2), (30, 1, 1), (20, 20, 1), (12, 9, 15)])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.5, 0.5, 4)])
def test_a_label_that_fills_its_grid_is_capped_however_thin(shape, spacing):
    mesh = label_surface(np.ones(shape, bool), np.diag([*spacing, 1.0]))
    assert_closed_with_volume(mesh, np.prod(shape) * np.prod(spacing))
    assert np.ptp(mesh.points, axis=0) / spacing == pytest.approx(shape, abs=1.2)


def test_a_thin_process_survives_beside_a_large_body():
    inside = lengths(np.moveaxis(np.indices((30, 30, 50)), 0, -1) - 15.0) < 12
    inside[15, 15, 15:48] = True
    mesh = label_surface(inside, np.eye(4))
    process = mesh.points[(mesh.points[:, 2] > 32) & (mesh.points[:, 2] < 44)]
    assert lengths(process[:, :2] - 15).min() > 0.35
    assert mesh.points[:, 2].max() > 46.5


def test_cavities_and_separate_pieces_are_kept():
    affine, offsets = grid((1, 1, 1))
    radii = lengths(offsets)
    inside = ((radii < 15) & (radii > 8)) | (lengths(offsets - 17) < 4)
    mesh = label_surface(inside, affine)
    assert shell_count(mesh) == 3
    assert_closed_with_volume(mesh, inside.sum())
    assert closest(mesh, CENTRE[None])[0] == pytest.approx(8, abs=0.3)


@given(
    arrays(bool, array_shapes(min_dims=3, max_dims=3, max_side=7), fill=st.nothing()).filter(
        np.any
    ),
    st.tuples(*[st.sampled_from([-2.0, 0.5, 1.0])] * 3),
)
def test_any_label_gives_a_closed_surface_of_its_volume(inside, spacing):
    mesh = label_surface(inside, np.diag([*spacing, 1.0]))
    assert_closed_with_volume(mesh, inside.sum() * abs(np.prod(spacing)))


@pytest.mark.parametrize("spacing", [(1, 1, 1), (-0.7, 0.7, 2)])
def test_a_blur_makes_a_ragged_ball_round_and_keeps_its_place_and_volume(spacing):
    affine, offsets = grid(spacing, oblique=True, reach=18)
    inside = lengths(offsets) < 12 + np.random.default_rng(0).normal(0, 1, offsets.shape[:3])
    ragged, mesh = label_surface(inside, affine), label_surface(inside, affine, blur=1.5)
    assert_closed_with_volume(mesh, inside.sum() * abs(np.prod(spacing)))
    assert shell_count(mesh) == 1 < shell_count(ragged)
    assert np.abs(lengths(mesh.points - CENTRE) - 12).max() < 0.7
