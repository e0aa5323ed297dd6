import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from shapes import population, posed, write_population
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from anamode.core.io.meshes import read_mesh, write_mesh
from anamode.core.mesh import HALF_TURN, Mesh

GROUP = replace(posed(population()), space="LPS")


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def scores(path, modes=5):
    return np.array([[float(row[f"mode_{k + 1}"]) for k in range(modes)] for row in rows(path)])


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    return write_population(GROUP, tmp_path_factory.mktemp("meshes"))


@pytest.fixture(scope="module")
def model(run, meshes):
    path = meshes[0].parent / "pfa.npz"
    run("fit-pfa", *meshes, "-o", path, "--scores", path.with_suffix(".csv"))
    return path


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_model_has_the_documented_arrays_and_named_scores(model):
    arrays = np.load(model)
    shapes = {"mean": (200, 3), "faces": (396, 3), "modes": (5, 200, 3), "scores": (14, 5)}
    shapes |= {"subjects": (14,), "align": (), "frame": (3, 3), "uniqueness": (200, 3)}
    assert {key: arrays[key].shape for key in shapes} == shapes
    assert [row["subject"] for row in rows(model.with_suffix(".csv"))] == list(GROUP.subjects)
    np.testing.assert_allclose(scores(model.with_suffix(".csv")), arrays["scores"], atol=1e-8)
    assert str(model.parent) not in str(arrays["provenance"])


def test_a_list_and_another_thread_count_give_the_same_bytes(run, meshes, model, tmp_path):
    (tmp_path / "list.txt").write_text("\n".join(map(str, meshes)))
    run("fit-pfa", "@list.txt", "-o", "again.npz", "--threads", 3)
    assert (tmp_path / "again.npz").read_bytes() == model.read_bytes()


@pytest.mark.parametrize("suffix", [".vtp", ".ply", ".obj", ".stl", ".particles"])
def test_every_format_gives_the_same_scores(run, meshes, tmp_path, suffix):
    run("fit-pca", *meshes, "-o", "a.npz", "--modes", 4)
    run("fit-pca", *write_population(GROUP, tmp_path, suffix), "-o", "b.npz", "--modes", 4)
    np.testing.assert_allclose(np.load("b.npz")["scores"], np.load("a.npz")["scores"], atol=1e-3)


def test_point_lists_fit_and_say_how_to_get_faces(run, meshes, tmp_path):
    lists = write_population(GROUP, tmp_path, ".particles")
    run("fit-pca", *lists, "-o", "bare.npz")
    assert "--faces" in run("mode-field", "bare.npz", "--mode", 1, "-o", "f.npz", code=1).stderr
    run("fit-pca", *lists, "--faces", meshes[0], "-o", "full.npz")
    np.testing.assert_array_equal(np.load("full.npz")["faces"], GROUP.faces)


def test_a_mix_of_spaces_is_converted_to_the_first(run, tmp_path):
    group = replace(population(), space="LPS")
    paths = write_population(group, tmp_path)
    write_mesh(paths[3], Mesh(group.shapes[3] * HALF_TURN, group.faces[::-1], "RAS"))
    run("fit-pca", *paths, "-o", "m.npz", "--align", "none")
    run("synthesize", "m.npz", "--mean", "-o", "mean.vtp")
    mean = read_mesh(tmp_path / "mean.vtp")
    assert mean.space == "LPS"
    np.testing.assert_allclose(mean.points, group.shapes.mean(axis=0))
    run("project", "m.npz", paths[3], "-o", "p.csv")
    assert float(rows(tmp_path / "p.csv")[0]["residual"]) < 1e-6


@pytest.mark.parametrize("culprit", [0, 6])
@pytest.mark.parametrize("fault", ["vertices", "faces"])
def test_the_mesh_that_is_not_in_correspondence_is_named(run, tmp_path, culprit, fault):
    paths = write_population(GROUP, tmp_path)
    other = (
        population(1, vertices=150)
        if fault == "vertices"
        else replace(GROUP, faces=(GROUP.faces + 1) % 200)
    )
    write_mesh(paths[culprit], Mesh(other.shapes[0], other.faces))
    error = run("fit-pca", *paths, "-o", "m.npz", "--scores", "s.csv", code=1).stderr
    assert error.startswith(f"Error: {paths[culprit]} has")
    assert "anamode correspond" in error
    assert sorted(tmp_path.iterdir()) == paths


