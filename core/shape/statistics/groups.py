"""The difference in shape between two groups, tested by permutation.

Each vertex is regressed on the group and the covariates. Under the null hypothesis the part of
the group indicator that the covariates don't explain is exchangeable, so that is what is
permuted (Smith's scheme; Winkler et al. 2014). Every permutation is then one matrix product.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.errors import AnamodeError
from anamode.core.resources import blocks, require_memory, thread_map
from anamode.core.shape.clustering.field import Field
from anamode.core.shape.pca import Components, principal_components
from anamode.core.shape.population import Aligned

DEFAULT_PERMUTATIONS = 1999
MIN_GROUP = 2
# A vertex has three coordinates; with no more error degrees of freedom, its test is empty.
MIN_DEGREES = 3
# Statistics this close are ties, which count against the observed one.
_TIE = 1e-5
# The leading components hold this share of the variance, with at most one for each few subjects.
_LEADING_VARIANCE = 0.999
_SUBJECTS_PER_COMPONENT = 3
_COLLINEAR = 1e-9
_BLOCK_VERTICES = 256
_BLOCK_PERMUTATIONS = 512


@dataclass(frozen=True)
class Design:
    """`second` (N,) marks the second of the two `groups`.

    `nuisance` (N, C) is an orthonormal basis of the intercept and the covariates.
    """

    groups: tuple[str, str]
    second: Bools
    nuisance: Floats

    def adjusted(self, values: Floats) -> Floats:
        """What the covariates leave of `values` (N, ...)."""
        return np.asarray(values - self.nuisance @ (self.nuisance.T @ values))


@dataclass(frozen=True)
class Difference:
    """The adjusted mean of the second group minus the first, as a `field` on the mean shape.

    `explained` is the group's share of the variance that the covariates leave, and `p` the
    overall p-value. At each vertex (V,), `t_squared` is Hotelling's statistic, `vertex_p` its
    p-value, and `corrected_p` that of the greatest statistic over all vertices (family-wise).
    The population's `components` are kept for further tests.
    """

    field: Field
    explained: float
    p: float
    t_squared: Floats
    vertex_p: Floats
    corrected_p: Floats
    components: Components


def design(
    groups: Sequence[str], covariates: Mapping[str, Sequence[float] | Sequence[str]] | None = None
) -> Design:
    """Groups are ordered alphabetically. A covariate of words is categorical."""
    levels = sorted(set(groups), key=str.casefold)
    counts = [list(groups).count(level) for level in levels]
    if len(levels) != 2 or min(counts) < MIN_GROUP:
        found = ", ".join(f"'{level}' ({n})" for level, n in zip(levels[:8], counts, strict=False))
        raise AnamodeError(
            f"two groups of at least {MIN_GROUP} subjects are needed, and these meshes fall into "
            f"{len(levels)}: {found}."
        )
    second = np.array(groups) == levels[1]
    columns = [np.ones((len(second), 1))]
    for name, cells in (covariates or {}).items():
        values = np.array(cells)
        table = (
            values[:, None] == np.unique(values) if values.dtype.kind == "U" else values[:, None]
        )
        centred = table - table.mean(axis=0)
        columns.append(centred / np.where(np.ptp(centred, axis=0) > 0, centred.std(axis=0), np.inf))
        basis = _basis(np.hstack(columns))
        if np.linalg.norm(second - basis @ (basis.T @ second)) < 1e-6:
            raise AnamodeError(
                f"with '{name}', the covariates determine the group, which leaves nothing to test."
            )
    nuisance = _basis(np.hstack(columns))
    if len(second) - nuisance.shape[1] - 1 < MIN_DEGREES:
        raise AnamodeError(
            f"{len(second)} subjects are too few: this test needs "
            f"{nuisance.shape[1] + 1 + MIN_DEGREES}. Add subjects, or drop covariates."
        )
    return Design((levels[0], levels[1]), second, nuisance)


def _basis(columns: Floats) -> Floats:
    left, values, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(left[:, values > _COLLINEAR * values[0]])


def difference(
    population: Aligned, design: Design, permutations: int = DEFAULT_PERMUTATIONS, seed: int = 0
) -> Difference:
    count, vertices = len(design.second), len(population.mean)
    require_memory(40 * count * permutations, f"Making {permutations:,} permutations")
    indicator = design.adjusted(design.second.astype(float))
    slope = (indicator @ population.deviations).reshape(-1, 3) / (indicator @ indicator)
    placement = population.placement
    field = Field(
        placement(population.mean), population.faces, slope @ placement.rotation, population.space
    )

    # Drawn in the order of the subjects' names, so that the order of the inputs changes nothing.
    by_name = np.argsort(population.subjects)
    contrasts = np.tile(indicator, (permutations + 1, 1))
    contrasts[1:, by_name] = np.random.default_rng(seed).permuted(contrasts[1:, by_name], axis=1)
    contrasts = design.adjusted(contrasts.T).T
    contrasts /= np.maximum(np.linalg.norm(contrasts, axis=1, keepdims=True), 1e-9)

    components = principal_components(population)
    coordinates = design.adjusted(components.coordinates)

    shapes = population.deviations.reshape(count, vertices, 3)
    floor = _COLLINEAR * float(np.sum(coordinates**2)) / vertices
    single = np.ascontiguousarray(contrasts, np.float32)
    parts = thread_map(
        lambda part: _test_vertices(shapes[:, part], design, single, floor),
        blocks(vertices, _BLOCK_VERTICES),
    )
    observed, beaten = (np.concatenate([part[index] for part in parts]) for index in (0, 1))
    greatest = np.max([part[2] for part in parts], axis=0)
    explained, p = _test_overall(coordinates, contrasts, greatest)
    degrees = count - design.nuisance.shape[1] - 1
    return Difference(
        field,
        explained=explained,
        p=p,
        t_squared=degrees * observed / np.maximum(1 - observed, 1e-7),
        vertex_p=beaten / len(contrasts),
        corrected_p=_tail(greatest, observed),
        components=components,
    )


def leading_components(variances: Floats, subjects: int) -> int:
    """How many of these falling variances a test that inverts their covariance can afford."""
    enough = int(np.searchsorted(np.cumsum(variances), _LEADING_VARIANCE * variances.sum())) + 1
    return min(enough, max(subjects // _SUBJECTS_PER_COMPONENT, 1))


def _test_overall(coordinates: Floats, contrasts: Floats, greatest: Floats) -> tuple[float, float]:
    """The share of variance that the first contrast explains, and the overall p-value.

    That share (Goodall's F) finds large differences. Hotelling's T² on the leading components
    finds small but consistent ones, which a large unrelated mode would drown. The `greatest`
    statistic at any vertex finds local ones. The least of the three p-values is itself tested
    against the permutations, so taking all three costs no validity.
    """
    variances, basis = (a[..., ::-1] for a in np.linalg.eigh(coordinates @ coordinates.T))
    squares = (contrasts @ np.ascontiguousarray(basis)) ** 2
    explained = squares @ variances / variances.sum()
    trace = squares[:, : leading_components(variances, len(basis))].sum(axis=1)
    least = np.min([_tail(null, null) for null in (explained, trace, greatest)], axis=0)
    return float(explained[0]), float(np.mean(least <= least[0]))


def _tail(null: Floats, values: Floats) -> Floats:
    """The share of `null` that reaches each of `values`."""
    return (len(null) - np.searchsorted(np.sort(null), values * (1 - _TIE))) / len(null)


def _test_vertices(
    shapes: Floats, design: Design, contrasts: Floats, floor: float
) -> tuple[Floats, Floats, Floats]:
    """Pillai's trace at each vertex, how often it is matched, and each contrast's greatest trace.

    The trace orders contrasts as Hotelling's T² does. Once each vertex is whitened, it is just
    the squared length of the contrast's projection.
    """
    residuals = design.adjusted(shapes.reshape(len(shapes), -1)).reshape(shapes.shape)
    residuals = residuals.transpose(1, 0, 2)
    values, vectors = np.linalg.eigh(residuals.transpose(0, 2, 1) @ residuals)
    white = residuals @ (vectors / np.sqrt(np.where(values > floor, values, np.inf))[:, None])
    x, y, z = np.ascontiguousarray(white.transpose(2, 1, 0), np.float32)
    beaten, greatest = np.zeros(len(white)), []
    for part in blocks(len(contrasts), _BLOCK_PERMUTATIONS):
        traces = np.square(contrasts[part] @ x)
        traces += np.square(contrasts[part] @ y)
        traces += np.square(contrasts[part] @ z)
        if part.start == 0:
            observed = traces[0].copy()
        beaten += np.add.reduce(traces >= observed * np.float32(1 - _TIE), dtype=np.uint16)
        greatest.append(traces.max(axis=1))
    return observed.astype(float), beaten, np.concatenate(greatest)
