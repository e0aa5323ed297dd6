"""The tissue paper's Makefile, at its smallest."""

import csv
import json
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from cohorts import environment

SMALL = ["VOXEL_SIZE=6", "SUBJECTS=phantom1-6mm", "SEEDS=0", "WIDTHS=1000", "SAMPLES=40"]
SMALL += ["FRACTIONS=1 3", "CHANNELS=t1+t2"]
PAIRS = ("nystrom-q1-fast-stored", "fast-stored-truth-stored")


def make(root, folder, *settings):
    command = ["make", "-j2", "-f", root / "configs/reproduce/tissue.mk", "OUT=out"]
    return subprocess.run(
        [*command, f"PYTHON={sys.executable}", *SMALL, *settings],
        cwd=folder,
        env=environment() | {"MAKEFLAGS": ""},
        capture_output=True,
        text=True,
    )


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def dice(first, second):
    a, b = (np.asarray(nibabel.load(path).dataobj) for path in (first, second))
    return 2 * np.sum((a == b) & (a > 0)) / (np.count_nonzero(a) + np.count_nonzero(b))


def test_the_study_records_results_and_failures_and_redoes_only_what_is_missing(root, tmp_path):
    out = tmp_path / "out"
    result = make(root, tmp_path)
    assert result.returncode == 0, result.stderr
    assert {path.stem for path in out.glob("*.png")} == {"widths", "repeats", "subjects", "slices"}

    rows = table(out / "subjects.csv") + table(out / "slices.csv")
    assert {row["laplacian"] for row in rows if row["failure"]} == {"unnormalised"}
    for row in rows:
        labels = out / f"runs/{row['run']}.nii.gz"
        if row["failure"]:
            assert row["tao"] == "" and not labels.exists()
        else:
            truth = out / "scans/phantom1-6mm/truth.nii.gz"
            assert float(row["tao"]) == pytest.approx(dice(labels, truth), abs=1e-6)

    run = "runs/phantom1-6mm_t1+t2_{}_normalised_{}_m40_s0".format
    agreement = {(r["laplacian"], r["comparison"]): r for r in table(out / "agreement.csv")}
    for comparison, pair in {
        "within ss": [("ss", "q1"), ("ss", "q3")],
        "ss q3 against nystrom q1": [("ss", "q3"), ("nystrom", "q1")],
    }.items():
        expected = dice(*(out / f"{run(*member)}.nii.gz" for member in pair))
        assert float(agreement["normalised", comparison]["tao"]) == pytest.approx(
            expected, abs=1e-6
        )

    assert make(root, tmp_path, "--question").returncode == 0
    assert make(root, tmp_path, "--question", "LAPLACIANS=normalised").returncode == 1
    before = {path: path.stat().st_mtime_ns for path in out.glob("runs/*.json")}
    lost = out / f"{run('exact', 'p1000+1000')}.json"
    lost.unlink()
    assert make(root, tmp_path).returncode == 0
    assert [path for path in before if path.stat().st_mtime_ns != before[path]] == [lost]


def test_a_persons_first_real_scan_is_scored_against_its_stored_labels(root, tmp_path):
    traced = tmp_path / "data/brains/traced"
    simulate = ["anamode", "phantom", "brain", "--voxel-size", "6", "-o", traced]
    subprocess.run(simulate, env=environment(), check=True, capture_output=True)
    truth = nibabel.load(traced / "truth.nii.gz")
    rival = np.minimum(np.asarray(truth.dataobj), 2)
    nibabel.save(nibabel.Nifti1Image(rival, truth.affine), traced / "7_fast.nii.gz")
    for name in ("t1", "truth"):
        (traced / f"{name}.nii.gz").rename(traced / f"7_{name}.nii.gz")
    (traced / "subjects.csv").write_text("scan,person\n7,a\n8,a\n")

    wanted = [f"out/agreements/real_t1_normalised_{pair}.json" for pair in PAIRS]
    result = make(root, tmp_path, "DATA=data", "CHANNELS=t1", *wanted)
    assert result.returncode == 0, result.stderr
    ours, fast = tmp_path / "out/runs/7_t1_nystrom_normalised_q1_m40_s0.nii.gz", "7_fast.nii.gz"
    expected = dice(ours, traced / fast), dice(traced / fast, traced / "7_truth.nii.gz")
    found = [json.loads((tmp_path / name).read_text())["tao"] for name in wanted]
    assert found == pytest.approx(expected, abs=1e-6)


def test_an_error_that_is_no_failed_classification_stops_make_and_is_not_recorded(root, tmp_path):
    result = make(root, tmp_path, "WIDTHS=0", "out/widths.csv")
    assert result.returncode != 0 and "--width" in result.stderr
    assert not list(tmp_path.glob("out/runs/*.json"))