def test_files_of_one_name_are_distinct_subjects(run, tmp_path):
    paths = [tmp_path / folder / "femur.vtk" for folder in "abc"]
    for path, shape in zip(paths, GROUP.shapes, strict=False):
        write_mesh(path, Mesh(shape, GROUP.faces))
    run("fit-pca", *paths, "-o", "m.npz")
    run("project", "m.npz", *paths, "-o", "p.csv", "--fitted", "fitted")
    assert list(np.load("m.npz")["subjects"]) == ["a_femur", "b_femur", "c_femur"]
    np.testing.assert_allclose(
        read_mesh(tmp_path / "fitted/c_femur.vtk").points, GROUP.shapes[2], atol=1e-4
    )


def test_a_field_runs_between_the_two_extreme_shapes(run, model, tmp_path):
    run("mode-field", model, "--mode", 2, "--sd", 2.5, "-o", "f.npz")
    run("synthesize", model, "--mode", 2, "--sd", "-2.5,2.5", "-o", "ends")
    low, high = (read_mesh(tmp_path / f"ends/mode2_sd{sd}.vtk").points for sd in ("-2.5", "+2.5"))
    np.testing.assert_allclose(np.load("f.npz")["vectors"], high - low, atol=1e-10)
    np.testing.assert_allclose(high - low, 5 * np.load(model)["modes"][1], atol=1e-10)


@pytest.mark.parametrize(
    ("suffix", "reader"), [("vtk", vtkPolyDataReader), ("vtp", vtkXMLPolyDataReader)]
)
def test_vtk_opens_a_cluster_mesh_with_the_archives_labels(
    run, summary, model, tmp_path, suffix, reader
):
    for kind in ("npz", suffix):
        run("mode-field", model, "--mode", 1, "-o", f"f.{kind}")
        found = summary("cluster-modes", f"f.{kind}", "-o", f"c.{kind}", "--table", "c.csv")
    opened = reader()
    opened.SetFileName(f"c.{suffix}")
    opened.Update()
    labels = vtk_to_numpy(opened.GetOutput().GetCellData().GetScalars())
    np.testing.assert_array_equal(labels, np.load("c.npz")["labels"])
    table = rows(tmp_path / "c.csv")
    assert [int(row["triangles"]) for row in table] == list(np.bincount(labels)[1:])
    assert len(table) == found["clusters"] == 30
    assert np.mean([float(row["spread"]) for row in table]) == pytest.approx(found["mean_spread"])


def test_another_programs_vectors_are_found_or_asked_for(run, tmp_path):
    points = GROUP.shapes[0]
    arrays = {"Normals": points * 0 + 1, "Displacement": points}
    write_mesh(tmp_path / "one.vtp", Mesh(points, GROUP.faces, point_data=arrays))
    write_mesh(tmp_path / "two.vtp", Mesh(points, GROUP.faces, point_data=arrays | {"B": -points}))
    run("cluster-modes", "one.vtp", "-o", "c.npz")
    np.testing.assert_array_equal(np.load("c.npz")["vectors"], points)
    assert "--array" in run("cluster-modes", "two.vtp", "-o", "c.npz", code=1).stderr
    run("cluster-modes", "two.vtp", "--array", "B", "-o", "c.npz")
    np.testing.assert_array_equal(np.load("c.npz")["vectors"], -points)


def test_random_shapes_project_back_onto_their_scores(run, meshes, tmp_path):
    run("fit-pca", *meshes, "-o", "m.npz", "--modes", 5, "--rotation", "varimax")
    run("synthesize", "m.npz", "--random", 200, "-o", "new", "--format", "obj", "--seed", 4)
    run("project", "m.npz", *sorted(tmp_path.glob("new/*.obj")), "-o", "p.csv")
    drawn = scores(tmp_path / "new/scores.csv")
    np.testing.assert_allclose(scores(tmp_path / "p.csv"), drawn, atol=1e-3)
    np.testing.assert_allclose(np.cov(drawn.T), np.eye(5), atol=0.3)


