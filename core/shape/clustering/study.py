"""The shape paper's study (its section 5): how homogeneous each mode of each model is.

Any rotation stirs a model's smoothest mode into the others, and so lowers their spread. Random
rotations of the same modes therefore give the level that a model must beat.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import about
from anamode.core.shape.clustering import Clusters, hierarchy
from anamode.core.shape.clustering.field import Field
from anamode.core.shape.measures import cosines, extents
from anamode.core.shape.model import ShapeModel
from anamode.core.shape.rotation.varimax import starting_rotations
from anamode.core.workers import process_stream

COUNTS = tuple(range(20, 41, 2))
GAMMAS = np.geomspace(1e-4, 1e-1, 31)
# The price at which a mode's clusters are counted and drawn.
GAMMA = 0.01
ROTATIONS = 8


@dataclass(frozen=True)
class ModeStudy:
    """One mode, clustered at each of `GAMMAS` and at each of the study's counts.

    `counts` are the numbers of clusters made: those asked for, unless the field has more
    pieces or fewer triangles. `shown` is the clustering at `GAMMA`.
    """

    field: Field
    clusters_by_gamma: Ints
    counts: Ints
    spreads: Floats
    weighted_spreads: Floats
    shown: Clusters


@dataclass(frozen=True)
class ModelStudy:
    """The first L `modes` of a `model`.

    `by_chance` are the mean spreads of random rotations of them. Given the subjects, there are
    also the spreads of `resampled` fits (resamples, L), the modes' `stability` (L,), and the whole
    model's error on each subject when that is `held_out` (N,).
    """

    model: ShapeModel
    modes: list[ModeStudy]
    by_chance: Floats
    resampled: Floats | None = None
    stability: Floats | None = None
    held_out: Floats | None = None

    @property
    def spreads(self) -> Floats:
        """(L,): each mode's mean spread, averaged over the counts."""
        return np.array([mode.spreads.mean() for mode in self.modes])

    @property
    def extents(self) -> Floats:
        """(L,): the least share of the surface that holds 90% of each mode's squared movement."""
        return extents(self.model.modes[: len(self.modes)], self.model.weights)

    @property
    def congruence(self) -> Floats:
        """(L, L): the absolute cosine between each two modes, and NaN on the diagonal."""
        modes = self.model.modes[: len(self.modes)]
        return np.asarray(np.abs(cosines(modes, modes)) + np.diag(np.full(len(modes), np.nan)))


def study(
    models: Mapping[str, ShapeModel],
    modes: int,
    counts: Sequence[int],
    min_magnitude: float,
    rotations: int = 0,
    seed: int = 0,
) -> dict[str, ModelStudy]:
    """The first `modes` modes of each named model, and this many random `rotations` of them."""
    turns = starting_rotations(modes, 1 + rotations * (modes > 1), seed)

    def one(job: tuple[str, int, int]) -> ModeStudy | float:
        name, turn, index = job
        model = models[name]
        mixed = np.tensordot(turns[turn, :, index], model.modes[:modes], 1)
        with about(f"{name}, mode {index + 1}"):
            found = _mode_study(replace(model, modes=mixed[None]).field(1), counts, min_magnitude)
        return float(found.spreads.mean()) if turn else found

    jobs = list(product(models, range(len(turns)), range(modes)))
    results = list(process_stream(one, jobs))
    own = (result for result in results if isinstance(result, ModeStudy))
    spreads = [result for result in results if isinstance(result, float)]
    by_chance = np.reshape(spreads, (len(models), len(turns) - 1, modes)).mean(axis=2)
    return {
        name: ModelStudy(model, list(islice(own, modes)), chance)
        for (name, model), chance in zip(models.items(), by_chance, strict=True)
    }


def _mode_study(field: Field, counts: Sequence[int], min_magnitude: float) -> ModeStudy:
    tree = hierarchy(field, min_magnitude)
    made = [tree.nearest_count(count) for count in counts]
    cuts = [tree.at_count(count) for count in made]
    spreads = np.array([(cut.mean_spread, cut.weighted_spread) for cut in cuts]).T
    spreads *= not tree.is_uniform
    return ModeStudy(
        field,
        np.array([tree.tree.count_at(gamma) for gamma in GAMMAS]),
        np.array(made),
        spreads[0],
        spreads[1],
        tree.at_gamma(GAMMA),
    )
