"""Run configs/brain-study.sh on real scans and on their tracings, and print how far they agree.

python brain_shape_agreement.py DATA OUT
"""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import anamode
from anamode.core.mesh import enclosed_volume

SCRIPT = Path(__file__).parent.parent / "configs/brain-study.sh"
# Each structure's label in `segment`, and in the tracings.
STRUCTURES = {"Left hippocampus": (17, 48), "Left lateral ventricle": (4, 52)}


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def study(out, label, table, files, traced):
    """Each subject's volume in ml, the row of age in the ANOVA, and its field."""
    command = ["sh", SCRIPT, out, str(label), table, "age", *files]
    subprocess.run(command, env=os.environ | {"TRACED": traced}, stdout=sys.stderr, check=True)
    folder = out / f"label-{label}"
    meshes = anamode.read_meshes(sorted(folder.glob("surfaces/*.vtk")))
    volumes = np.array([enclosed_volume(mesh.points, mesh.faces) for mesh in meshes]) / 1000
    return volumes, rows(folder / "anova/anova.csv")[0], anamode.read_mesh(folder / "anova/age.vtk")


def figures(ages, ours, theirs):
    (_, _, first), (_, _, second) = studies = ours, theirs
    volumes, anovas, _ = zip(*studies, strict=True)
    # Both fields lie on the first subject.
    nearest = KDTree(second.points).query(first.points)[1]
    moves = first.point_data["outward"].ravel(), second.point_data["outward"].ravel()[nearest]

    def both(form, values):
        return " / ".join(format(float(value), form) for value in values)

    return {
        "Mean volume, ml": both(".1f", map(np.mean, volumes)),
        "Correlation of the two volumes": f"{np.corrcoef(volumes)[0, 1]:.2f}",
        "Change of volume in a decade, ml": both(
            "+.2f", (10 * np.polyfit(ages, each, 1)[0] for each in volumes)
        ),
        "Share of shape variance due to age": both(".2f", (a["r_squared"] for a in anovas)),
        "Its p-value": both(".2g", (a["p"] for a in anovas)),
        "Significant vertices": both(".0f", (a["significant_vertices"] for a in anovas)),
        "Correlation of the two maps of outward movement": f"{np.corrcoef(moves)[0, 1]:.2f}",
        "Vertices that move the same way, in or out": f"{np.mean(moves[0] * moves[1] > 0):.0%}",
    }


def main(data, out):
    traced = data / "brains/traced"
    table = traced / "subjects.csv"
    firsts = {row["person"]: row for row in reversed(rows(table))}
    people = sorted(firsts.values(), key=lambda row: row["scan"])
    scans, tracings = (
        [traced / f"{row['scan']}_{kind}.nii.gz" for row in people] for kind in ("t1", "structures")
    )
    columns = [
        figures(
            [float(row["age"]) for row in people],
            study(out / "segment", ours, table, scans, ""),
            study(out / "traced", theirs, table, tracings, "1"),
        )
        for ours, theirs in STRUCTURES.values()
    ]
    print(f"| `segment` / tracings | {' | '.join(STRUCTURES)} |\n|---|--:|--:|")
    for title in columns[0]:
        print(f"| {title} | {' | '.join(column[title] for column in columns)} |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
