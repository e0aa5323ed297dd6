"""The shape model: a mean surface and its linear modes."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh
from anamode.core.shape.clustering.field import Field


@dataclass(frozen=True)
class ShapeModel:
    """A shape is `mean` (V, 3) plus its scores times `modes` (L, V, 3).

    Each mode is the displacement for one standard deviation, and `scores` (N, L) are the
    training subjects'. The columns of `frame` (3, 3) are the axes of the fit. A factor model
    has `uniqueness` (V, 3), the variance of its noise along those axes. `total_variance` is the
    training set's, and `size` its mean centroid size.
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

    @property
    def method(self) -> str:
        return "pca" if self.uniqueness is None else "pfa"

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
        if not 1 <= number <= len(self.modes):
            raise AnamodeError(f"there is no mode {number}; its modes are 1 to {len(self.modes)}.")
        return np.asarray(self.modes[number - 1])

    def field(self, number: int, deviations: float = 3.0) -> Field:
        """Equations 9 to 11: the displacement from −`deviations` to +`deviations` of a mode."""
        return Field(self.mean, self.faces, 2 * deviations * self.mode(number), self.space)

    def instance(self, scores: Floats) -> Mesh:
        """The shape with these scores (L,), in standard deviations."""
        return self.displaced((scores @ self.modes.reshape(len(self.modes), -1)).reshape(-1, 3))

    def displaced(self, displacement: Floats) -> Mesh:
        return Mesh(self.mean + displacement, self.faces, self.space)

    def random_scores(self, count: int, seed: int = 0) -> Floats:
        """(count, L) from the model's prior. A larger count starts with the same rows."""
        return np.random.default_rng(seed).standard_normal((count, len(self.modes)))
