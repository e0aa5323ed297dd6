"""Pictures of everything that the commands write, and the page in a real browser."""

import os
import shutil

import numpy as np
import pytest
from browser import in_browser
from PIL import Image

from anamode.core.io.landmarks import write_landmarks
from anamode.core.io.meshes import read_mesh
from anamode.core.io.models import read_model
from anamode.core.shape.alignment import superimpose
from anamode.core.shape.landmarks import Landmarks

HOSTILE = "<img src=x onerror=window.ran=1><b>$\\x$ &amp; <!--"


@pytest.fixture(scope="module")
def study(run, root, tmp_path_factory):
    folder, samples = tmp_path_factory.mktemp("study"), root / "data-samples"
    for path in [*samples.glob("femurs/*"), *samples.glob("brain/t[1r]*")]:
        (folder / path.name).symlink_to(path)
    meshes, model = sorted(folder.glob("femur_*.vtk")), folder / "model.npz"
    run("fit-pca", *meshes, "--modes", 3, "-o", model)
    run("project", model, *meshes, "-o", folder / "scores.csv")
    run("mode-field", model, "--mode", 1, "-o", folder / "field.npz")
    for name in ("clusters.npz", "clusters.vtk"):
        run("cluster-modes", folder / "field.npz", "-o", folder / name)
    table = ["--table", folder / "subjects.csv", "--by", "group"]
    run("compare-groups", *meshes, *table, "--permutations", 99, "-o", folder)
    for path in meshes:
        mesh = read_mesh(path)
        marks = Landmarks(mesh.points[::150], space=mesh.space).placed_in("LPS")
        write_landmarks(folder / f"{path.stem}.mrk.json", marks)
    jaws = np.random.default_rng(0).normal([[0, 0], [9, 0], [9, 4], [0, 5], [4, 2]], 0.2, (8, 5, 2))
    entries = (
        f"LM=5\n{''.join(f'{x} {y}{chr(10)}' for x, y in jaw)}ID=j{n}\n"
        for n, jaw in enumerate(jaws)
    )
    (folder / "jaws.tps").write_text("".join(entries))
    run("fit-pca", folder / "jaws.tps", "--align", "similarity", "-o", folder / "jaws_model.npz")
    return folder


INPUTS = [
    *("model.npz --table subjects.csv --by group", "scores.csv --table subjects.csv --by age"),
    *("field.npz", "clusters.vtk", "difference.vtk --array p", "difference.npz", "femur_01.vtk"),
    *("femur_0*.vtk", "femur_0[12].*", "femur_*.json --table subjects.csv --by sex"),
    *("jaws.tps", "jaws_model.npz --modes 2 --sd 2", "t1.nii.gz truth.nii.gz"),
]


def words(study, text):
    return [each for word in text.split() for each in sorted(study.glob(word)) or [word]]


@pytest.mark.parametrize("inputs", INPUTS)
def test_a_picture_is_of_a_pages_width_at_print_resolution(run, study, tmp_path, inputs):
    assert run("show", *words(study, inputs), "-o", tmp_path / "a.png").stderr == ""
    picture = Image.open(tmp_path / "a.png")
    assert (picture.width, round(picture.info["dpi"][0])) == (2100, 300)
    assert (np.asarray(picture)[150:] < 250).any(axis=2).mean() > 0.001


@pytest.mark.parametrize("name", ["clusters", "difference"])
def test_an_archive_and_a_mesh_of_one_result_give_one_picture(run, study, tmp_path, name):
    for kind in ("npz", "vtk"):
        run("show", study / f"{name}.{kind}", "-o", tmp_path / f"{kind}.png")
    assert (tmp_path / "npz.png").read_bytes() == (tmp_path / "vtk.png").read_bytes()


def test_landmarks_are_paired_with_meshes_in_another_folder(summary, study, tmp_path):
    marks = [shutil.copy(path, tmp_path) for path in study.glob("femur_0[12].mrk.json")]
    meshes = study.glob("femur_0[12].vtk")
    assert summary("show", *meshes, *marks, "-o", tmp_path / "a.png")["shown"] == 4


