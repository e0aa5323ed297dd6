"""The shape paper's study (its section 5): how homogeneous each mode of each model is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError, about
from anamode.core.shape import fitting
from anamode.core.shape.clustering import Clusters, hierarchy
from anamode.core.shape.clustering.congruence import congruence
from anamode.core.shape.clustering.field import Field
from anamode.core.shape.model import ShapeModel
from anamode.core.shape.population import Aligned
from anamode.core.shape.settings import DEFAULT_CLUSTERS, MIN_MAGNITUDE, STUDIED_MODES
from anamode.core.workers import process_stream

COUNTS = tuple(range(20, 41, 2))
GAMMAS = np.geomspace(1e-4, 1e-1, 31)


@dataclass(frozen=True)
class ModeStudy:
    """One mode, clustered at each of `GAMMAS` and at each of the study's counts.

    `counts` are the numbers of clusters made: those asked for, unless the field has more
    pieces or fewer triangles. `shown` is the clustering to draw.
    """

    field: Field
    clusters_by_gamma: Ints
    counts: Ints
    spreads: Floats
    weighted_spreads: Floats
    shown: Clusters


@dataclass(frozen=True)
class ModelStudy:
    """The studied `modes` of a `model`, and their `congruence` (L, L), NaN on the diagonal."""

    model: ShapeModel
    modes: list[ModeStudy]
    congruence: Floats

    @property
    def spreads(self) -> Floats:
        """(L,): each mode's mean spread, averaged over the counts."""
        return np.array([mode.spreads.mean() for mode in self.modes])


def modes_in_common(models: Mapping[str, ShapeModel], modes: int | None = None) -> int:
    """How many modes to study, if the models share a surface and all have that many."""
    (first_name, first), *_ = models.items()
    for name, model in models.items():
        if model.mean.shape != first.mean.shape or model.faces.shape != first.faces.shape:
            raise AnamodeError(
                f"{name} has {len(model.mean):,} vertices and {len(model.faces):,} triangles, and "
                f"{first_name} has {len(first.mean):,} and {len(first.faces):,}. Compare models "
                "of one population."
            )
        if modes and modes > len(model.modes):
            raise AnamodeError(
                f"{name} has modes 1 to {len(model.modes)}, so modes can't be {modes}."
            )
    return modes or min(STUDIED_MODES, *(len(model.modes) for model in models.values()))


def study(
    models: Mapping[str, ShapeModel],
    modes: int,
    counts: Sequence[int] = COUNTS,
    min_magnitude: float = MIN_MAGNITUDE,
) -> dict[str, ModelStudy]:
    """The first `modes` modes of each named model."""

    def one(job: tuple[str, int]) -> ModeStudy:
        name, number = job
        with about(f"{name}, mode {number}"):
            tree = hierarchy(models[name].field(number), min_magnitude)
        made = [tree.nearest_count(count) for count in counts]
        cuts = [tree.at_count(count) for count in made]
        return ModeStudy(
            tree.field,
            np.array([tree.tree.count_at(gamma) for gamma in GAMMAS]),
            np.array(made),
            np.array([cut.mean_spread for cut in cuts]),
            np.array([cut.weighted_spread for cut in cuts]),
            cuts[int(np.argmin(np.abs(np.array(counts) - DEFAULT_CLUSTERS)))],
        )

    results = iter(list(process_stream(one, list(product(models, range(1, modes + 1))))))
    diagonal = np.diag(np.full(modes, np.nan))
    return {
        name: ModelStudy(
            model, list(islice(results, modes)), congruence(model.modes[:modes]) + diagonal
        )
        for name, model in models.items()
    }


def exceptions(studies: Mapping[str, ModelStudy], counts: Sequence[int]) -> list[str]:
    """A sentence on each mode that could not be cut into the `counts` asked for."""
    return [
        f"Mode {number} of {name} has too many pieces or too few triangles for {min(counts)} to "
        f"{max(counts)} clusters; its spread is for {mode.counts.min()} to {mode.counts.max()}."
        for name, found in studies.items()
        for number, mode in enumerate(found.modes, 1)
        if list(mode.counts) != list(counts)
    ]


def resampled_spreads(
    studies: Mapping[str, ModelStudy],
    populations: Mapping[str, Aligned],
    resamples: int,
    counts: Sequence[int] = COUNTS,
    min_magnitude: float = MIN_MAGNITUDE,
    seed: int = 0,
) -> Iterator[Floats]:
    """(models, modes) spreads for each bootstrap resample of the subjects.

    Every model is refitted, as it was first fitted, to the same resample, so that differences
    between models are paired. `populations` holds the subjects under each model's `align`.
    """
    subjects = next(iter(populations.values())).subjects
    modes = len(next(iter(studies.values())).modes)

    def one(resample: int) -> Floats:
        draws = np.random.default_rng([seed, resample]).integers(len(subjects), size=len(subjects))
        picks, models = np.argsort(subjects)[draws], {}
        for name, first in studies.items():
            with about(f"Refitting {name} to {len(set(picks))} distinct subjects"):
                models[name] = _refit(first, populations[first.model.align].resampled(picks), seed)
        return np.array(
            [found.spreads for found in study(models, modes, counts, min_magnitude).values()]
        )

    return process_stream(one, range(resamples))


def _refit(first: ModelStudy, population: Aligned, seed: int) -> ShapeModel:
    model = first.model
    if model.method == "pfa":
        return fitting.fit_pfa(population, len(model.modes), model.rotation, seed)[0]
    # Unrotated components don't depend on how many are kept, and a resample has fewer.
    modes = len(first.modes if model.rotation == "none" else model.modes)
    return fitting.fit_pca(population, modes, rotation=model.rotation, seed=seed)
