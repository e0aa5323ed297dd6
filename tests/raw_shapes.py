"""Simulated raw meshes, and VTK's closest points, for the tests of `surface` and `correspond`."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation
from shapes import egg, smooth_field
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import vtkPlane, vtkPlaneCollection, vtkStaticCellLocator
from vtkmodules.vtkFiltersGeneral import vtkClipClosedSurface

from anamode.core.mesh import Mesh, area_vectors, lengths, unit
from anamode.core.mesh.cleaning import clean_surface
from anamode.core.mesh.isosurface import label_surface
from anamode.core.mesh.polydata import polydata
from anamode.core.mesh.remeshing import remesh
from anamode.core.mesh.sampling import farthest_points
from anamode.core.phantom.femurs import phantom_femurs
from anamode.core.phantom.voxels import voxelise
from anamode.core.shape.alignment import IDENTITY
from anamode.core.shape.correspondence import correspond
from anamode.core.shape.landmarks import Landmarks


@cache
def bones():
    """Six femurs in true correspondence and in one pose, about 450 mm long."""
    return [
        replace(mesh, space="")
        for mesh in phantom_femurs(subjects=6, vertices=2500, noise=0).meshes
    ]


@cache
def raw(index):
    """One of `bones` with a triangulation of its own."""
    return remesh(clean_surface(bones()[index]), 2000 - 50 * index)


def ellipsoids(count):
    points, faces = egg(800)
    points = unit(points - points.mean(axis=0)) * [30, 22, 15]
    random = np.random.default_rng(0)
    return [Mesh(points + 0.15 * smooth_field(points, random), faces) for _ in range(count)]


def fit(meshes, onto=None, **options):
    return correspond(meshes, onto or bones()[0], **options)


def turned(mesh, seed, reflect=False, scale=1.0):
    random = np.random.default_rng(seed)
    turn = Rotation.from_quat(random.normal(size=4)).as_matrix() * (-1 if reflect else 1)
    return replace(mesh, points=scale * (mesh.points @ turn + random.uniform(-500, 500, 3)))


def joined(*meshes):
    starts = np.cumsum([0] + [len(mesh.points) for mesh in meshes])
    faces = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]
    return Mesh(np.concatenate([mesh.points for mesh in meshes]), np.concatenate(faces))


def keeping(mesh, is_kept):
    """The triangles whose vertices are all kept."""
    return Mesh(mesh.points, mesh.faces[is_kept[mesh.faces].all(axis=1)])


def along(mesh):
    """From 0 to 1 along one of the `bones`."""
    heights = mesh.points[:, long_axis()]
    return (heights - heights.min()) / np.ptp(heights)


def long_axis():
    return np.ptp(bones()[0].points, axis=0).argmax()


def cut(mesh, low, high, capped=False):
    """The part of one of the `bones` between two shares of its length, as VTK cuts it."""
    heights, planes = mesh.points[:, long_axis()], vtkPlaneCollection()
    levels = heights.min() + np.ptp(heights) * np.array([low or -1, high if high < 1 else 2])
    for level, sign in zip(levels, (1, -1), strict=True):
        plane = vtkPlane()
        plane.SetOrigin(*[level] * 3)
        plane.SetNormal(*sign * np.eye(3)[long_axis()])
        planes.AddItem(plane)
    clip = vtkClipClosedSurface()
    clip.SetInputData(polydata(mesh.points, mesh.faces))
    clip.SetClippingPlanes(planes)
    clip.Update()
    points = vtk_to_numpy(clip.GetOutput().GetPoints().GetData()).astype(float)
    faces = vtk_to_numpy(clip.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3)
    is_cap = np.ptp(points[faces, long_axis()], axis=1) < 1e-4
    return Mesh(points, faces[capped | ~is_cap])


def broken(mesh, share, roughness=0, dome=0, slices=1):
    """The isosurface of one of the `bones` above a share of its length, in voxels of 2 mm.

    The break is `roughness` mm rough, and bulges by `dome` mm. One in so many `slices` is kept.
    """
    labels, affine = voxelise(mesh, IDENTITY, spacing=2)
    axis, mask = long_axis(), np.moveaxis(labels == 1, long_axis(), 0)
    level = share * len(mask)
    section, places = mask[int(level)], np.indices(mask.shape[1:])
    squares = ((places - places[:, section].mean(axis=1)[:, None, None]) ** 2).sum(axis=0)
    noise = gaussian_filter(np.random.default_rng(0).normal(size=section.shape), 1.5)
    level += (
        roughness * noise / noise.std() + dome * np.minimum(squares * np.pi / section.sum(), 2)
    ) / 2
    mask = (mask & (np.arange(len(mask))[:, None, None] > level))[::slices]
    affine[:, axis] *= slices
    return replace(label_surface(np.moveaxis(mask, 0, axis), affine), space="")


def tube(radius):
    """The points and faces of an open tube along z, 200 long, of `radius(share of its length)`."""
    angles, heights = (a.ravel() for a in np.meshgrid(np.arange(30) / 30, np.linspace(0, 1, 50)))
    ring = radius(heights) * np.exp(2j * np.pi * angles)
    here = np.arange(49 * 30)
    beside = here // 30 * 30 + (here + 1) % 30
    faces = np.r_[np.c_[here, beside, beside + 30], np.c_[here, beside + 30, here + 30]]
    return np.c_[ring.real, ring.imag, 200 * heights], faces


def observed(mesh):
    return mesh.point_data["observed"] > 0


@cache
def marked():
    """Eight vertices of the `bones`, spread over them."""
    return farthest_points(bones()[0].points, 8)


def landmarks(index):
    return Landmarks(bones()[index].points[marked()], tuple("abcdefgh"))


def apart(first, second):
    """The mean distance between corresponding vertices."""
    return lengths(first.points - second.points).mean()


def closest(mesh, queries):
    """The distance from each query to the mesh, and the nearest triangle."""
    locator = vtkStaticCellLocator()
    locator.SetDataSet(polydata(mesh.points, mesh.faces))
    locator.BuildLocator()
    triangle, part, square, found = reference(0), reference(0), reference(0.0), []
    for query in queries.tolist():
        locator.FindClosestPoint(query, [0.0] * 3, triangle, part, square)
        found.append((float(square), int(triangle)))
    squares, triangles = zip(*found, strict=True)
    return np.sqrt(squares), np.array(triangles)


def two_way_distance(first, second):
    return (closest(first, second.points)[0].mean() + closest(second, first.points)[0].mean()) / 2


def flipped(result, subject):
    below = subject.faces[closest(subject, result.points[result.faces].mean(axis=1))[1]]
    products = area_vectors(result.points, result.faces) * area_vectors(subject.points, below)
    return np.count_nonzero(products.sum(axis=1) * (-1 if result.mirrored else 1) < 0)