@pytest.mark.parametrize(
    ("inputs", "code", "cause"),
    [
        ("model.npz --modes 9", 1, "from 1 to 3"),
        ("model.npz --by group", 2, "go together"),
        ("model.npz --table subjects.csv --by height", 1, "height"),
        ("field.npz --table subjects.csv --by group", 1, "neither"),
        ("difference.vtk --array q", 1, "p_corrected"),
        ("femur_0[12].vtk femur_0[23].mrk.json", 1, "femur_01 has"),
        ("jaws.tps femur_01.mrk.json", 1, "can't be superimposed"),
        ("summary.csv", 1, "summary.csv: "),
    ],
)
def test_what_cannot_be_drawn_is_named(run, study, tmp_path, inputs, code, cause):
    assert cause in run("show", *words(study, inputs), "-o", tmp_path / "a.png", code=code).stderr


def test_the_page_moves_along_a_mode_shows_arrows_and_clusters_and_keeps_names_text(
    run, study, tmp_path
):
    model = shutil.copy(study / "model.npz", tmp_path / f"{HOSTILE}.npz")
    table = (study / "subjects.csv").read_text().splitlines()
    rows = [f"{row},{HOSTILE if n % 2 else '</script>'}" for n, row in enumerate(table[1:])]
    (tmp_path / "t.csv").write_text("\n".join([table[0] + ",kind", *rows]))
    run("show", model, "--table", tmp_path / "t.csv", "--by", "kind", "-o", tmp_path / "a.html")
    found = in_browser(
        tmp_path / "a.html",
        """
        const set = (id, property, value) => { $(id)[property] = value; return $(id).onchange(); };
        await set("scene", "selectedIndex", 1);
        await set("slider", "value", 2.5);
        const { x, y, z } = $("shape").data[0];
        await set("arrows", "checked", true);
        await set("clusters", "checked", true);
        return {
            points: [x, y, z],
            types: $("shape").data.map(trace => trace.type),
            clusters: new Set($("shape").data[0].facecolor).size,
            title: $("title").textContent,
            legend: [...document.querySelectorAll(".legendtext")].map(each => each.textContent),
            drawn: !!$("shape")._fullLayout.scene._scene.glplot,
            fetched: performance.getEntriesByType("resource").length,
        };
        """,
    )
    expected, shown = (
        read_model(study / "model.npz").instance(np.array([0, 2.5, 0])),
        np.array(found["points"]).T,
    )

    np.testing.assert_allclose(
        superimpose(shown, expected.points)(shown), expected.points, atol=0.02
    )
    assert found["types"] == ["mesh3d", "cone"] and found["clusters"] in (30, 31)
    assert (found["title"], found["legend"]) == (HOSTILE, ["</script>", HOSTILE])
    assert found["drawn"] and not found["fetched"]


@pytest.mark.parametrize(
    "inputs",
    [
        "jaws_model.npz scores.csv clusters.npz difference.vtk jaws.tps truth.nii.gz",
        "femur_0[1-3].vtk",
        "femur_0[12].*",
    ],
)
def test_every_figure_of_a_page_can_be_chosen(run, study, tmp_path, inputs):
    run("show", *words(study, inputs), "-o", tmp_path / "a.html")
    script = """
        let drawn = 0;
        for (const n of figures.keys()) {
            $("figure").selectedIndex = n;
            await showFigure();
            for (const m of (figure().scenes ?? []).keys()) {
                $("scene").selectedIndex = m;
                await draw(true);
                drawn++;
            }
        }
        return drawn;
    """
    assert in_browser(tmp_path / "a.html", script) >= 2


def test_names_that_are_not_utf_8_can_be_drawn(run, study, tmp_path):
    model = shutil.copy(study / "model.npz", tmp_path / os.fsdecode(b"f\xe9mur.npz"))
    run("compare-modes", model, study / "model.npz", "--modes", 1, "-o", tmp_path, "-q")
    for name in ("a.png", "a.html"):
        run("show", model, "--modes", 1, "-o", tmp_path / name, "-q")
    assert "f?mur" in (tmp_path / "a.html").read_text()
