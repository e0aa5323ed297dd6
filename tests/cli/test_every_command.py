import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from anamode.cli.main import MODULES

COMMANDS = [[name] for name in MODULES if name != "phantom"]
COMMANDS += [["phantom", "brain"], ["phantom", "femurs"], ["phantom", "head"]]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_help_has_an_example_and_the_standard_options(run, words):
    text = run(*words, "--help").stdout
    assert f"anamode {' '.join(words)} " in text.partition("Example")[2]
    assert all(option in text for option in ("--json", "--quiet", "--threads"))
    assert "Missing" in run(*words, "--seed", 1, code=2).stderr


def test_help_imports_nothing_heavy():
    script = f"""
import sys
from anamode.cli.main import anamode
for words in {[[], *COMMANDS]}:
    anamode([*words, "--help"], standalone_mode=False)
sys.exit("numpy" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_no_command_replaces_an_input_that_has_the_name_of_an_output(run, root, tmp_path):
    femurs = root / "data-samples/femurs"
    meshes = sorted(femurs.glob("*.vtk"))
    faces = Path(shutil.copyfile(meshes[0], tmp_path / "difference.vtk"))
    groups = ["--table", femurs / "subjects.csv", "--by", "group", "--permutations", 19]
    result = run("compare-groups", *meshes, *groups, "--faces", faces, "-o", tmp_path, code=1)
    assert "also an input" in result.stderr
    assert list(tmp_path.iterdir()) == [faces] and faces.read_bytes() == meshes[0].read_bytes()

    (tmp_path / "list.npz").write_text("\n".join(map(str, meshes)))
    result = run("fit-pca", f"@{tmp_path}/list.npz", "-o", tmp_path / "list.npz", code=1)
    assert "also an input" in result.stderr
