"""Small simulated surfaces and populations for the shape tests."""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from anamode.core.shape.population import Population


def egg(count=200):
    """A closed surface with three unequal axes and no symmetry."""
    height = 1 - 2 * (np.arange(count) + 0.5) / count
    angle, radius = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(1 - height**2)
    sphere = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])
    faces = ConvexHull(sphere).simplices.astype(np.int64)
    inward = np.linalg.det(sphere[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    x, y, z = sphere.T
    return np.column_stack([30 * x + 5 * y * y, 18 * y + 4 * x * z, 10 * z + 6 * x * x]), faces


def sheet(side):
    """A flat square of 2 (side - 1)² triangles, from 0 to 1."""
    x, y = np.indices((side, side)).reshape(2, -1) / (side - 1)
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].ravel()
    faces = np.concatenate([corner[:, None] + [0, side, 1], corner[:, None] + [1, side, side + 1]])
    return np.column_stack([x, y, 0 * x]), faces


def smooth_field(points, random):
    waves = random.normal(size=(3, 4)) * 1.5 / points.std(axis=0).max()
    return np.sin(points @ waves + random.uniform(0, 6, 4)) @ random.normal(size=(4, 3))


def population(subjects=14, seed=0, modes=4, noise=0.05, vertices=200):
    """Eggs in one pose, with smooth modes of falling variance and uneven noise."""
    random = np.random.default_rng(seed)
    points, faces = egg(vertices)
    fields = np.array([smooth_field(points, random) * 0.6 / (k + 1) for k in range(modes)])
    fields = fields.reshape(modes, *points.shape)
    shapes = points + np.tensordot(random.normal(size=(subjects, modes)), fields, 1)
    shapes += noise * random.uniform(0.5, 1.5, points.shape) * random.normal(size=shapes.shape)
    return Population(shapes, faces, tuple(f"s{index:03}" for index in range(subjects)))


def posed(group, seed=0):
    random = np.random.default_rng(seed)
    turns = Rotation.from_quat(random.normal(size=(len(group.shapes), 4))).as_matrix()
    shifts = random.uniform(-200, 200, (len(turns), 1, 3))
    return replace(group, shapes=group.shapes @ turns + shifts)


def reordered(group, order):
    return replace(
        group, shapes=group.shapes[order], subjects=tuple(group.subjects[i] for i in order)
    )


def write_population(group, folder, suffix=".vtk"):
    from anamode.core.io.meshes import write_mesh
    from anamode.core.mesh import Mesh

    paths = [folder / f"{name}{suffix}" for name in group.subjects]
    for index, (path, shape) in enumerate(zip(paths, group.shapes, strict=True)):
        write_mesh(path, Mesh(shape, group.faces, group.space, index in group.mirrored))
    return paths
