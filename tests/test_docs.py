"""The manual is run: its shell and Python examples, its links, and the generated reference."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from anamode.core.io.meshes import read_mesh
from anamode.core.io.volumes import read_volume

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "data-samples/README.md", *sorted(ROOT.glob("docs/*.md"))]
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
EXAMPLES = {
    f"{page.name}-{language}": [*runner, "\n".join(blocks)]
    for page in PAGES
    for language, runner in RUNNERS.items()
    if (blocks := re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))
}


@pytest.fixture
def execute(tmp_path):
    """Run a program in a folder that holds only the samples and the configs."""
    for name in ("data-samples", "configs"):
        (tmp_path / name).symlink_to(ROOT / name)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def execute(*words):
        environment = os.environ | {"PATH": path, "MAKEFLAGS": "", "MAKELEVEL": ""}
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return execute


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_pages_examples_run_in_order(execute, name):
    execute(*EXAMPLES[name])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize(
    ("script", "page"),
    [("make_reference.py", "commands.md"), ("make_api_reference.py", "api-reference.md")],
)
def test_the_references_are_current(execute, script, page):
    expected = execute(sys.executable, ROOT / "docs" / script)
    assert (ROOT / "docs" / page).read_text() == expected, "run `make reference`"


def test_the_demo_scores_well_and_names_results_that_exist(execute, tmp_path):
    printed = execute("sh", "configs/demo.sh", "data-samples", "out")
    assert [float(tao) > 0.9 for tao in re.findall(r"(?:spectral-\w+|segment): (.*)", printed)] == [
        True
    ] * 3
    assert [(tmp_path / name).is_file() for name in re.findall(r"  (out/\S+)", printed)] == [
        True
    ] * 5
    assert len(re.findall(r"^mode \d: .*[( ]stable, ", printed, re.M)) == 5


def test_the_samples_are_small_and_are_what_their_script_makes(execute, tmp_path):
    execute("sh", "data-samples/remake.sh", "again")
    stored = [path.relative_to(ROOT / "data-samples") for path in ROOT.glob("data-samples/*/*")]
    assert sorted(stored) == sorted(
        p.relative_to(tmp_path / "again") for p in tmp_path.glob("again/*/*")
    )
    assert sum((ROOT / "data-samples" / name).stat().st_size for name in stored) < 3e6
    for name in stored:
        pair = (ROOT / "data-samples" / name, tmp_path / "again" / name)
        if name.suffix == ".vtk":
            np.testing.assert_allclose(*(read_mesh(path).points for path in pair), atol=0.01)
        elif name.suffix == ".gz":  # another processor may round a few voxels the other way
            assert np.isclose(*(read_volume(path).data for path in pair), atol=0.01).mean() > 0.999


def test_reproduce_shape_runs_in_parallel_and_redoes_only_what_is_missing(execute, tmp_path):
    make = ["make", "-j2", "-f", "configs/reproduce/shape.mk", "OUT=out", "RESAMPLES=2"]
    make += ["PHANTOM=--subjects 20 --vertices 500", "MODELS=pca pfa pca-varimax"]
    execute(*make)
    assert "pca-varimax" in (tmp_path / "out/phantom/study/differences.csv").read_text()
    assert "anamode" not in execute(*make)
    (tmp_path / "out/phantom/pfa.npz").unlink()
    assert re.findall(r"fit-\w+|compare-modes", execute(*make, "-n")) == [
        "fit-pfa",
        "compare-modes",
    ]
