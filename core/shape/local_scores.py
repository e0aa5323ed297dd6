"""The subjects' scores on local modes, and the covariance to expect of new subjects' scores.

`weights` (V,) are the vertices' shares of the surface.
"""

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError
from anamode.core.shape.measures import orthonormal_poses, without_pose
from anamode.core.shape.pca import ROUNDING
from anamode.core.shape.population import Aligned

# A mode is dropped if those before it can make all but this share of it.
_LEAST_NEW = 0.01


def scores_on(
    fields: Floats, population: Aligned, weights: Floats, fixed: int
) -> tuple[list[int], Floats]:
    """The `fields` (L, V, 3) that are needed, and the subjects' scores on those.

    The scores are least squares by area, with the pose free. After the first `fixed`, the fields
    are listed by falling variance.
    """
    count = len(population.subjects)
    basis = without_pose(fields, population.mean, weights, population.align)
    norms = np.linalg.norm(basis, axis=1)
    basis /= np.where(norms > 0, norms, 1)[:, None]
    gram = basis @ basis.T
    along = population.deviations @ (basis * np.repeat(np.sqrt(weights), 3)).T
    spreads = np.std(along @ np.linalg.pinv(gram, _LEAST_NEW**2, hermitian=True), axis=0)
    rounding = ROUNDING * population.sizes.mean() / np.sqrt(count * population.used.sum())
    kept: list[int] = []
    for index in [*range(fixed), *(fixed + np.argsort(-spreads[fixed:])).tolist()]:
        shared = gram[index, kept] @ np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept, index])
        if spreads[index] > rounding and gram[index, index] - shared > _LEAST_NEW**2:
            kept.append(index)
    if not kept:
        raise AnamodeError(f"The {count} subjects are all the same shape, so there is no mode.")
    return kept, along[:, kept] @ np.linalg.inv(gram[np.ix_(kept, kept)]) / norms[kept]


def total_variance(population: Aligned, weights: Floats) -> float:
    """Summed over the used coordinates, but weighted by area and with the pose free."""
    deviations, root = population.deviations, np.repeat(np.sqrt(weights), 3)
    poses = orthonormal_poses(population.mean, weights, population.align).reshape(-1, len(root))
    squares = np.einsum("nd,nd->d", deviations, deviations) @ root**2
    squares -= np.sum((deviations @ (poses * root).T) ** 2)
    return float(squares * population.used.sum() / len(deviations))


def shrunk_correlations(scores: Floats) -> Floats:
    """(L, L): the correlations of standard `scores` (N, L), drawn towards the identity.

    They are drawn by the share under which each subject is likeliest, given only the others.
    """
    count, modes = scores.shape
    sample = scores.T @ scores / count
    values, vectors = np.linalg.eigh(sample)
    shares = np.geomspace(1e-4, 1, 100)[:, None]
    # Leaving a subject out moves the mean away from it, and takes rank one from the covariance.
    gain = count / (count - 1)
    variances = (1 - shares) * gain * values.clip(0) + shares
    squares = gain**2 * (1 / variances) @ ((scores @ vectors) ** 2).T
    left = np.maximum(1 - (1 - shares) * squares / count, 1e-12)
    deviances = np.log(variances).sum(axis=1) + np.mean(np.log(left) + squares / left, axis=1)
    share = shares[deviances.argmin(), 0]
    return np.asarray((1 - share) * sample + share * np.eye(modes))
