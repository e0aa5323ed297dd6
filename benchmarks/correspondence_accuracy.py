"""Print the accuracy tables of docs/correspondence.md.

    ANAMODE_DATA=FOLDER python correspondence_accuracy.py [--trimesh DIR] [--rotations N]

Distances and flips are measured with VTK's locator, not with the code under test. DIR holds
what peers/trimesh_nricp.py wrote for shapes/femur-raw, with 0.stl as the template.
"""

import argparse
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import vtkGenericCell, vtkStaticCellLocator

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.io.meshes import read_meshes
from anamode.core.mesh import Mesh, area_vectors, lengths, triangle_areas
from anamode.core.mesh.cleaning import clean_surface
from anamode.core.mesh.polydata import polydata
from anamode.core.mesh.remeshing import remesh
from anamode.core.shape.correspondence import Fit, correspond
from anamode.core.shape.correspondence.template import most_typical
from anamode.core.shape.population import Population, aligned
from anamode.core.shape.statistics.evaluation import evaluate

MODES = (1, 2, 3, 5, 8, 10)
# A fit this far from the truth, as a share of the root of the area, is in a wrong pose.
WRONG_POSE = 0.15


def closest(mesh: Mesh, queries: Floats) -> tuple[Floats, Ints]:
    """The closest point of `mesh` to each query, and its triangle."""
    locator, cell = vtkStaticCellLocator(), vtkGenericCell()
    locator.SetDataSet(polydata(mesh.points, mesh.faces))
    locator.BuildLocator()
    points, triangles = np.empty_like(queries), np.empty(len(queries), int)
    found, triangle, part, square = [0.0] * 3, reference(0), reference(0), reference(0.0)
    for index, query in enumerate(queries.tolist()):
        locator.FindClosestPoint(query, found, cell, triangle, part, square)
        points[index], triangles[index] = found, int(triangle)
    return points, triangles


def distance(fit: Mesh, subject: Mesh) -> float:
    """From each mesh's observed vertices to the other's triangles, averaged both ways."""
    ways = ((fit.points[observed(fit)], subject), (subject.points, fit))
    return float(np.mean([lengths(closest(mesh, own)[0] - own).mean() for own, mesh in ways]))


def observed(fit: Mesh) -> Bools:
    return fit.point_data.get("observed", np.ones(len(fit.points))) > 0


def flips(fit: Mesh, subject: Mesh) -> int:
    """How many of the fit's triangles face against the subject's nearest one."""
    faces = fit.faces[observed(fit)[fit.faces].all(axis=1)]
    below = closest(subject, fit.points[faces].mean(axis=1))[1]
    normals = area_vectors(fit.points, faces) * (-1 if fit.mirrored else 1)
    return int(((normals * area_vectors(subject.points, subject.faces[below])).sum(1) < 0).sum())


def results(fits: Sequence[Fit]) -> list[Mesh]:
    if failures := [fit.failure for fit in fits if fit.mesh is None]:
        raise SystemExit(f"Subjects failed: {failures}")
    return [fit.mesh for fit in fits if fit.mesh is not None]


def turned(meshes: Sequence[Mesh], turns: Floats) -> list[Mesh]:
    return [replace(m, points=m.points @ turn) for m, turn in zip(meshes, turns, strict=True)]


def row(*cells: object) -> None:
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def header(*cells: object) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def raw_sets(shapes: Path) -> None:
    header("set", "subjects", "distance, mm", "flipped", "mirrored", "to check")
    for name in ("femur-raw", "talus-raw", "femur-open-raw"):
        paths = sorted(path for path in (shapes / name).iterdir() if path.suffix != ".json")
        meshes = list(read_meshes(paths))
        fits = correspond(meshes, mirror=True)
        pairs = list(zip(results(fits), meshes, strict=True))
        row(
            name,
            len(fits),
            float(np.mean([distance(*pair) for pair in pairs])),
            sum(flips(*pair) for pair in pairs),
            " ".join(p.stem for p, (fit, _) in zip(paths, pairs, strict=True) if fit.mirrored) or 0,
            sum(bool(fit.warnings) for fit in fits),
        )


