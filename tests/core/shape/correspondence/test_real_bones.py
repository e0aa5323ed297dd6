import json

import numpy as np
import pytest
from raw_shapes import apart, fit, flipped, turned, two_way_distance

from anamode.core.io.meshes import read_mesh, read_meshes
from anamode.core.mesh import Mesh, lengths
from anamode.core.shape.population import Population, aligned
from anamode.core.shape.statistics.evaluation import evaluate


def read_set(data, name):
    paths = sorted(path for path in (data / "shapes" / name).iterdir() if path.suffix != ".json")
    return paths, list(read_meshes(paths))


@pytest.fixture(scope="module")
def femurs(data):
    """The paths, the meshes in random poses, and their fits to the first as it was."""
    paths, meshes = read_set(data, "femur-raw")
    posed = [turned(mesh, seed) for seed, mesh in enumerate(meshes)]
    return paths, posed, fit(posed, meshes[0])


def test_femurs_fit_closely_with_no_flips(femurs):
    _, posed, fits = femurs
    assert max(each.distance.mean_distance for each in fits) < 0.05
    assert not any(each.warnings for each in fits)
    assert two_way_distance(fits[1].mesh, posed[1]) < 0.05
    assert flipped(fits[1].mesh, posed[1]) == 0


def test_femoral_landmarks_are_found_without_being_used(femurs):
    paths, _, fits = femurs
    marks = []
    for path in paths:
        entries = sorted(json.loads(path.with_suffix(".json").read_text()), key=lambda e: e["id"])
        marks.append(Mesh(np.array([e["coordinates"] for e in entries]), None))
    vertices = lengths(read_mesh(paths[0]).points[:, None] - marks[0].points).argmin(axis=0)
    errors = [
        lengths(fits[seed].mesh.points[vertices] - turned(marks[seed], seed).points).mean()
        for seed in range(1, len(paths))
    ]
    assert np.mean(errors) < 1.55


def test_sliding_improves_generalisation(femurs):
    paths, posed, fits = femurs

    def left_out_error(results):
        shapes = np.array([each.mesh.points for each in results])
        group = Population(shapes, results[0].mesh.faces, tuple(path.stem for path in paths))
        return evaluate(aligned(group), samples=2).generalisation[-1].mean()

    unslid = fit(posed, read_mesh(paths[0]), slide=False)
    assert left_out_error(fits) < 0.75 * left_out_error(unslid)


def test_every_talus_gets_its_side(data):
    paths, meshes = read_set(data, "talus-raw")
    fits = fit([turned(mesh, seed) for seed, mesh in enumerate(meshes)], meshes[0], mirror=True)
    assert [each.mesh.mirrored for each in fits] == ["_R_" in path.name for path in paths]
    assert not any(each.warnings for each in fits)


def test_open_femurs_fit_to_their_rims_and_a_talus_among_them_fails(data):
    meshes = read_set(data, "femur-open-raw")[1]
    talus = read_mesh(min((data / "shapes" / "talus-raw").iterdir()))
    *fits, foreign = fit([*meshes[1:], talus], meshes[0], mirror=True)
    assert foreign.mesh is None
    assert not any(each.warnings for each in fits)
    assert two_way_distance(fits[0].mesh, meshes[1]) < 0.02


def test_round_shapes_get_their_pose_and_side(data):
    template, *meshes = read_set(data, "spharm")[1][:13]
    posed = [turned(mesh, seed, reflect=seed % 2) for seed, mesh in enumerate(meshes)]
    for seed, each in enumerate(fit(posed, template, mirror=True)):
        assert each.mesh.mirrored == seed % 2
        assert apart(each.mesh, posed[seed]) < 2.5  # a wrong pose gives 6 mm or more


@pytest.mark.parametrize("count", [1, 5])
def test_tali_fail_on_a_round_template(data, count):
    template = read_mesh(min((data / "shapes" / "spharm").iterdir()))
    fits = fit(read_set(data, "talus-raw")[1][:count], template, mirror=True)
    assert [each.status for each in fits] == ["failed"] * count
