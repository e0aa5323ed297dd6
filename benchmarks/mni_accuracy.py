"""Measure `segment --mni --regions` on real heads: python mni_accuracy.py DATA OUT [--quick]

The T1 is resampled by ANTs' own antsApplyTransforms, which must be on the PATH.
"""

import csv
import os
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np

ANAMODE = Path(sys.executable).with_name("anamode")
RESCANS = (("1004", "1024"), ("1005", "1025"))
# These played no part in choosing the settings.
HELD_OUT = ("1000", "1002", "1006", "1008", "1010", "1012", "1110", "1119")


def cost(*words):
    """CPU seconds and peak megabytes of `segment` on one thread."""
    command = [ANAMODE, "segment", *words, "--threads", "1", "--quiet"]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"segment failed on {words[0]}.")
    return np.array([usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024])


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def main(data, out, *flags):
    brains, out = Path(data, "brains"), Path(out)
    atlas, template = brains / "regions/dkt.nii.gz", brains / "regions/mni2009_t1.nii.gz"
    cortex = [label for label in np.unique(voxels(atlas)).astype(int).tolist() if label > 1000]

    def run(name, scan):
        """The cost, the correlation with the template, and the rows of the volumes' table."""
        prefix = out / name
        spent = cost(
            *(scan, "-o", f"{prefix}.nii.gz", "--volumes", f"{prefix}.csv", "--mni", prefix),
            *("--regions", atlas, "--region-labels", f"{prefix}_regions.nii.gz"),
        )
        ants = ["antsApplyTransforms", "-i", scan, "-r", template, "-o", f"{prefix}_t1.nii.gz"]
        subprocess.run([*ants, "-t", f"{prefix}_to_mni.nii.gz"], check=True)
        inside = voxels(template) > 0
        likeness = np.corrcoef(voxels(f"{prefix}_t1.nii.gz")[inside], voxels(template)[inside])
        with Path(f"{prefix}.csv").open() as file:
            return spent, likeness[0, 1], list(csv.DictReader(file))

    out.mkdir(parents=True, exist_ok=True)
    head = nibabel.load(brains / "heads/aomic/t1.mgz")
    scan = out / "aomic_input.nii.gz"
    nibabel.save(nibabel.Nifti1Image(head.dataobj, head.affine), scan)
    plain = cost(scan, "-o", out / "plain.nii.gz", "--volumes", out / "plain.csv")
    spent, likeness, rows = run("aomic", scan)
    ours = voxels(out / "aomic_regions.nii.gz")
    theirs = voxels(brains / "heads/aomic/freesurfer_dkt.mgz")
    a, b, both = (np.bincount(x.ravel())[cortex] for x in (ours, theirs, ours[ours == theirs]))
    modulated = nibabel.load(out / "aomic_gm.nii.gz")
    kept = modulated.get_fdata().sum() * np.prod(modulated.header.get_zooms()) / 1000
    print(f"aomic: correlation {likeness:.3f}, mean DKT Dice {np.mean(2 * both / (a + b)):.3f}")
    print(f"aomic: the modulated map has {kept / float(rows[1]['pve_volume_ml']):.2%} of the grey")
    print("aomic: {:.2f} CPU seconds and {:.0f} MB without the options".format(*plain))
    print("aomic: {:.2f} CPU seconds and {:.0f} MB with both".format(*spent))

    for pair in RESCANS:
        runs = [run(name, brains / f"traced/{name}_t1.nii.gz") for name in pair]
        tables = [[row for row in rows if row["kind"] == "region"] for *_, rows in runs]
        first, second = (
            np.array([float(row["volume_ml"]) for row in table if int(row["label"]) in cortex])
            for table in tables
        )
        change = np.mean(2 * abs(first - second) / (first + second))
        likeness = np.mean([each[1] for each in runs])
        print(f"{' and '.join(pair)}: correlation {likeness:.3f}, regions differ by {change:.2%}")
    if "--quick" not in flags:
        found = [run(name, brains / f"traced/{name}_t1.nii.gz")[1] for name in HELD_OUT]
        print(f"held out: correlation {np.mean(found):.3f}, and at least {min(found):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