def against_trimesh(folder: Path, peer: Path | None, rotations: int) -> None:
    paths = sorted(folder.glob("*.stl"), key=lambda path: int(path.stem))
    meshes = list(read_meshes(paths))
    entries = (json.loads(path.with_suffix(".json").read_text()) for path in paths)
    landmarks = np.array(
        [[mark["coordinates"] for mark in sorted(each, key=lambda m: m["id"])] for each in entries]
    )
    # The template's landmarks lie on its vertices.
    marked = lengths(meshes[0].points[:, None] - landmarks[0]).argmin(axis=0)
    methods = {"anamode": results(correspond(meshes, meshes[0]))}
    if peer:
        loose = list(read_meshes([peer / f"{path.stem}.ply" for path in paths]))
        methods["trimesh"] = loose
        methods["trimesh, moved onto the bones"] = [
            replace(fit, points=closest(mesh, fit.points)[0])
            for fit, mesh in zip(loose, meshes, strict=True)
        ]

    header("method", "distance", "flipped", "landmarks", *(f"{count} modes" for count in MODES))
    for name, fitted in methods.items():
        points, pairs = (
            np.array([fit.points for fit in fitted]),
            list(zip(fitted, meshes, strict=True)),
        )
        population = Population(points, meshes[0].faces, tuple(path.stem for path in paths))
        errors = evaluate(aligned(population), samples=2).generalisation.mean(axis=1)
        row(
            name,
            float(np.mean([distance(*pair) for pair in pairs[1:]])),
            sum(flips(*pair) for pair in pairs[1:]),
            float(lengths(points[1:, marked] - landmarks[1:]).mean()),
            *(float(errors[count - 1]) for count in MODES),
        )

    moved = []
    for seed in range(rotations):
        turns = Rotation.random(len(meshes), seed).as_matrix()
        fitted = turned(results(correspond(turned(meshes, turns), meshes[0])), turns.swapaxes(1, 2))
        moved += [
            lengths(fit.points - first.points).max()
            for fit, first in zip(fitted, methods["anamode"], strict=True)
        ]
    if moved:
        print(f"\nIn {len(moved)} random poses, no fit moved by more than {max(moved):.1g} mm.")


def known_correspondence(shapes: Path) -> None:
    header("set", "subjects", "error, mm", "wrong pose or side", "to check")
    for name in ("femur", "spharm"):
        truths = list(read_meshes(sorted((shapes / name).iterdir())))
        surfaces = [clean_surface(truth) for truth in truths]
        template = truths[most_typical(surfaces)[0]]
        turns = Rotation.random(len(truths), 0).as_matrix()
        turns[::2] *= -1
        truths = turned(truths, turns)
        raw = turned([remesh(each, 3 * len(each.points) // 4) for each in surfaces], turns)
        fits = correspond(raw, template, mirror=True)
        pairs = zip(results(fits), truths, strict=True)
        errors = np.array([lengths(a.points - b.points)[observed(a)].mean() for a, b in pairs])
        size = np.sqrt(triangle_areas(template.points, template.faces).sum())
        wrong_side = np.array([fit.mirrored for fit in results(fits)]) != (np.linalg.det(turns) < 0)
        wrong = int((wrong_side | (errors > WRONG_POSE * size)).sum())
        to_check = sum(bool(fit.warnings) for fit in fits)
        row(name, len(fits), float(errors.mean()), wrong, to_check)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trimesh", type=Path, help="the folder of trimesh's fits")
    parser.add_argument("--rotations", type=int, default=5, help="random poses of each femur")
    arguments = parser.parse_args()
    if not os.environ.get("ANAMODE_DATA"):
        parser.error("set ANAMODE_DATA to the folder of real data")
    shapes = Path(os.environ["ANAMODE_DATA"]) / "shapes"
    raw_sets(shapes)
    against_trimesh(shapes / "femur-raw", arguments.trimesh, arguments.rotations)
    known_correspondence(shapes)


if __name__ == "__main__":
    main()
