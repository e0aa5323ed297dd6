import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkWindowedSincPolyDataFilter

from anamode.core.mesh import lengths
from anamode.core.mesh.isosurface import label_surface
from anamode.core.mesh.polydata import polydata
from anamode.core.mesh.smoothing import GENTLE, STRONG, Rings, sinc_shifts


def sponge(side, seed=0):
    """A closed surface of many holes and ring sizes, made rough again."""
    random = np.random.default_rng(seed)
    noise = gaussian_filter(random.normal(size=(side,) * 3), 1)
    mesh = label_surface(noise >= np.median(noise), np.eye(4))
    return mesh.points + random.normal(0, 0.2, mesh.points.shape), mesh.faces


def assert_sums_match_brute_force(points, faces):
    rings = Rings(faces)
    found = rings.neighbours @ points * np.bincount(faces.flat)[:, None]
    expected = np.zeros_like(points)
    np.add.at(expected, faces, points[np.roll(faces, 1, axis=1)])
    assert np.allclose(found, expected)
    values = np.arange(len(faces), dtype=float)
    assert np.array_equal(rings.triangles @ values, np.bincount(faces.flat, values.repeat(3)))


@given(st.integers(1, 8), st.integers(0, 1000))
def test_ring_sums_match_brute_force(side, seed):
    assert_sums_match_brute_force(*sponge(side, seed))


def test_ring_sums_match_brute_force_over_several_blocks():
    points, faces = sponge(50)
    assert len(points) > 70_000
    assert_sums_match_brute_force(points, faces)


@pytest.mark.parametrize(("ours", "pass_band"), [(STRONG, 0.001), (GENTLE, 0.25)])
def test_each_filter_moves_points_as_vtks_does(ours, pass_band):
    points, faces = sponge(14)
    smoother = vtkWindowedSincPolyDataFilter()
    smoother.SetInputData(polydata(points, faces))
    smoother.SetPassBand(pass_band)
    smoother.SetNumberOfIterations(ours[1])
    smoother.NormalizeCoordinatesOn()
    smoother.Update()
    expected = vtk_to_numpy(smoother.GetOutput().GetPoints().GetData()) - points
    (found,) = sinc_shifts(points, Rings(faces), ours)
    assert lengths(found - expected).max() < 0.05 * lengths(expected).mean()


def test_shifts_do_not_depend_on_position_or_on_the_other_filter():
    points, faces = sponge(10)
    (alone,) = sinc_shifts(points, Rings(faces), GENTLE)
    _, moved = sinc_shifts(points + 300, Rings(faces), STRONG, GENTLE)
    assert np.abs(moved - alone).max() < 1e-3
