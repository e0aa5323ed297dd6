"""Scoring new shapes in a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, centroid, lengths
from anamode.core.resources import thread_stream
from anamode.core.shape.alignment import Similarity, superimpose
from anamode.core.shape.factor_analysis import posterior_projector
from anamode.core.shape.model import ShapeModel
from anamode.core.shape.population import REFLECTION, Population
from anamode.core.shape.screening import screen


@dataclass(frozen=True)
class Projection:
    """One shape's `scores` (L,), in standard deviations, and the model's `fitted` copy of it.

    The copy overlays the shape. `residuals` (V,) are the distances between their vertices.
    """

    scores: Floats
    fitted: Mesh
    residuals: Floats

    @property
    def mahalanobis(self) -> float:
        """The distance from the mean within the model; about √L for a typical subject."""
        return float(np.linalg.norm(self.scores))


def project(model: ShapeModel, population: Population) -> Iterator[Projection]:
    """Align each shape as in training, then score it.

    PCA scores are least squares, which holds for rotated modes too. PFA scores are the
    posterior means.
    """
    names = population.sources or population.subjects
    if population.shapes.shape[1:] != model.mean.shape:
        raise AnamodeError(
            f"{names[0]} has {population.shapes.shape[1]:,} vertices, and the model has "
            f"{len(model.mean):,}. Run `anamode correspond` with the model's mean as --template."
        )
    flips = np.ones((len(names), 1, 3))
    if model.align != "none":
        flips[list(population.mirrored)] = REFLECTION
    shapes = population.shapes * flips if population.mirrored else population.shapes
    screen(shapes, model.faces, names, model.align == "similarity", reference=model.mean)

    projector = _projector(model)

    def score(index: int) -> Projection:
        shape = shapes[index]
        motion = _into_model(shape, model)
        scores = projector.dot((motion(shape) - model.mean).ravel())
        fitted = motion.inverse()(model.instance(scores).points)
        mesh = Mesh(
            fitted * flips[index], model.faces, population.space, index in population.mirrored
        )
        return Projection(scores, mesh, lengths(fitted - shape))

    yield from thread_stream(score, range(len(shapes)))


def _projector(model: ShapeModel) -> Floats:
    """(L, 3V): from a displacement to its scores."""
    count = len(model.modes)
    if model.uniqueness is None:
        loadings = model.modes.reshape(count, -1)
        return np.asarray(np.linalg.pinv(loadings @ loadings.T, hermitian=True) @ loadings)
    loadings = (model.modes @ model.frame).reshape(count, -1)
    projector = posterior_projector(loadings, model.uniqueness.ravel())
    return np.asarray(projector.reshape(count, -1, 3) @ model.frame.T).reshape(count, -1)


def _into_model(shape: Floats, model: ShapeModel) -> Similarity:
    if model.align == "none":
        return Similarity(np.eye(3), 1.0, np.zeros(3))
    motion = superimpose(shape, model.mean)
    if model.align == "rigid":
        return motion
    centre = centroid(shape)
    scale = model.size / float(np.linalg.norm(shape - centre))
    return replace(
        motion, scale=scale, shift=centroid(model.mean) - scale * centre @ motion.rotation
    )