def test_evaluate_writes_a_row_for_each_number_of_modes_and_a_plot(run, meshes, tmp_path):
    run("evaluate", *meshes, "-o", "q.csv")
    errors = [float(row["generalisation"]) for row in rows(tmp_path / "q.csv")]
    assert len(errors) == 12
    assert errors == sorted(errors, reverse=True)
    assert np.asarray(Image.open("q.png").convert("L")).std() > 10


def test_compare_groups_finds_the_phantoms_trochanter(run, summary, root, tmp_path):
    from anamode.core.phantom.femurs import TROCHANTER

    bones = root / "data-samples" / "femurs"
    found = summary(
        *("compare-groups", *sorted(bones.glob("*.vtk")), "--table", bones / "subjects.csv"),
        *("--by", "Group", "--covariates", "age,sex,size", "-o", "out"),
    )
    assert (found["second_group"], found["second_subjects"]) == ("treated", 10)
    assert found["p_value"] < 0.05
    lengths = np.linalg.norm(np.load("out/difference.npz")["vectors"], axis=1)
    corrected = np.array([float(row["p_corrected"]) for row in rows(tmp_path / "out/vertices.csv")])
    near = np.linalg.norm(np.load(bones / "truth.npz")["mean"] - TROCHANTER, axis=1) < 20
    assert near[lengths.argmax()]
    assert corrected[near].max() <= 0.05
    for suffix in ("npz", "vtk"):
        assert summary("cluster-modes", f"out/difference.{suffix}", "-o", "c.npz")["clusters"] == 30


def test_compare_modes_reports_what_cluster_modes_measures(run, summary, meshes, model, tmp_path):
    odd = "=<b>$x^$&"
    run("fit-pca", *meshes, "-o", f"{odd}.npz")
    (tmp_path / "list.txt").write_text("\n".join(map(str, meshes)))
    run(
        *("compare-modes", f"{odd}.npz", model, "-o", "study", "--modes", 2, "--clusters", "10,30"),
        *("--subjects", "list.txt", "--resamples", 4),
    )
    run("mode-field", model, "--mode", 2, "-o", "f.npz")
    expected = summary("cluster-modes", "f.npz", "-o", "c.npz")["mean_spread"]
    assert float(rows(tmp_path / "study/spread.csv")[-1]["spread"]) == pytest.approx(expected)
    by_gamma = rows(tmp_path / "study/gamma.csv")[-11]
    counted = summary("cluster-modes", "f.npz", "--gamma", by_gamma["gamma"], "-o", "c.npz")
    assert counted["clusters"] == int(by_gamma["clusters"])
    first, second = rows(tmp_path / "study/summary.csv")
    assert first["model"] == f"'{odd}"
    assert float(first["max_likeness"]) < 1e-9
    modes = np.load(model)["modes"][:2].reshape(2, -1)
    assert float(second["max_likeness"]) == pytest.approx(abs(np.corrcoef(modes)[0, 1]), abs=1e-3)
    assert float(second["spread_low"]) < float(second["spread"]) < float(second["spread_high"])
    page = (tmp_path / "study/report.html").read_text()
    assert "=&lt;b&gt;$x^$&amp;" in page
    assert odd not in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 5
    assert page.index("described in a sentence") < page.index("<table")
    assert float(second["chance_spread_low"]) < float(second["chance_spread_high"])
    assert float(first["held_out_error"]) < float(second["held_out_error"])  # it has more modes


def test_compare_modes_writes_figures_for_journals_and_leaves_no_stale_ones(run, model, tmp_path):
    run("compare-modes", model, "--modes", 1, "--figures", "pdf", "-o", "study")
    assert [path.read_bytes()[:4] for path in tmp_path.glob("study/*.pdf")] == [b"%PDF"] * 4
    run("compare-modes", model, "--modes", 1, "--clusters", 5, "-o", "study")
    assert not list(tmp_path.glob("study/*.pdf"))


