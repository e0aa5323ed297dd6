"""From an aligned population to a PCA or factor model."""

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.checks import require_choice, require_count, require_number
from anamode.core.errors import AnamodeError
from anamode.core.resources import require_memory
from anamode.core.shape import settings
from anamode.core.shape.factor_analysis import Factors, factor_analysis
from anamode.core.shape.model import ShapeModel
from anamode.core.shape.pca import loadings_for, principal_components
from anamode.core.shape.population import Aligned, require_aligned
from anamode.core.shape.rotation.varimax import varimax
from anamode.core.shape.screening import faces_within

# How much the scores' skew counts towards a mode's sign, beside its effect on size.
_SKEW_WEIGHT = 1e-3


def fit_pca(
    population: Aligned,
    modes: int | None = None,
    variance: float | None = None,
    rotation: str = settings.PCA_ROTATION,
    seed: int = 0,
) -> ShapeModel:
    """The first `modes` components, or enough for a share of the `variance`, or else all."""
    _check(population, modes, rotation, seed)
    if variance is not None:
        require_number("variance, a share such as 0.95,", variance, 0, 1)
        if modes is not None or variance == 0:
            raise AnamodeError("Give either modes, or a variance above 0.")
    components = principal_components(population)
    if modes is None:
        modes = components.rank if variance is None else components.count_for(variance)
    if modes > components.rank:
        raise AnamodeError(
            f"Too many modes: these {len(population.subjects)} subjects have rank "
            f"{components.rank}, so modes can be 1 to {components.rank}, not {modes}."
        )
    copies = 1 if rotation == "none" else 3
    require_memory(copies * modes * population.mean.nbytes, f"A model of {modes} modes")
    scores = components.scores[:, :modes]
    return _model(population, loadings_for(population.deviations, scores), scores, rotation, seed)


def fit_pfa(
    population: Aligned,
    modes: int = settings.DEFAULT_FACTORS,
    rotation: str = settings.PFA_ROTATION,
    seed: int = 0,
) -> tuple[ShapeModel, Factors]:
    """A factor model, and the unrotated fit with its diagnostics."""
    _check(population, modes or 0, rotation, seed)
    components = principal_components(population)
    if modes >= components.rank:
        valid = f"modes can be 1 to {components.rank - 1}, not {modes}"
        raise AnamodeError(
            f"Too many modes: these {len(population.subjects)} subjects have rank "
            f"{components.rank}, and factors must be fewer, so "
            f"{valid if components.rank > 1 else 'more subjects are needed'}."
        )
    measured = population.measured.ravel()
    deviations = population.deviations if measured.all() else population.deviations[:, measured]
    factors = factor_analysis(deviations, components.scores[:, :modes], seed)
    loadings = np.zeros((modes, len(measured)))
    uniqueness = np.full(len(measured), factors.uniqueness.min())
    loadings[:, measured], uniqueness[measured] = factors.loadings, factors.uniqueness
    model = _model(population, loadings, factors.scores, rotation, seed, uniqueness.reshape(-1, 3))
    return model, factors


def _check(population: Aligned, modes: int | None, rotation: str, seed: int) -> None:
    require_aligned(population)
    if modes is not None:
        require_count("modes", modes)
    require_choice("rotation", rotation, settings.ROTATIONS)
    require_count("seed", seed, 0)


def _model(
    population: Aligned,
    loadings: Floats,
    scores: Floats,
    rotation: str,
    seed: int,
    uniqueness: Floats | None = None,
) -> ShapeModel:
    """Rotate, sort and sign the loadings, reusing their array; place them on the first input."""
    scores = _fix_signs(loadings, scores, population)
    if rotation != "none" and len(loadings) > 1:
        turn = _rotation(rotation, loadings, population, seed)
        explained = np.einsum("ik,ij,jk->k", turn, loadings @ loadings.T, turn)
        turn = turn[:, np.argsort(-explained)]
        loadings = turn.T @ loadings
        scores = _fix_signs(loadings, scores @ turn, population)
    modes = loadings.reshape(len(loadings), -1, 3)
    for mode in modes:
        mode[:] = mode @ population.placement.rotation
    return ShapeModel(
        mean=population.placement(population.mean),
        faces=population.faces,
        modes=modes,
        scores=scores,
        subjects=population.subjects,
        align=population.align,
        frame=population.placement.rotation.T,
        total_variance=float(np.vdot(population.deviations, population.deviations)) / len(scores),
        size=float(population.sizes.mean()),
        rotation=rotation,
        space=population.space,
        uniqueness=uniqueness,
        observed=None if population.used.all() else population.used,
        labels=population.labels,
        anatomical_space=population.anatomical_space,
        correspondence=population.correspondence,
    )


def _rotation(name: str, loadings: Floats, population: Aligned, seed: int) -> Floats:
    if name == "coherent":
        from anamode.core.shape.rotation.coherent import coherent

        return coherent(
            loadings, population.mean, faces_within(population.faces, population.used), seed
        )
    return varimax(loadings, name == "varimax", seed)


def _fix_signs(loadings: Floats, scores: Floats, population: Aligned) -> Floats:
    """Point each mode, in place, the way that enlarges the shape; return the scores to match.

    Where size barely changes, the scores' skew decides. Neither depends on pose or order.
    """
    outward = population.outward
    norms = np.sqrt(np.einsum("ld,ld->l", loadings, loadings)) * np.linalg.norm(outward)
    growth = loadings @ outward / np.maximum(norms, 1e-300)
    signs = np.where(growth + _SKEW_WEIGHT * np.mean(scores**3, axis=0) < 0, -1.0, 1.0)
    loadings *= signs[:, None]
    return np.asarray(scores * signs)
