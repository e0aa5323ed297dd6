"""Print the tables on cuts, skulls and fragments of the docs.

ANAMODE_DATA=FOLDER python partial_bones_accuracy.py [cuts] [skulls] [fragments]
"""

import os
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from correspondence_accuracy import header, results, row
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPlane, vtkPlaneCollection
from vtkmodules.vtkFiltersGeneral import vtkClipClosedSurface

import anamode
from anamode.core.mesh import Mesh, area_vectors, lengths, unit
from anamode.core.mesh.cleaning import clean_surface
from anamode.core.mesh.cuts import open_cuts
from anamode.core.mesh.polydata import polydata

KEPT = {"one end": (-1, 0.6), "other end": (0.4, 2), "middle": (0.2, 0.8)}


def capped(mesh, normal, level):
    """The part of a closed mesh below a plane, with a flat cap."""
    plane, planes, clip = vtkPlane(), vtkPlaneCollection(), vtkClipClosedSurface()
    plane.SetNormal(*-normal)
    plane.SetOrigin(*level * normal)
    planes.AddItem(plane)
    clip.SetInputData(polydata(mesh.points, mesh.faces))
    clip.SetClippingPlanes(planes)
    clip.Update()
    arrays = (
        clip.GetOutput().GetPoints().GetData(),
        clip.GetOutput().GetPolys().GetConnectivityArray(),
    )
    points, corners = map(vtk_to_numpy, arrays)
    return Mesh(points.astype(float), corners.reshape(-1, 3).astype(int))


def long_axis(mesh):
    """Pointing to the side on which the farthest vertex lies."""
    centred = mesh.points - mesh.points.mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred)[1][:, 2]
    return axis * np.sign(np.ptp(centred @ axis) + 2 * (centred @ axis).min())


def cap_normal(mesh):
    """The outward normal of a bone's cap."""
    opened = open_cuts(clean_surface(mesh))
    return -unit(area_vectors(opened.points, opened.faces).sum(axis=0))


def rms(offsets):
    return float(np.sqrt(np.mean(lengths(offsets) ** 2)))


def turned(shape, seed):
    return replace(shape, points=shape.points @ Rotation.random(None, seed).as_matrix())


def cuts(shapes):
    header("bone", "cuts span, mm", "template", "greatest move, mm", "RMS variation, mm")
    for name, own, other, step in (
        ("tibia", "ankle-raw/KSBL_L_03_tibia.ply", "ankle-raw/KSBL_L_02_tibia.ply", 4),
        ("tibia", "ankle-raw/KSBL_R_03_tibia.ply", "ankle-raw/KSBL_R_01_tibia.ply", 3),
        ("fibula", "ankle-raw/KSBL_L_03_fibula.ply", "ankle-raw/KSBL_L_01_fibula.ply", 6),
        ("femur", "femur-raw/7.stl", "femur-raw/0.stl", 20),
    ):
        bone, another = anamode.read_meshes([shapes / own, shapes / other])
        normal = long_axis(bone) if name == "femur" else cap_normal(bone)
        top = (bone.points @ normal).max() - (200 if name == "femur" else 1)
        subjects = [turned(capped(bone, normal, top - step * k), k) for k in range(6)]
        for label, template in (("one of the six", None), ("another person's", another)):
            meshes = results(anamode.correspond(subjects, template))
            back = [m.points @ Rotation.random(None, k).as_matrix().T for k, m in enumerate(meshes)]
            points, seen = np.array(back), np.array([m.point_data["observed"] > 0 for m in meshes])
            move = max(
                lengths(points[a] - points[b])[seen[a] & seen[b]].max()
                for a, b in combinations(range(6), 2)
            )
            spread = rms((points - points.mean(axis=0))[:, seen.all(axis=0)])
            row(name, 5 * step, label, float(move), spread)


def skulls(shapes):
    paths = sorted((shapes / "mouse-skulls").glob("*.ply"))
    marks = [anamode.read_landmarks(path.with_suffix(".mrk.json")) for path in paths]
    specimens = list(zip(anamode.read_meshes(paths, raw=True), marks, strict=True))
    header("subject", "one template", "four templates")
    for index, (mesh, truth) in enumerate(specimens):
        others = specimens[:index] + specimens[index + 1 :]
        errors = []
        for templates in [*([each] for each in others), others]:
            (found,) = anamode.transfer_landmarks([turned(mesh, index)], templates)
            errors.append(rms(found.landmarks.points - turned(truth, index).points))
        row(paths[index].stem, float(np.mean(errors[:-1])), errors[-1])


def completed(model, truth, seed):
    """For each kept part: the error of length, and the share of filled vertices within 2 sd."""
    truth = turned(truth, seed)
    axis = long_axis(truth) * np.sign(
        (truth.points[0] - truth.points.mean(axis=0)) @ long_axis(truth)
    )
    heights = truth.points @ axis
    levels = heights.min() + np.ptp(heights) * np.array(list(KEPT.values()))
    parts = [capped(capped(truth, axis, high), -axis, -low) for low, high in levels]
    for mesh in results(anamode.reconstruct(model, parts)):
        within = lengths(mesh.points - truth.points) < 2 * mesh.point_data["sd"]
        error = np.ptp(mesh.points @ long_axis(mesh)) - np.ptp(heights)
        yield abs(error), within[mesh.point_data["observed"] == 0].mean()


def fragments(shapes):
    def model_of(paths):
        return anamode.fit_pca(anamode.aligned(anamode.read_population(paths)))

    paths = sorted((shapes / "femur").iterdir())
    left_out = [
        list(completed(model_of([p for p in paths if p != path]), anamode.read_mesh(path), seed))
        for seed, path in enumerate(paths)
    ]
    model, raw = model_of(paths), anamode.read_meshes(sorted(shapes.glob("femur-raw/*.stl")))
    truths = results(anamode.correspond(raw, Mesh(model.mean, model.faces)))
    new = [list(completed(model, truth, seed)) for seed, truth in enumerate(truths)]
    header("subjects", *KEPT, "mean", "worst", "within 2 sd")
    for name, table in (("24 left out", np.array(left_out)), ("12 others", np.array(new))):
        errors = table[..., 0]
        row(name, *errors.mean(axis=0), errors.mean(), errors.max(), table[..., 1].mean())


if __name__ == "__main__":
    tables = {table.__name__: table for table in (cuts, skulls, fragments)}
    if not os.environ.get("ANAMODE_DATA") or not set(sys.argv[1:]) <= set(tables):
        sys.exit(__doc__)
    for name in sys.argv[1:] or tables:
        tables[name](Path(os.environ["ANAMODE_DATA"]) / "shapes")
