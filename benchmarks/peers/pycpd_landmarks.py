"""The peer of `anamode transfer-landmarks`: coherent point drift, the deformable step of ALPACA.

    python pycpd_landmarks.py TEMPLATE.ply SUBJECT.ply...

Each mesh has its .mrk.json beside it. pycpd is handed the similarity transform between the two
sets of landmarks, which take no part in the deformable fit. Prints each subject's RMS error.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import trimesh
from pycpd import DeformableRegistration
from scipy.spatial.distance import cdist

POINTS = 4000
# The kernel's width of 2 suits shapes whose bounding box has this diagonal.
DIAGONAL = 25


def read(path):
    """A mesh, and the landmarks beside it."""
    entries = json.loads(path.with_suffix(".mrk.json").read_text())["markups"][0]["controlPoints"]
    return trimesh.load_mesh(path), np.array([entry["position"] for entry in entries])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("template", type=Path)
    parser.add_argument("subjects", type=Path, nargs="+")
    arguments = parser.parse_args()
    template, given = read(arguments.template)
    for path in arguments.subjects:
        subject, truth = read(path)
        pose = trimesh.registration.procrustes(given, truth, reflection=False, return_cost=False)
        scale = DIAGONAL / subject.scale
        source, target = (
            scale * np.array(trimesh.sample.sample_surface_even(mesh, POINTS, seed=0)[0])
            for mesh in (template.copy().apply_transform(pose), subject)
        )
        drift = DeformableRegistration(X=target, Y=source, alpha=2, beta=2)
        drift.register()
        points = scale * trimesh.transform_points(given, pose)
        points += np.exp(-cdist(points, source, "sqeuclidean") / (2 * drift.beta**2)) @ drift.W
        placed = trimesh.proximity.closest_point(subject, points / scale)[0]
        print(path.stem, f"{np.sqrt(np.square(placed - truth).sum(axis=1).mean()):.3f}")


if __name__ == "__main__":
    main()
