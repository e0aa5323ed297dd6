import numpy as np
import pytest
from scipy.spatial import ConvexHull
from shapes import egg

from anamode.core.mesh import area_vectors
from anamode.core.report.rendering import View, finished


@pytest.mark.parametrize("stretch", [0.6, 3])
def test_each_view_shows_the_side_that_faces_it_and_is_not_mirrored(stretch):
    points, _ = egg()
    points = points[ConvexHull(points).vertices] * [stretch, 1, 1]
    hull = ConvexHull(points)
    view = View.of(points, hull.simplices, 300)
    for side, turn in enumerate(view.turns):
        seen = view.triangles[(view.sides == side) & (view.triangles >= 0)]
        assert np.mean(hull.equations[seen, :3] @ turn[:, 2] > 0) > 0.98
        assert np.linalg.det(turn) == pytest.approx(-1)  # pixel rows run downwards
    areas = np.abs(area_vectors(points, hull.simplices) @ view.turns[0][:, 2])
    pixels = np.bincount(view.triangles[view.triangles >= 0], minlength=len(areas))
    assert np.corrcoef(areas, pixels)[0, 1] > 0.95


def test_a_painted_surface_has_its_colour_on_white():
    points, faces = egg()
    pixels = finished(View.of(points, faces, 200).painted(np.tile([1.0, 0, 0], (len(faces), 1))))
    assert pixels.shape[1] == 200
    assert tuple(pixels[0, 0]) == (255, 255, 255)
    red, green, blue = pixels[len(pixels) // 2, 50]
    assert red > 100
    assert green == blue == 0
