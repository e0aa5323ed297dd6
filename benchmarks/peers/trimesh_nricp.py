"""The peer of `anamode correspond`: trimesh's `nricp_amberg`, with its default settings.

    python trimesh_nricp.py TEMPLATE.stl SUBJECT.stl... -o DIR

trimesh has no reliable search for the pose, so it is handed the similarity transform
between the landmarks that lie beside each mesh (`0.stl`, `0.json`). The landmarks
take no part in the non-rigid fit. Writes `DIR/<stem>.ply` with the template's faces.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import trimesh
from numpy.typing import NDArray


def landmarks(mesh_path: Path) -> NDArray[np.float64]:
    """Return the (n, 3) landmarks stored beside a mesh, in the order of their names."""
    entries = json.loads(mesh_path.with_suffix(".json").read_text())
    return np.array([entry["coordinates"] for entry in sorted(entries, key=lambda e: e["id"])])


def main() -> None:
    """Fit the template to each subject."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("template", type=Path)
    parser.add_argument("subjects", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()

    arguments.output.mkdir(parents=True, exist_ok=True)
    template = trimesh.load_mesh(arguments.template)
    for path in arguments.subjects:
        pose = trimesh.registration.procrustes(
            landmarks(arguments.template), landmarks(path), reflection=False, return_cost=False
        )
        posed = template.copy().apply_transform(pose)
        points = trimesh.registration.nricp_amberg(posed, trimesh.load_mesh(path))
        fitted = trimesh.Trimesh(points, template.faces, process=False)
        fitted.export(arguments.output / f"{path.stem}.ply")


if __name__ == "__main__":
    main()
