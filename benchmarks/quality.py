"""The quality of a result, ours or a peer's, from its output file and what it printed."""

import json

import numpy as np

from anamode.core.io.landmarks import read_landmarks
from anamode.core.io.meshes import read_mesh
from anamode.core.io.volumes import read_volume
from anamode.core.mesh import triangle_areas, unit
from anamode.core.tissue.overlap import tao


def explained(output, printed):
    share = (
        json.loads(printed)["variance_explained"] if printed else np.load(output)["explained"].sum()
    )
    return f"variance {share:.3f}"


def likelihood(output, printed):
    found = json.loads(printed) if printed else np.load(output)
    return f"log-likelihood {found['log_likelihood']:.0f}"


def spread(output, _):
    found = dict(np.load(output))
    areas, spreads = triangle_areas(found["points"], found["faces"]), []
    for label in range(1, found["labels"].max() + 1):
        inside = found["labels"] == label
        vectors, weights = found["vectors"][found["faces"][inside].ravel()], areas[inside].repeat(3)
        direction = np.linalg.eigh(vectors.T * weights @ vectors)[1][:, -1]
        angles = np.arccos(np.minimum(np.abs(unit(vectors) @ direction), 1))
        spreads.append(np.sqrt(np.average(angles**2, weights=weights)))
    return f"spread {np.mean(spreads):.3f}"


def overlap_with(truth):
    return lambda output, _: f"TAO {tao(read_volume(output).data, read_volume(truth).data):.3f}"


def printed_overlap(_, printed):
    return f"Dice {json.loads(printed)['tao'] if '{' in printed else float(printed):.4f}"


def distance_to(subjects):
    def measure(output, _):
        from trimesh import Trimesh

        means = []
        for subject in subjects:
            pair = [read_mesh(path) for path in (subject, *output.glob(f"{subject.stem}.*"))]
            for first, second in (pair, pair[::-1]):
                surface = Trimesh(second.points, second.faces, process=False)
                means.append(surface.nearest.on_surface(first.points[::40])[1].mean())
        return f"distance {np.mean(means):.3f} mm"

    return measure


def landmark_error(truth):
    def measure(output, printed):
        if not output.exists():  # the peer prints its own
            return f"error {printed.split()[-1]} mm"
        found, true = (
            read_landmarks(path).placed_in("LPS").points
            for path in (*output.glob("*.mrk.json"), truth)
        )
        return f"error {np.sqrt(np.nanmean(np.sum((found - true) ** 2, axis=1))):.3f} mm"

    return measure
