"""How well each model recovers planted modes: the mean correlation of fitted and true scores."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from anamode.core.mesh import lengths, unit
from anamode.core.phantom.femurs import phantom_femurs
from anamode.core.shape.fitting import fit_local, fit_pfa
from anamode.core.shape.population import Population, aligned

FITS = {
    "PFA, unrotated": lambda population: fit_pfa(population, MODES, "none")[0],
    "PFA, varimax": lambda population: fit_pfa(population, MODES, "varimax")[0],
    "PFA, coherent": lambda population: fit_pfa(population, MODES, "coherent")[0],
    "5 local modes": lambda population: fit_local(population, MODES),
    "20 local modes": fit_local,
}
SUBJECTS, MODES, SEEDS = 40, 5, 10


def phantom(bones, _):
    """The femur phantom: length, and four local modes."""
    return np.array([mesh.points for mesh in bones.meshes]), bones.truth.scores


def bumps(bones, random):
    """Five Gaussian bumps of like size, far apart on the same bone."""
    points = bones.truth.mean
    distances = [lengths(points - random.choice(points))]
    while len(distances) < MODES:
        distances.append(lengths(points - points[np.min(distances, axis=0).argmax()]))
    pushes = unit(random.normal(size=(MODES, 1, 3))) * random.uniform(3, 5, (MODES, 1, 1))
    modes = np.exp(-0.5 * (np.array(distances) / 27) ** 2)[..., None] * pushes
    scores = random.normal(size=(SUBJECTS, MODES))
    noise = random.normal(0, 0.1, (SUBJECTS, *points.shape))
    return points + np.tensordot(scores, modes, 1) + noise, scores


def recovery(population, truth, fit):
    correlations = np.abs(np.corrcoef(truth.T, fit(population).scores.T)[:MODES, MODES:])
    return correlations[linear_sum_assignment(-correlations)].mean()


print(f"| Planted | Alignment | {' | '.join(FITS)} |\n|---|---|{'--:|' * len(FITS)}")
for plant in (phantom, bumps):
    for align in ("rigid", "none"):
        found = []
        for seed in range(SEEDS):
            bones = phantom_femurs(SUBJECTS, 1500, seed=seed)
            shapes, truth = plant(bones, np.random.default_rng(seed))
            population = aligned(Population(shapes, bones.truth.faces, bones.truth.subjects), align)
            found.append([recovery(population, truth, fit) for fit in FITS.values()])
        cells = (f"{column.mean():.3f} ({column.min():.3f})" for column in np.transpose(found))
        print(f"| {plant.__name__} | {align} | {' | '.join(cells)} |", flush=True)
