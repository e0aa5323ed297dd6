"""Scoring new shapes in a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.checks import require_instance
from anamode.core.errors import AnamodeError
from anamode.core.mesh import HALF_TURN, Mesh, centroid, lengths
from anamode.core.shape.alignment import REFLECTION, Similarity, centroid_size, motion_onto
from anamode.core.shape.completion import completed
from anamode.core.shape.factor_analysis import posterior_projector
from anamode.core.shape.landmarks import Landmarks, in_one_order
from anamode.core.shape.model import ShapeModel
from anamode.core.shape.outliers import require_models_unit
from anamode.core.shape.population import Population, observed_in, same_triangles
from anamode.core.shape.screening import Shape, screen

_ADVICE = "Run `anamode correspond` with the model's mean as --template."


@dataclass(frozen=True)
class Projection:
    """One shape's `scores` (L,), in standard deviations, and the model's `fitted` copy of it.

    The copy overlays the shape. `residuals` (V,) are the distances between their vertices where
    those are `observed` (V,) in both the shape and the model, and zero elsewhere.
    """

    scores: Floats
    fitted: Mesh
    residuals: Floats
    observed: Bools

    @property
    def residual(self) -> float:
        """The RMS distance between the shape and its copy."""
        return float(np.sqrt(np.sum(self.residuals**2) / self.observed.sum()))

    @property
    def mahalanobis(self) -> float:
        """The distance from the mean within the model; about √L for a typical subject."""
        return float(np.linalg.norm(self.scores))


def project(model: ShapeModel, population: Population) -> Iterator[Projection]:
    """Align each shape as in training, then score it.

    PCA scores are least squares, which holds for rotated modes too. PFA scores are the
    posterior means. What a shape lacks is first estimated by the model.
    """
    require_instance("model", model, ShapeModel, "fit_pca, fit_pfa or read_model")
    require_instance("population", population, Population, "read_population or Population")
    population = _in_models_order(model, population)
    _require_same_vertices(model, population)
    # Into the model's space, and onto its side of the body.
    turned = (model.space == "RAS") != (population.space == "RAS")
    flips = np.tile(HALF_TURN if turned else np.ones(3), (len(population.shapes), 1, 1))
    if model.align != "none":
        flips[list(population.mirrored)] *= REFLECTION
    shapes = population.shapes * flips if (flips < 0).any() else population.shapes
    observed, names = population.is_data & model.used, population.names
    subjects = list(map(Shape, shapes, observed))
    ratios = screen(subjects, model.faces, names, Shape(model.mean, model.used))

    used = slice(None) if model.observed is None else model.observed
    mean, modes, projector = model.mean[used], model.modes[:, used], _projector(model, used)
    if model.align != "similarity":
        outward = mean - centroid(mean)
        growth = np.tensordot(modes, outward, 2) / np.vdot(outward, outward)
        require_models_unit(ratios, float(np.linalg.norm(growth)), names)

    def score(index: int) -> Projection:
        part, seen = shapes[index, used], observed[index]
        if not seen[used].all():
            part = completed(part, seen[used], mean, modes, model.align)
        motion = _into_model(part, mean, model)
        scores = projector @ (motion(part) - mean).ravel()
        fitted = motion.inverse()(model.displaced(np.tensordot(scores, model.modes, 1)).points)
        residuals = np.where(seen, lengths(fitted - shapes[index]), 0)
        marks = {"residual": residuals} | (
            {} if seen.all() else {"observed": seen.astype(np.uint8)}
        )
        mirrored = index in population.mirrored
        mesh = Mesh(fitted * flips[index], model.faces, population.space, mirrored, marks)
        if population.source_spaces:
            mesh = mesh.placed_in(population.source_spaces[index])
        return Projection(scores, mesh, residuals, seen)

    return map(score, range(len(shapes)))


def project_one(model: ShapeModel, shape: Mesh | Floats) -> Projection:
    mesh = shape if isinstance(shape, Mesh) else Mesh(shape, model.faces, model.space)
    observed = observed_in(mesh)
    alone = Population(
        np.asarray([mesh.points]),
        mesh.faces,
        ("the shape",),
        mesh.space,
        (0,) * mesh.mirrored,
        observed=None if observed is None else observed[None],
    )
    return next(project(model, alone))


def _in_models_order(model: ShapeModel, population: Population) -> Population:
    if not model.labels or population.labels in ((), model.labels):
        return population
    places = np.arange(len(population.labels))[:, None] * np.ones(3)
    pair = Landmarks(model.mean, model.labels), Landmarks(places, population.labels)
    _, matched = in_one_order(pair, ("the model", population.names[0]))
    order = np.nan_to_num(matched.points[:, 0]).astype(int)
    observed = population.is_data[:, order] & matched.observed
    return replace(population, shapes=population.shapes[:, order], observed=observed)


def _require_same_vertices(model: ShapeModel, population: Population) -> None:
    name, advice = population.names[0], _ADVICE * bool(len(model.faces))
    if population.shapes.shape[1:] != model.mean.shape:
        raise AnamodeError(
            f"{name} has {population.shapes.shape[1]:,} vertices, and the model has "
            f"{len(model.mean):,}. {advice}".strip()
        )
    if len(model.faces) * len(population.faces) and not same_triangles(
        model.faces, population.faces
    ):
        raise AnamodeError(f"{name} has other faces than the model. {advice}")


def _projector(model: ShapeModel, used: slice | Bools) -> Floats:
    """From a displacement of the used vertices to its scores."""
    count, modes = len(model.modes), model.modes[:, used]
    if model.uniqueness is None:
        loadings = modes.reshape(count, -1)
        return np.asarray(np.linalg.pinv(loadings @ loadings.T, hermitian=True) @ loadings)
    loadings = (modes @ model.frame).reshape(count, -1)
    projector = posterior_projector(loadings, model.uniqueness[used].ravel())
    return np.asarray(projector.reshape(count, -1, 3) @ model.frame.T).reshape(count, -1)


def _into_model(shape: Floats, mean: Floats, model: ShapeModel) -> Similarity:
    motion = motion_onto(shape, mean, model.align)
    if model.align != "similarity":
        return motion
    # The subjects were brought to their mean size, which their mean shape falls a little short of.
    scale = model.size / centroid_size(shape)
    shift = centroid(mean) - scale * centroid(shape) @ motion.rotation
    return replace(motion, scale=scale, shift=shift)
