"""Simulated raw meshes, and VTK's closest points, for the tests of `surface` and `correspond`."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation
from shapes import egg, smooth_field
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import vtkStaticCellLocator

from anamode.core.mesh import Mesh, area_vectors, lengths, unit
from anamode.core.mesh.cleaning import clean_surface
from anamode.core.mesh.polydata import polydata
from anamode.core.mesh.remeshing import remesh
from anamode.core.phantom.femurs import femurs
from anamode.core.shape.correspondence import correspond


@cache
def bones():
    """Six femurs in true correspondence and in one pose, about 450 mm long."""
    return femurs(subjects=6, vertices=2500, noise=0).meshes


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
