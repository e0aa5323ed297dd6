import numpy as np
import pytest
from raw_shapes import keeping, two_way_distance
from shapes import egg

from anamode.core.mesh import Mesh, edges, enclosed_volume, triangle_areas
from anamode.core.mesh.cleaning import clean_surface
from anamode.core.mesh.remeshing import remesh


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
    areas = triangle_areas(result.points, result.faces)
    assert areas.std() < 0.25 * areas.mean() and areas.max() < 2 * np.median(areas)
    assert enclosed_volume(result.points, result.faces) > 0
