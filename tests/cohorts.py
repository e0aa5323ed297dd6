"""A small cohort with awkward names, and the checks that both workflows must pass."""

import csv
import os
import sys
from pathlib import Path

import nibabel
import numpy as np

# Each line of the list. The scans differ in voxel size, so a mixed-up result shows in its volume.
LINES = [
    ["site a/t1.nii.gz"],
    ["site b/t1.nii.gz", "site b/half a mask.nii.gz"],
    ["=it's {Größe} $(touch injected); %a.nii.gz"],
    ["-both.nii.gz", "", "@t2.nii.gz"],
]


def environment():
    """With the `anamode` of the interpreter that runs the tests."""
    return {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def write_cohort(root, folder):
    """Write the scans and scans.tsv. Returns the millilitres that each line should label."""
    t1, t2 = (
        np.asarray(nibabel.load(root / f"data-samples/brain/{name}.nii.gz").dataobj)[:, :, 30:40]
        for name in ("t1", "t2")
    )
    half = np.uint8(t1 > 0)
    half[:, :40] = 0
    expected = []
    for number, line in enumerate(LINES):
        side = 2 + number / 10
        for name, data in zip(line, (t1, half, t2), strict=False):
            if name:
                (folder / name).parent.mkdir(exist_ok=True)
                nibabel.Nifti1Image(data, np.diag([side] * 3 + [1])).to_filename(folder / name)
        expected.append(np.count_nonzero(half if any(line[1:2]) else t1) * side**3 / 1000)
    lines = ["# scan\tmask", *map("\t".join, LINES), ""]
    (folder / "scans.tsv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return expected


def check_table(folder, out, expected):
    """A row for each line: its own labels and volume, or else the words expected of its error."""
    with (folder / out / "volumes.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert not (folder / "injected").exists()
    for row, line, wanted in zip(rows, LINES, expected, strict=True):
        assert row["scan"] == "'" * (line[0][0] in "=-") + line[0]
        if isinstance(wanted, str):
            assert wanted in row["error"] and not row["labels"] and not row["volume_ml_1"]
            continue
        assert row["error"] == ""
        labels = nibabel.load(folder / row["labels"])
        counts = np.bincount(np.asarray(labels.dataobj).ravel())[1:]
        volumes = [float(row[f"volume_ml_{k}"]) for k in range(1, len(counts) + 1)]
        np.testing.assert_allclose(sum(volumes), wanted, rtol=1e-5)
        np.testing.assert_allclose(volumes, counts / counts.sum() * wanted, rtol=1e-5)
    return rows


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("labels/[!.]*")}
