import numpy as np
import pytest
from scipy.spatial import ConvexHull, Delaunay
from scipy.spatial.transform import Rotation
from shapes import egg

from anamode.core.mesh import area_vectors, outward_faces
from anamode.core.report.rendering import Camera, View, cameras


def hull(stretch):
    points = egg()[0]
    points = points[ConvexHull(points).vertices]
    points = points / np.ptp(points, axis=0) * stretch
    points = points @ Rotation.random(random_state=1).as_matrix()
    outer = ConvexHull(points)
    outer.simplices = outward_faces(points, outer.simplices.astype(int))
    return points, outer


@pytest.mark.parametrize(("stretch", "count"), [((1.4, 1.2, 1), 6), ((6, 1.2, 1), 4)])
def test_the_views_show_the_near_side_unmirrored_and_between_them_all_sides(stretch, count):
    points, outer = hull(stretch)
    views, seen = cameras(points, faces=outer.simplices), set()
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
    camera = cameras(points, faces=outer.simplices)[2]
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


def mask():
    """An open surface like a face: taller than it is wide, with a nose below its middle."""
    x, y = np.mgrid[-1:1:21j, -1.4:1.4:29j].reshape(2, -1)
    z = 0.5 * np.exp(-8 * x**2 - 4 * (y + 0.4) ** 2) - 0.5 * x**2 - 0.2 * y**2
    points, faces = np.c_[x, y, z], Delaunay(np.c_[x, y]).simplices.astype(int)
    return points, outward_faces(points, faces)


@pytest.mark.parametrize("seed", range(6))
def test_an_open_surface_is_seen_from_outside_and_not_on_its_side_however_it_lies(seed):
    (points, faces), turn = mask(), Rotation.random(random_state=seed).as_matrix()
    views = cameras(points @ turn, faces=faces[:, :: (-1) ** seed])
    eyes = np.array([turn @ view.turn[:, 2] for view in views])
    assert eyes[0, 2] > 0.99 and (eyes[:, 2] > 0.4).all()
    assert abs((turn @ views[0].turn)[1, 1]) > 0.99


@pytest.mark.parametrize(
    ("space", "turn"), [("", np.eye(3)), ("LPS", [[1, 0, 0], [0, 0, 1], [0, -1, 0]])]
)
def test_a_face_is_the_right_way_up_in_its_files_axes(space, turn):
    points, faces = mask()
    camera = cameras(points @ turn, faces=faces, space=space)[0]
    assert camera.pixels(np.array([0, 1.0, 0]) @ turn)[1] < camera.pixels(np.zeros(3))[1]
    assert camera.side(space) == ("from the front" if space else "")


@pytest.mark.parametrize(("space", "left"), [("LPS", 1), ("RAS", -1)])
def test_views_are_named_for_the_patients_sides(space, left):
    points, outer = hull((1.4, 1.2, 1))
    points = points @ Rotation.random(random_state=1).as_matrix().T
    eyes = {
        v.side(space): v.turn[:, 2] for v in cameras(points, faces=outer.simplices, space=space)
    }
    assert len(eyes) == 6 and eyes["from above"][2] > 0.8
    assert left * eyes["from the left"][0] > 0.8 and left * eyes["from the back"][1] > 0.8


def test_flat_landmarks_are_seen_as_they_were_digitised():
    (camera,) = cameras(np.array([[0, 0, 0], [1, 5, 0], [2, 0, 0.0]]), faces=np.empty((0, 3), int))
    assert np.array_equal(camera.turn, np.diag([1, -1, 1]))
