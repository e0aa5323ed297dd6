"""Print the tables of accuracy on real scans, as Markdown.

ANAMODE_DATA=DIR python benchmarks/traced_accuracy.py [spectral] [segment] [coarse] [head]

DIR holds brains/traced and brains/heads/aomic.
"""

import csv
import os
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt
from tissue_accuracy import header, row

import anamode
from anamode.core.image.registration import rotation

BRAINS = Path(os.environ["ANAMODE_DATA"], "brains")
AGES = {s["scan"]: int(s["age"]) for s in csv.DictReader((BRAINS / "traced/subjects.csv").open())}
RESCANS = (("1004", "1024"), ("1005", "1025"))
HELD_OUT = ("1002", "1006", "1010", "1110")  # no default was chosen by these
# FreeSurfer's numbers, then the tracings'.
STRUCTURES = {
    "thalamus": ((10, 49), (60, 59)),
    "caudate": ((11, 50), (37, 36)),
    "putamen": ((12, 51), (58, 57)),
    "pallidum": ((13, 52), (56, 55)),
    "hippocampus": ((17, 53), (48, 47)),
    "amygdala": ((18, 54), (32, 31)),
    "lateral ventricle": ((4, 43), (52, 51)),
}
FREESURFER_WHITE = (2, 41, 7, 46, 16, 77, 85, 251, 252, 253, 254, 255)
FREESURFER_CSF = (4, 5, 43, 44, 14, 15, 24, 31, 63)
atlas = cache(anamode.read_atlas)


def read(scan, kind):
    return anamode.read_volume(BRAINS / f"traced/{scan}_{kind}.nii.gz")


def dice(found, true):
    return 2 * np.sum(found & true) / (found.sum() + true.sum())


def scores(labels, truth):
    """TAO, grey and white Dice, the grey volume's error, and that volume."""
    grey = np.sum(labels == 2)
    dices = (dice(labels == k, truth == k) for k in (2, 3))
    return anamode.tao(labels, truth), *dices, grey / np.sum(truth == 2) - 1, grey


def summarise(results):
    """A row for each method's {scan: scores}."""
    columns = ("TAO", "lowest", "held out", "grey Dice", "white Dice", "grey volume's error, SD")
    header("method", *columns, "past age 60", "rescans differ by")
    for name, scans in results.items():
        overlap, grey, white, error, _ = np.transpose(list(scans.values()))
        held = np.mean([scans[scan][0] for scan in HELD_OUT])
        old = np.array([AGES[scan] > 60 for scan in scans])
        row(
            name,
            *(f"{x:.3f}" for x in (overlap.mean(), overlap.min(), held, grey.mean(), white.mean())),
            f"{error.mean():+.1%}, {error.std(ddof=1):.1%}",
            f"{error[old].mean() - error[~old].mean():+.1%}",
            ", ".join(f"{abs(scans[b][4] / scans[a][4] - 1):.1%}" for a, b in RESCANS),
        )


def spectral():
    results = {f"`spectral-{method}`": {} for method in ("nystrom", "ss", "exact")}
    results |= {"N4, then FAST": {}}
    header("scan", "age", *results)
    for scan, age in AGES.items():
        t1, truth = read(scan, "t1").data, read(scan, "truth").data
        for name, scans in results.items():
            if "FAST" in name:
                labels = read(scan, "fast").data
            else:
                settings = anamode.Settings(name.strip("`").removeprefix("spectral-"))
                labels = anamode.classify_tissue([t1], truth, settings=settings).labels
            scans[scan] = scores(labels, truth)
        row(scan, str(age), *(f"{scans[scan][0]:.3f}" for scans in results.values()))
    summarise(results)


def segment(degrade=lambda *volumes: volumes):
    tissues, structures = {}, {}
    for scan in AGES:
        t1, truth, traced = degrade(*(read(scan, kind) for kind in ("t1", "truth", "structures")))
        result = anamode.segment(t1, truth, atlas())
        tissues[scan], found = scores(result.labels, truth.data), result.structures
        structures[scan] = [
            dice(np.isin(found, ours), np.isin(traced.data, theirs))
            for ours, theirs in STRUCTURES.values()
        ]
    summarise({"`segment`": tissues})
    header("scans", *STRUCTURES, "mean")
    for name, scans in (("all 13", AGES), ("the 4 held out", HELD_OUT)):
        means = np.mean([structures[scan] for scan in scans], axis=0)
        row(name, *(f"{x:.2f}" for x in means), f"{means.mean():.3f}")


def coarse():
    """`segment` after the scans are reduced to 2 mm coronal slices and 80 grey levels."""

    def degrade(t1, *labels):
        count, affine = t1.data.shape[1] // 2 * 2, t1.affine @ np.diag([1, 2, 1, 1])
        thick = t1.data[:, :count:2] * 0.75 + t1.data[:, 1:count:2] * 0.125
        thick[:, 1:] += t1.data[:, 1 : count - 1 : 2] * 0.125
        thick = np.rint(thick * 80 / np.quantile(thick, 0.9999))
        return (anamode.Volume(d, affine) for d in (thick, *(v.data[:, :count:2] for v in labels)))

    segment(degrade)


def head():
    t1, aseg = (
        anamode.read_volume(BRAINS / f"heads/aomic/{n}.mgz") for n in ("t1", "freesurfer_aseg")
    )
    cases = [
        aseg.data == 0,
        np.isin(aseg.data, FREESURFER_CSF),
        np.isin(aseg.data, FREESURFER_WHITE),
    ]
    theirs, ours = np.select(cases, [0, 1, 3], 2), anamode.segment(t1).labels
    tilt = rotation(np.array([25, 10, -13]), np.array([40, 40, 40]))
    tilted = anamode.segment(replace(t1, affine=tilt @ t1.affine)).labels
    header("grey Dice", "white Dice", "over 3 mm outside", "lost", "changed by a 30° tilt")
    row(
        *(f"{dice(ours == k, theirs == k):.3f}" for k in (2, 3)),
        f"{np.mean(distance_transform_edt(theirs == 0)[ours > 1] > 3):.2%}",
        f"{np.mean(ours[theirs > 0] == 0):.2%}",
        f"{np.sum(ours != tilted) / np.sum(ours > 0):.2%}",
    )


if __name__ == "__main__":
    tables = {table.__name__: table for table in (spectral, segment, coarse, head)}
    for name in sys.argv[1:] or tables:
        tables[name]()
