import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from raw_shapes import joined, keeping, tube
from shapes import egg

from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, enclosed_volume, vertex_normals
from anamode.core.mesh.cleaning import clean_surface

EGG = Mesh(*egg())
VOLUME = enclosed_volume(EGG.points, EGG.faces)


def copy_of_egg(scale, shift):
    return Mesh(EGG.points * scale + shift, EGG.faces)


def assert_is_the_egg(surface):
    assert (len(surface.points), len(surface.faces)) == (len(EGG.points), len(EGG.faces))
    assert enclosed_volume(surface.points, surface.faces) == pytest.approx(VOLUME, rel=1e-4)
    assert not surface.rims


@given(st.integers(0, 1000), st.sampled_from([0, 0.1, 0.5, 1]), st.booleans(), st.booleans())
def test_any_winding_seams_and_repeats_give_the_same_surface(seed, inward, as_soup, repeated):
    random = np.random.default_rng(seed)
    points, faces = EGG.points, EGG.faces
    if repeated:
        faces = np.concatenate([faces, faces[:40], faces[:5, [0, 0, 1]]])
    faces = np.where(random.random((len(faces), 1)) < inward, faces[:, ::-1], faces)
    if as_soup:
        points = points[faces.ravel()] + random.normal(0, 1e-5, (faces.size, 3))
        faces = np.arange(faces.size).reshape(-1, 3)
    assert_is_the_egg(clean_surface(Mesh(points, faces)))


def test_each_neighbour_shares_the_edge_opposite_its_corner():
    surface = clean_surface(EGG)
    for face, neighbours in zip(surface.faces, surface.neighbours, strict=True):
        for corner, neighbour in zip(face, neighbours, strict=True):
            assert set(face) - set(surface.faces[neighbour]) == {corner}


@pytest.mark.parametrize(("scale", "shift"), [(0.05, 100), (0.8, 0)], ids=["stray", "inner wall"])
def test_specks_and_inner_walls_are_dropped(scale, shift):
    surface = clean_surface(joined(copy_of_egg(scale, shift), EGG))
    assert_is_the_egg(surface)
    assert surface.dropped_share == pytest.approx(scale**2 / (1 + scale**2))


def test_a_second_piece_stays_and_the_larger_comes_first():
    surface = clean_surface(joined(copy_of_egg(0.3, 100), EGG))
    assert (surface.piece_count, surface.dropped_share) == (2, 0)
    assert_is_the_egg(surface.split()[0])


def test_a_vertex_that_is_not_a_number_leaves_a_hole():
    points = EGG.points.copy()
    points[7] = np.nan
    surface = clean_surface(Mesh(points, EGG.faces))
    assert (len(surface.points), len(surface.rims)) == (len(points) - 1, 1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_tube_with_flared_ends_faces_outward(order):
    points, faces = tube(lambda height: 5 + 60 * (height - 0.5) ** 4 * 16)
    surface = clean_surface(Mesh(points, faces[:, ::order]))
    waist = np.abs(surface.points[:, 2] - 100) < 20
    outward = vertex_normals(surface.points, surface.faces) * surface.points * [1, 1, 0]
    assert outward[waist].sum(axis=1).min() > 0


def test_each_opening_is_one_rim():
    surface = clean_surface(keeping(EGG, np.abs(EGG.points[:, 0]) < 22))
    assert sorted(np.sign(surface.points[rim, 0].mean()) for rim in surface.rims) == [-1, 1]


@pytest.mark.parametrize("mesh", [Mesh(EGG.points, EGG.faces[:0]), copy_of_egg(0, 1)])
def test_a_mesh_without_area_is_refused(mesh):
    with pytest.raises(AnamodeError, match="0 triangles with any area"):
        clean_surface(mesh)
