import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from shapes import egg

from anamode.core.mesh import area_vectors
from anamode.core.report.rendering import Camera, View, cameras


def hull(stretch):
    points = egg()[0]
    points = points[ConvexHull(points).vertices]
    points = points / np.ptp(points, axis=0) * stretch
    points = points @ Rotation.random(random_state=1).as_matrix()
    return points, ConvexHull(points)


@pytest.mark.parametrize(("stretch", "count"), [((1.4, 1.2, 1), 6), ((6, 1.2, 1), 4)])
def test_the_views_show_the_near_side_unmirrored_and_between_them_all_sides(stretch, count):
    points, outer = hull(stretch)
    views, seen = cameras(points), set()
    assert len(views) == count
    for camera in views:
        camera = Camera(camera.turn, camera.middle, camera.extent, 200)
        view = View.of(points, outer.simplices, camera)
        assert (outer.equations[view.triangles, :3] @ camera.turn[:, 2] > 0).mean() > 0.999
        assert np.linalg.det(camera.turn) == pytest.approx(-1)  # pixel rows run downwards
        outline = np.abs(area_vectors(points, outer.simplices) @ camera.turn[:, 2]).sum() / 2
        assert len(view.pixels) == pytest.approx(outline * 200**2, rel=0.005)  # no gaps
        seen |= set(view.triangles)
    assert len(seen) > 0.98 * len(outer.simplices)


def test_values_are_blended_to_the_pixels_centres():
    points, outer = hull((1.4, 1.2, 1))
    camera = cameras(points)[2]
    camera = Camera(camera.turn, camera.middle, camera.extent, 100)
    view, places = View.of(points, outer.simplices, camera), camera.pixels(points)
    rows, columns = np.divmod(view.pixels, camera.size[0])
    np.testing.assert_allclose(view.blended(places[:, 0]), columns + 0.5, atol=0.02)
    np.testing.assert_allclose(view.blended(places[:, 1]), rows + 0.5, atol=0.02)


def test_of_two_triangles_that_cross_each_pixel_has_the_nearer():
    points = np.array([[0, 0, -1], [8, 0, 1], [0, 8, -1], [0, 0, 0], [8, 0, 0], [0, 8, 0.0]])
    camera = Camera(np.eye(3), np.array([4.0, 4, 0]), np.array([8.0, 8]), 10)
    view = View.of(points, np.arange(6).reshape(2, 3), camera)
    assert np.array_equal(view.triangles == 0, view.pixels % 80 >= 40)


def test_flat_landmarks_are_seen_as_they_were_digitised():
    (camera,) = cameras(np.array([[0, 0, 0], [1, 5, 0], [2, 0, 0.0]]))
    assert np.array_equal(camera.turn, np.diag([1, -1, 1]))
