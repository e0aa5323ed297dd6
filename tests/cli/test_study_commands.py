"""Landmarks, cut bones and tables, through the commands; and what the commands leave in folders."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from shapes import population, posed, write_population

import anamode
from anamode import Landmarks, Mesh, read_landmarks, read_mesh, write_mesh
from anamode.core.mesh import HALF_TURN

GROUP = posed(population(18))
JAWS = population(18, vertices=12).shapes[:, :, :2] + 60


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = (f"s{n:03},{'ab'[n % 2]},{'pqr'[n % 3]},{20 + n * n}\n" for n in range(18))
    (tmp_path / "t.csv").write_text("id,group,site,age\n" + "".join(lines))
    records = (
        "LM=12\n" + "".join(f"{x} {y}\n" for x, y in jaw) + f"ID=s{n:03}\n"
        for n, jaw in enumerate(JAWS)
    )
    (tmp_path / "jaws.tps").write_text("".join(records))


@pytest.fixture
def meshes(tmp_path):
    return write_population(GROUP, tmp_path / "meshes")


@pytest.fixture
def model(run, meshes):
    run("fit-pca", *meshes, "-o", "m.npz", "--scores", "s.csv")
    return "m.npz"


def test_regress_writes_its_table_and_fields_that_cluster(run, summary, meshes, tmp_path):
    words = ("regress", *meshes, "--table", "t.csv", "-o", "out", "--formula")
    assert "group:site" in run(*words, "log(size) + group * site").stdout
    table = rows(tmp_path / "out/anova.csv")
    assert list(table[0])[:6] == ["term", "df", "ss", "r_squared", "f", "p"]
    assert [row["field"] for row in table] == ["log_size", "group", "site", "group_by_site"]
    assert [row["contrast"] for row in table[:2]] == ["per unit of log(size)", "b minus a"]
    assert "group_by_site.png" in listing(tmp_path / "out")
    for field in ("log_size.npz", "group_by_site.vtk", "site.vtk --array slope_site_q"):
        assert summary("cluster-modes", *f"out/{field}".split(), "-o", "c.npz")["clusters"] == 30
    (tmp_path / "out/notes.txt").write_text("mine")
    assert summary(*words, "Age")["terms"][0]["term"] == "Age"
    stems = {name.split(".")[0] for name in listing(tmp_path / "out")}
    assert stems == {"Age", "anova", "summary", "notes"}
    assert run(*words, "age", "-q").stdout == ""


def test_bare_landmarks_give_the_same_tests_by_either_command(summary, tmp_path):
    common = ("jaws.tps", "--table", "t.csv")
    groups = summary("compare-groups", *common, "--by", "group", "-o", "g")
    (term,) = summary("regress", *common, "--formula", "group", "-o", "r")["terms"]
    assert groups["variance_explained"] == pytest.approx(term["r_squared"])
    assert groups["least_corrected_p"] == term["least_corrected_p"]
    assert len(rows(tmp_path / "g/vertices.csv")) == 12
    assert summary("regress", "jaws.tps", "--formula", "size", "-o", "r")["residual_df"] == 16


def test_left_is_tested_against_right_after_mirroring(run, summary, tmp_path):
    lines, right = [], JAWS + np.random.default_rng(0).normal(0, 0.05, JAWS.shape)
    right[:, 3, 1] += 0.5
    with (tmp_path / "wings.tps").open("w") as file:
        for n, side in np.ndindex(18, 2):
            points = right[n] * [-1, 1] if side else JAWS[n]
            file.write("LM=12\n" + "".join(f"{x} {y}\n" for x, y in points) + f"ID=w{n}_{side}\n")
            lines.append(f"w{n}_{side},fly {n},{'LR'[side]}\n")
    (tmp_path / "w.csv").write_text("id,fly,side\n" + "".join(lines))
    run("align", "wings.tps", "--mirror", "-o", "aligned")
    words = ("compare-groups", "aligned/coordinates.csv", "--table", "w.csv", "--by", "side")
    assert "--individual fly" in run(*words, "-o", "out", code=1).stderr
    found = summary(*words, "--individual", "fly", "--no-pictures", "-o", "out")
    assert (found["contrast"], found["individuals"]) == ("R minus L", 18)
    assert found["p_value"] < 0.01
    archive = np.load("out/difference.npz")
    assert (archive["term"], archive["contrast"]) == ("side", "R minus L")
    assert np.linalg.norm(archive["vectors"], axis=1).argmax() == 3
    assert rows(tmp_path / "out/vertices.csv")[3]["vertex"] == "4"
    assert "difference.png" not in listing(tmp_path / "out")


@pytest.mark.parametrize("image", ["jaw{}", "{}"])
def test_a_table_may_name_specimens_by_image_where_ids_only_count(tmp_path, image):
    names = [image.format(n) for n in (3, 1, 4, 2)]
    records = (f"LM=3\n0 1\n9 1\n4 5\nIMAGE={name}.jpg\nID={n}\n" for n, name in enumerate(names))
    (tmp_path / "a.tps").write_text("".join(records))
    (tmp_path / "a.csv").write_text("id,v\n" + "".join(f"{n},{n[-1]}0\n" for n in sorted(names)))
    assert anamode.read_subjects("a.csv", anamode.read_population("a.tps"))["v"] == [30, 10, 40, 20]


def test_align_exports_what_the_models_use(run, tmp_path):
    run("align", "jaws.tps", "--align", "similarity", "-o", "out")
    sizes = np.linalg.norm(JAWS - JAWS.mean(axis=1, keepdims=True), axis=(1, 2))
    np.testing.assert_allclose(
        [float(r["centroid_size"]) for r in rows(tmp_path / "out/sizes.csv")], sizes
    )
    together = anamode.aligned(anamode.read_population("jaws.tps"), "similarity")
    expected = together.mean + together.deviations.reshape(18, 12, 3)
    for files in ("out/coordinates.csv", sorted(tmp_path.glob("out/*.mrk.json"))):
        exported = anamode.read_population(files)
        np.testing.assert_allclose(exported.shapes, expected, atol=1e-7)
        assert exported.subjects == together.subjects


def test_align_keeps_the_marks_and_leaves_no_earlier_subject(run, meshes, tmp_path):
    marks = {"observed": (np.arange(200) < 150).astype(np.uint8)}
    write_mesh(meshes[1], Mesh(GROUP.shapes[1], GROUP.faces, point_data=marks))
    run("align", *meshes, "-o", "out")
    run("align", *meshes[:3], "-o", "out")
    assert listing(tmp_path / "out") == [
        "coordinates.csv",
        "s000.vtk",
        "s001.vtk",
        "s002.vtk",
        "sizes.csv",
    ]
    np.testing.assert_array_equal(
        read_mesh("out/s001.vtk").point_data["observed"], marks["observed"]
    )
    assert rows(tmp_path / "out/coordinates.csv")[1]["x151"] == ""


def test_a_specimens_name_stays_inside_the_folder(run, tmp_path):
    text = (tmp_path / "jaws.tps").read_text().replace("ID=s001", "ID=../a/b")
    (tmp_path / "jaws.tps").write_text(text)
    run("align", "jaws.tps", "-o", "out")
    assert "_a_b.mrk.json" in listing(tmp_path / "out")
    assert listing(tmp_path) == ["jaws.tps", "out", "t.csv"]


def test_landmarks_with_gaps_are_modelled_scored_and_made(run, tmp_path):
    lines = (tmp_path / "jaws.tps").read_text().splitlines()
    lines[3] = "-1 -1"
    (tmp_path / "jaws.tps").write_text("\n".join(lines))
    assert "jaws.tps:s000" in run("fit-pfa", "jaws.tps", "-o", "m.npz", "--modes", 4).stderr
    run("project", "m.npz", "jaws.tps", "-o", "p.csv", "--fitted", "fitted")
    np.testing.assert_allclose(
        read_landmarks("fitted/s000.mrk.json").points[:, :2], JAWS[0], atol=0.5
    )
    run("synthesize", "m.npz", "--mean", "-o", "mean.mrk.json")
    np.testing.assert_array_equal(read_landmarks("mean.mrk.json").points, np.load("m.npz")["mean"])


def test_labels_and_spaces_are_reconciled(run, tmp_path):
    points, labels = population(3, vertices=6).shapes, np.array(list("abcdef"))
    order = [3, 1, 0, 5, 2]
    anamode.write_landmarks("a.mrk.json", Landmarks(points[0], tuple(labels), "LPS"))
    anamode.write_landmarks(
        "b.mrk.json", Landmarks(points[1, order] * HALF_TURN, tuple(labels[order]), "RAS")
    )
    found = anamode.read_population(["a.mrk.json", "b.mrk.json"])
    np.testing.assert_array_equal(found.shapes[1, order], points[1, order])
    assert (found.subjects, found.observed[1, 4]) == (("a", "b"), False)
    for name, numbers in (("a", "123456"), ("b", "213456")):
        anamode.write_landmarks(f"{name}.mrk.json", Landmarks(points[0], tuple(numbers)))
    assert "another order" in run("align", "a.mrk.json", "b.mrk.json", "-o", "out", code=1).stderr


def test_a_model_scores_landmarks_by_their_labels():
    group = replace(population(vertices=12), faces=[], labels=tuple("abcdefghijkl"))
    model = anamode.fit_pca(anamode.aligned(group), 3)
    backwards = replace(group, shapes=group.shapes[:, ::-1], labels=group.labels[::-1])
    np.testing.assert_allclose(
        [f.scores for f in model.project(backwards)], model.scores, atol=1e-5
    )


def test_a_model_of_cut_bones_keeps_its_marks(run, meshes, tmp_path):
    marks = {"observed": (np.arange(200) < 150).astype(np.uint8)}
    for path, shape in zip(meshes[:12], GROUP.shapes, strict=False):
        write_mesh(path, Mesh(shape, GROUP.faces, point_data=marks))
    run("fit-pca", *meshes, "-o", "m.npz")
    run("synthesize", "m.npz", "--mode", 1, "-o", "one.vtk")
    np.testing.assert_array_equal(read_mesh("one.vtk").point_data["observed"], marks["observed"])
    run("project", "m.npz", *meshes, "-o", "p.csv")
    assert max(float(row["residual"]) for row in rows(tmp_path / "p.csv")) < 1e-4


@pytest.mark.parametrize("tagged", [0, 3])
def test_each_result_overlays_its_source_among_untagged_meshes(run, tmp_path, tagged):
    group = population()
    paths = write_population(group, tmp_path)
    write_mesh(paths[tagged], Mesh(group.shapes[tagged] * HALF_TURN, group.faces, "RAS"))
    run("fit-pca", *paths, "-o", "m.npz", "--align", "none")
    mean = anamode.read_model("m.npz").instance(np.zeros(13)).placed_in("LPS")
    np.testing.assert_allclose(mean.points, group.shapes.mean(axis=0))
    run("project", "m.npz", *paths[::-1], "-o", "p.csv", "--fitted", "fitted")
    for path in paths[:5]:
        source, fitted = read_mesh(path), read_mesh(f"fitted/{path.name}")
        assert fitted.space == source.space
        np.testing.assert_allclose(fitted.points, source.points, atol=1e-6)
    write_mesh(paths[tagged], Mesh(group.shapes[tagged], group.faces, "RAS"))
    assert "half a turn" in run("fit-pca", *paths, "-o", "m.npz", "--align", "none", code=1).stderr


def test_a_table_of_scores_gives_its_shapes(run, model, tmp_path):
    run("synthesize", model, "--scores", "s.csv", "-o", "all")
    np.testing.assert_allclose(read_mesh("all/s000.vtk").points, GROUP.shapes[0], atol=1e-4)
    (tmp_path / "few.csv").write_text("Mode_2\n1.5\n-2\n")
    run("synthesize", model, "--scores", "few.csv", "-o", "all")
    assert listing(tmp_path / "all") == ["shape_001.vtk", "shape_002.vtk", "synthesized.csv"]
    arrays = np.load(model)
    np.testing.assert_allclose(
        read_mesh("all/shape_002.vtk").points, arrays["mean"] - 2 * arrays["modes"][1]
    )
    for text, message in (("mode_99\n1\n", "1 to 17"), ("mode_1\n1e300\n", "line 2 has '1e300'")):
        (tmp_path / "bad.csv").write_text(text)
        assert message in run("synthesize", model, "--scores", "bad.csv", "-o", "b", code=1).stderr


@pytest.mark.parametrize("suffix", ["vtk", "vtp", "stl", "ply", "obj", "particles", "mrk.json"])
def test_fewer_random_shapes_leave_none_stale(run, model, tmp_path, suffix):
    for count in (12, 10):
        run("synthesize", model, "--random", count, "-o", "new", "--format", suffix)
    assert listing(tmp_path / "new") == [
        *(f"random_{n:03}.{suffix}" for n in range(1, 11)),
        "scores.csv",
    ]


def test_no_file_of_the_users_is_deleted(run, model, meshes, tmp_path):
    run("synthesize", model, "--random", 4, "-o", "new")
    (tmp_path / "new/random_004.vtk").write_text("edited")
    (tmp_path / "new/random_099.vtk").write_bytes(meshes[0].read_bytes())
    assert "random_004.vtk" in run("synthesize", model, "--random", 2, "-o", "new").stderr
    assert [name[7:10] for name in listing(tmp_path / "new")[:-1]] == ["001", "002", "004", "099"]
    run("fit-pca", *meshes, "-o", model, "--scores", "meshes/scores.csv")
    run("synthesize", model, "--random", 2, "-o", "meshes")
    assert all(path.exists() for path in meshes)


def test_a_study_of_one_model_leaves_no_table_of_differences(run, model, tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/differences.csv").write_text("model,against,spread_change\na,b,0\n")
    run("compare-modes", model, "-o", "study", "--modes", 1, "--clusters", 5)
    assert "differences.csv" not in listing(tmp_path / "study")


@pytest.mark.parametrize(
    "words", ["synthesize --sd 0,1e300", "mode-field --sd 1e300", "mode-field --sd 1e-300"]
)
def test_absurd_deviations_are_usage_errors(run, model, words):
    assert "--sd" in run(*words.split(), model, "--mode", 1, "-o", "f.vtk", code=2).stderr


def test_faces_that_are_lent_are_not_overwritten(run, tmp_path):
    lists = write_population(GROUP, tmp_path, ".particles")
    write_mesh("g/difference.vtk", Mesh(GROUP.shapes[0], GROUP.faces))
    words = ("--table", "t.csv", "--by", "group", "--faces", "g/difference.vtk", "-o", "g")
    assert "also an input" in run("compare-groups", *lists, *words, code=1).stderr
