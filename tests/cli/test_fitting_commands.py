"""`correspond --landmarks`, `transfer-landmarks` and `reconstruct`."""

import csv
from dataclasses import replace

import numpy as np
from raw_shapes import apart, bones, cut, landmarks, marked, observed, raw, turned

from anamode import read_landmarks, read_mesh, write_landmarks, write_mesh
from anamode.core.mesh import lengths


def specimen(folder, name, index, space=""):
    """Write a mesh tagged `space`, and its landmarks in LPS. Returns their paths."""
    paths = folder / f"{name}.ply", folder / "marks" / f"{name}.mrk.json"
    write_mesh(paths[0], turned(raw(index), index).placed_in(space))
    write_landmarks(paths[1], turned(landmarks(index), index))
    return paths


def rows(path):
    with path.open() as file:
        return {row["subject"]: row for row in csv.DictReader(file)}


def test_landmarks_guide_the_subjects_that_have_them(run, tmp_path):
    (tmp_path / "bad.ply").write_text("ply")
    paths = [
        tmp_path / "bad.ply",
        specimen(tmp_path, "a", 1, "RAS")[0],
        specimen(tmp_path, "b", 2)[0],
    ]
    template = tmp_path / "t.vtk"
    write_mesh(template, bones()[0])
    options = ["--landmarks", tmp_path / "marks", "-o", tmp_path / "out"]
    assert (
        "needs landmarks too"
        in run("correspond", *paths, "--template", template, *options, code=1).stderr
    )
    write_landmarks(tmp_path / "t.mrk.json", landmarks(0))
    errors = run("correspond", *paths, "--template", template, *options, code=1).stderr
    assert "no landmarks for" in errors and "1 of 3 subjects failed" in errors
    for index, name in enumerate("ab", 1):
        points = read_mesh(tmp_path / f"out/{name}.vtk").placed_in("").points[marked()]
        assert lengths(points - turned(landmarks(index), index).points).max() < 0.7
    run("correspond", *paths[1:], "--vertices", 800, *options)


def test_transferred_landmarks_lie_on_their_mesh_in_slicer(run, summary, tmp_path):
    template, marks = specimen(tmp_path, "t", 0, "RAS")
    subjects = [specimen(tmp_path, name, i, name) for i, name in enumerate(("RAS", "LPS"), 1)]
    options = ["--template", template, "--landmarks", marks, "-o", tmp_path / "out"]
    assert summary("transfer-landmarks", *(s[0] for s in subjects), *options)["landmarks"] == 8
    for _, truth in subjects:
        found = read_landmarks(tmp_path / "out" / truth.name)
        assert apart(found.placed_in("LPS"), read_landmarks(truth)) < 2.5
    assert [row["missing"] for row in rows(tmp_path / "out/quality.csv").values()] == ["0", "0"]
    run("transfer-landmarks", template, *options, "--template", template, code=2)
    assert (
        "also an input"
        in run("transfer-landmarks", template, *options, "-o", marks.parent, code=1).stderr
    )


def test_reconstruct_keeps_what_it_can_place(run, root, tmp_path):
    new, *known = sorted(root.glob("data-samples/femurs/*.vtk"))
    run("fit-pca", *known, "-o", tmp_path / "model.npz")
    whole = read_mesh(new)
    paths = [tmp_path / "chip.stl", tmp_path / "most.stl"]
    for path, high in zip(paths, (0.02, 0.7), strict=True):
        write_mesh(path, replace(cut(whole, 0, high), space=whole.space))
    result = run("reconstruct", tmp_path / "model.npz", *paths, "-o", tmp_path / "out", code=1)
    assert "chip.stl: " in result.stderr
    completed, table = read_mesh(tmp_path / "out/most.vtk"), rows(tmp_path / "out/scores.csv")
    assert apart(completed, whole) < 6 and 0.4 < observed(completed).mean() < 0.8
    assert np.all(completed.point_data["sd"] > 0)
    assert [row["status"] for row in table.values()] == ["failed", "ok"]
    assert table["chip"]["mode_1"] == "" and abs(float(table["most"]["mode_1"])) < 4
