"""The shape model: a mean surface and its linear modes."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, overload

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.checks import require_count, require_number
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, vertex_areas
from anamode.core.resources import require_memory
from anamode.core.shape import settings
from anamode.core.shape.clustering.field import Field

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from anamode.core.shape.population import Population
    from anamode.core.shape.projection import Projection


@dataclass(frozen=True)
class ShapeModel:
    """A shape is `mean` (V, 3) plus its scores times `modes` (L, V, 3).

    Each mode is the displacement for one standard deviation, and `scores` (N, L) are the
    training subjects'. The columns of `frame` (3, 3) are the axes of the fit. A factor model
    has `uniqueness` (V, 3), the variance of its noise along those axes. `total_variance` is the
    training set's, and `size` its mean centroid size. If most subjects lacked some vertices,
    `observed` (V,) marks the others: only those are modelled, and elsewhere the modes are zero.
    A model of landmarks has their `labels`. `anatomical_space` is `space` where its axes are the
    body's, and `correspondence` is the meshes' own.

    A local model's scores are correlated, and `score_covariance` (L, L) is the estimate for new
    subjects. It also has each mode's `stability` (L,) and the `extent` that was asked for. With
    `size_mode`, its first mode is the growth of the whole shape.
    """

    mean: Floats
    faces: Ints
    modes: Floats
    scores: Floats
    subjects: tuple[str, ...]
    align: str
    frame: Floats
    total_variance: float
    size: float
    rotation: str = "none"
    space: str = ""
    uniqueness: Floats | None = None
    observed: Bools | None = None
    labels: tuple[str, ...] = ()
    score_covariance: Floats | None = None
    stability: Floats | None = None
    extent: float | None = None
    size_mode: bool = False
    anatomical_space: str = ""
    correspondence: str = ""

    @property
    def method(self) -> str:
        if self.score_covariance is not None:
            return "local"
        return "pca" if self.uniqueness is None else "pfa"

    @cached_property
    def weights(self) -> Floats:
        """(V,): each vertex's share of the modelled surface."""
        return surface_shares(self.mean, self.faces, self.used)

    @cached_property
    def _score_root(self) -> Floats:
        """(L, L): the Cholesky factor of the scores' covariance."""
        if self.score_covariance is None:
            return np.eye(len(self.modes))
        return np.linalg.cholesky(self.score_covariance)

    @property
    def independent_modes(self) -> Floats:
        """(L, V, 3): modes that give the same Gaussian from independent, unit-variance scores."""
        if self.score_covariance is None:
            return self.modes
        return np.tensordot(self._score_root.T, self.modes, 1)

    def independent_scores(self, scores: Floats) -> Floats:
        """(..., L): the scores on `independent_modes`. Their length is Mahalanobis's distance."""
        if self.score_covariance is None:
            return scores
        return np.linalg.solve(self._score_root, scores.T).T

    @property
    def variances(self) -> Floats:
        """(L,): the variance that each mode explains, summed over all coordinates."""
        return np.asarray(np.einsum("lvi,lvi->l", self.modes, self.modes))

    @property
    def explained(self) -> Floats:
        """(L,): each mode's share of the training set's variance."""
        return self.variances / self.total_variance

    def mode(self, number: int) -> Floats:
        """(V, 3): one mode, numbered from 1."""
        if not isinstance(number, int | np.integer) or not 1 <= number <= len(self.modes):
            raise AnamodeError(f"there is no mode {number}; its modes are 1 to {len(self.modes)}.")
        return np.asarray(self.modes[number - 1])

    def field(self, number: int, deviations: float = settings.DEFAULT_SD) -> Field:
        """Equations 9 to 11: the displacement from −`deviations` to +`deviations` of a mode."""
        require_number("deviations", deviations, settings.MIN_SD, settings.MAX_SD)
        return Field(self.mean, self.faces, 2 * deviations * self.mode(number), self.space)

    def instance(self, scores: "ArrayLike") -> Mesh:
        """The shape with these scores (L,), in standard deviations."""
        scores = np.asarray(scores)
        sound = scores.dtype.kind in "iuf" and scores.shape == (len(self.modes),)
        if not sound or not (np.abs(scores) <= settings.MAX_SD).all():
            raise AnamodeError(
                f"scores must be {len(self.modes)} finite numbers, one for each mode, within "
                f"{settings.MAX_SD:g} standard deviations."
            )
        return self.displaced(np.tensordot(scores, self.modes, 1))

    def displaced(self, displacement: Floats) -> Mesh:
        """The mean plus (V, 3). A vertex that is not modelled moves with the nearest that is."""
        if self.observed is None:
            return Mesh(self.mean + displacement, self.faces, self.space)
        marks = {"observed": self.observed.astype(np.uint8)}
        return Mesh(self.mean + displacement[self._nearest], self.faces, self.space, False, marks)

    @cached_property
    def _nearest(self) -> Ints:
        from scipy.spatial import KDTree

        nearest = np.arange(len(self.mean))
        modelled, rest = nearest[self.used], ~self.used
        nearest[rest] = modelled[KDTree(self.mean[modelled]).query(self.mean[rest])[1]]
        return nearest

    @property
    def used(self) -> Bools:
        """(V,): `observed`, also when that is None."""
        return np.ones(len(self.mean), bool) if self.observed is None else self.observed

    def random_scores(self, count: int, seed: int = 0) -> Floats:
        """(count, L) from the model's prior. A larger count starts with the same rows."""
        require_count("count", count, 1, settings.MAX_SHAPES)
        require_count("seed", seed, 0)
        draws = np.random.default_rng(seed).standard_normal((count, len(self.modes)))
        return draws @ self._score_root.T

    def sample(self, count: int, seed: int = 0) -> list[Mesh]:
        """Random shapes from the modes alone, without a factor model's noise."""
        scores = self.random_scores(count, seed)
        require_memory(count * self.mean.nbytes, f"Holding {count:,} shapes")
        return list(map(self.instance, scores))

    @overload
    def project(self, shapes: "Population") -> "list[Projection]": ...
    @overload
    def project(self, shapes: "Mesh | Floats") -> "Projection": ...
    def project(self, shapes: "Population | Mesh | Floats") -> "list[Projection] | Projection":
        """The scores and fit of each subject of a population, or of one mesh or (V, 3) array."""
        from anamode.core.shape.population import Population
        from anamode.core.shape.projection import project, project_one

        if isinstance(shapes, Population):
            return list(project(self, shapes))
        return project_one(self, shapes)


def surface_shares(points: Floats, faces: Ints, used: Bools) -> Floats:
    """(V,): each vertex's share of the area of the `used` part. Landmarks count equally."""
    areas = vertex_areas(points, faces[used[faces].all(axis=1)])
    shares = areas if areas.any() else used.astype(float)
    return np.asarray(shares / shares.sum())