def test_every_command_takes_a_local_model(run, summary, meshes, tmp_path):
    found = summary("fit-local", *meshes, "--modes", 16, "--scores", "s.csv", "-o", "m.npz")
    assert found["modes"] == len(found["stability_by_mode"]) == 16 > found["subjects"]
    assert re.fullmatch(r"The .* moves \S+ mm along [+-][xyz].*stable, .*", found["mode_16"])
    run("mode-field", "m.npz", "--mode", 3, "-o", "f.vtk")
    for field in (["f.vtk"], ["m.npz", "--mode", 3]):
        assert summary("cluster-modes", *field, "-o", "c.vtk")["clusters"] == 1
    cut = run("cluster-modes", "f.vtk", "--clusters", 3, "-o", "c.vtk")
    assert "is arbitrary" in cut.stderr
    run("project", "m.npz", *meshes, "-o", "p.csv")
    run("synthesize", "m.npz", "--scores", "s.csv", "-o", "made")
    run("project", "m.npz", *sorted(tmp_path.glob("made/*.vtk")), "-o", "again.csv")
    stored, projected, again = (
        [float(row["mode_3"]) for row in rows(tmp_path / f"{name}.csv")]
        for name in ("s", "p", "again")
    )
    assert projected == pytest.approx(stored, abs=1e-4)
    assert again == pytest.approx(stored, abs=1e-3)
    assert summary("compare-modes", "m.npz", "--modes", 2, "-o", "study")["clusters"] == {"m": 1}


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("fit-pca MESHES --modes 14 -o out.npz", 1, "1 to 13, not 14"),
        ("fit-pfa MESHES --modes 13 -o out.npz", 1, "1 to 12, not 13"),
        ("fit-pca MESHES --modes 2 --variance 0.9 -o out.npz", 2, "only one of"),
        ("fit-pca MESHES -o out.csv", 2, "must end in .npz"),
        ("fit-pca FIRST -o out.npz", 1, "at least 2 meshes"),
        ("fit-pca MESHES FIRST -o out.npz", 1, "s000.vtk is given 2 times"),
        ("mode-field MODEL --mode 6 -o out.npz", 1, "pfa.npz: .* 1 to 5"),
        ("mode-field MODEL --mode 0 -o out.npz", 1, "pfa.npz: .* 1 to 5"),
        ("mode-field MODEL --mode 1 --sd nan -o out.npz", 2, "not a finite number"),
        ("mode-field MODEL --mode 1 -o MODEL", 1, "also an input"),
        ("cluster-modes FIRST -o out.npz", 1, "s000.vtk: .*no 3-component point data"),
        ("synthesize MODEL -o out.vtk", 2, "one of --mean"),
        ("synthesize MODEL --mean --sd 2 -o out.vtk", 2, "--sd goes with --mode"),
        ("synthesize MODEL --random 2 -o out.vtk", 2, "need a folder"),
        ("synthesize MODEL --mean -o out.off", 2, "must end in .vtk"),
        ("compare-modes MODEL --modes 6 -o out", 1, "pfa has modes 1 to 5"),
        ("cluster-modes MODEL -o out.npz", 1, "model of 5 modes. Choose a --mode"),
        ("cluster-modes MODEL --mode 6 -o out.npz", 1, "pfa.npz: .* 1 to 5"),
        ("cluster-modes FIRST --mode 1 -o out.npz", 1, "is not a model"),
        ("fit-local MESHES --extent 10 -o out.npz", 2, "0.01<=x<=0.5"),
    ],
)
def test_bad_requests_are_refused_and_write_nothing(
    run, meshes, model, tmp_path, words, code, message
):
    known = {"MESHES": meshes, "FIRST": meshes[:1], "MODEL": [model]}
    arguments = [item for word in words.split() for item in known.get(word, [word])]
    assert re.search(message, run(*arguments, code=code).stderr)
    assert not list(tmp_path.iterdir())
