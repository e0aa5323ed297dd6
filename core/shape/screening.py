"""Finding subjects that would spoil an analysis.

Each is superimposed on one typical subject, or on a model's mean, by the points that both have.
Its Procrustes distance tells whether it is scrambled, mirrored or unusual; the points or edges
that account for the distance tell whether some are misplaced; and its size tells of its units.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.errors import AnamodeError, listed, warn
from anamode.core.mesh import lengths
from anamode.core.resources import blocks
from anamode.core.shape.alignment import (
    MIN_POINTS,
    REFLECTION,
    best_rotations,
    centroid_size,
    superimpose,
)

# Real femurs and SPHARM-PDM shapes correlate at over 0.9, and no edge of theirs is more than
# about three times its usual length.
MIN_CORRELATION = 0.5
MAX_STRETCH, MAX_MEAN_STRETCH = 12.0, 2.5
# A subject is mirrored if its mirror image is nearer the others by this factor.
MIRROR_ADVANTAGE = 0.7
# A nearly flat shape in 3-D is its own mirror image, turned over, to within this factor.
MIRROR_TIE = 0.95
# In median Procrustes distances. Past the second, a point or two may be the whole cause.
UNUSUAL_DISTANCE, STRAY_DISTANCE = 3.5, 6.0
UNUSUAL_SIZE_RATIO = 1.6
# Sizes stand apart if they differ by this factor and by four standard deviations. Newborn to
# adult is a factor of five, so the second is more than anatomy explains.
APART_RATIO, MAX_SIZE_RATIO = 2.0, 7.0
# What people write for a missing point, besides equal coordinates of zero or less.
MISSING_CODES = (-99999, -9999, -999, -99, 999, 9999, 99999)
# The norm is set by this many subjects, so that one or two bad ones can't set it.
_PANEL = 5


class Shapes(NamedTuple):
    """`points` (N, V, 3), of which those that are `observed` (N, V) are data."""

    points: Floats
    observed: Bools

    def chosen(self, subjects: Ints | list[int]) -> "Shapes":
        return Shapes(self.points[subjects], self.observed[subjects])

    def thinned(self, most: int = 500) -> "Shapes":
        """Enough vertices for a pose and a distance, in steps that no grid of them shares."""
        if (count := self.points.shape[1]) <= 2 * most:
            return self
        picks = np.unique((np.arange(most) * (5**0.5 - 1) / 2 % 1 * count).astype(int))
        return Shapes(self.points.take(picks, axis=1), self.observed[:, picks])


class _Fit(NamedTuple):
    """For each subject (N,): its Procrustes distance, 0 to 1, as it is and when reflected; its
    relative size, or 0 if it has too few points to fit; and the cosine of its rotation."""

    distance: Floats
    mirror_distance: Floats
    size: Floats
    cosine: Floats

    @property
    def nearer(self) -> Floats:
        return np.minimum(self.distance, self.mirror_distance)


def population_faults(
    shapes: Shapes, faces: Ints, names: Sequence[str], one_unit: bool
) -> Iterator[str]:
    """What looks wrong, the likeliest cause first. What is only unusual gets a warning."""
    panel, few = _panel(shapes), shapes.thinned() if len(faces) else shapes
    if not len(faces):
        yield from _coded_points(shapes, panel, names)
    typical = _typical(few)
    fit = _fit(few, typical)
    yield from _scrambled(shapes, fit, faces, panel, names, "the others")

    usual = max(float(_lower_median(fit.nearer)), 1e-4)
    mirrored = fit.mirror_distance < MIRROR_ADVANTAGE * fit.distance
    if not len(faces):  # a few points near a plane can pass through it by chance
        mirrored &= fit.distance > 2 * usual
    odd = ~mirrored if mirrored.mean() > 0.5 else mirrored
    yield from named(odd, names, _other_side("the others"))
    if one_unit:
        yield from _other_units(fit.size, names, 'use `align="similarity"`')
    if len(names) < _PANEL:
        return
    strayed = (fit.nearer > STRAY_DISTANCE * usual) & (len(faces) == 0)
    for index in np.flatnonzero(strayed).tolist():
        yield from _strays(few.chosen([index]), typical, names[index], UNUSUAL_DISTANCE * usual)
    _warn_of(fit.nearer > UNUSUAL_DISTANCE * usual, names, "shape")
    if one_unit:
        ratios = fit.size / _lower_median(fit.size)
        _warn_of(np.maximum(ratios, 1 / ratios) > UNUSUAL_SIZE_RATIO, names, "size")


def projection_faults(
    shapes: Shapes, faces: Ints, names: Sequence[str], mean: Shapes, spread: float | None
) -> Iterator[str]:
    """The same beside a model's `mean`, where log size has the deviation `spread` if it counts."""
    require_points(shapes, names)
    if not len(faces):
        yield from _coded_points(shapes, mean, names)
    fit = _fit(shapes.thinned(), mean.thinned())
    yield from _scrambled(shapes, fit, faces, mean, names, "the model's")
    mirrored = fit.mirror_distance < MIRROR_ADVANTAGE * fit.distance
    yield from named(mirrored, names, _other_side("the model's"))
    if spread is not None:
        ratios = np.maximum(fit.size, 1 / fit.size)
        odd = ratios > np.clip(np.exp(4 * spread), APART_RATIO, MAX_SIZE_RATIO)
        cause = _rescale("the model's", ratios[odd.argmax()], "fit a similarity model")
        yield from named(odd, names, cause)


def overruled(faults: Iterable[str], force: bool) -> tuple[str, ...]:
    """Refuse the first fault or, with `force`, warn of each and return them."""
    kept = []
    for fault in faults:
        if not force:
            raise AnamodeError(f"{fault} To go on as it is, use `force=True`.")
        warn(fault)
        kept.append(fault)
    return tuple(kept)


def other_side(shapes: Shapes) -> Bools:
    """(N,): the mirror images of most subjects or, if the sides are even, of the first."""
    few = shapes.thinned()
    fit = _fit(few, _typical(few))
    mirrored = fit.mirror_distance < MIRROR_TIE * fit.distance
    return ~mirrored if (mirrored.mean(), mirrored[0]) > (0.5, False) else mirrored


def turned_from(shapes: Shapes, index: int, degrees: float) -> Bools:
    """(N,): the subjects that must turn by more than `degrees` to lie as subject `index` does."""
    few = shapes.thinned()
    return np.less(_fit(few, few.chosen([index])).cosine, np.cos(np.radians(degrees)))


def require_one_unit(sizes: Floats, names: Sequence[str], advice: str) -> None:
    for fault in _other_units(sizes, names, advice):
        raise AnamodeError(fault)


def require_points(shapes: Shapes, names: Sequence[str]) -> None:
    """Refuse what is no shape at all."""
    for points, observed, name in zip(*shapes, names, strict=True):
        own = points if observed.all() else points[observed]
        if not np.vdot(own, own) < 1e60:
            bad = np.argmax(observed & ~(np.abs(points) < 1e25).all(axis=1))
            raise AnamodeError(
                f"{name}: vertex {bad} is not finite or is absurdly far. If it is missing, mark it "
                "as not observed."
            )
        if len(own) < MIN_POINTS:
            raise AnamodeError(
                f"{name}: it has {len(own)} point(s), and a shape needs {MIN_POINTS}."
            )
        if own[0, 0] == own[-1, 0] and (own == own[0]).all():
            raise AnamodeError(f"{name}: all its vertices are at one point.")


def faces_within(faces: Ints, vertices: Bools) -> Ints:
    """The triangles whose corners are all among `vertices` (V,)."""
    return faces if vertices.all() else faces[vertices[faces].all(axis=1)]


def _panel(shapes: Shapes) -> Shapes:
    """A few subjects, spread through the more complete half."""
    counts = np.array(list(map(np.count_nonzero, shapes.observed)))
    whole = np.flatnonzero(counts >= np.sort(counts)[len(counts) // 2])
    return shapes.chosen(whole[:: max(len(whole) // _PANEL, 1)][:_PANEL])


def _typical(shapes: Shapes) -> Shapes:
    """The member of the panel that is nearest the rest, on whichever side they are."""
    panel = _panel(shapes)
    members = [panel.chosen([index]) for index in range(len(panel.points))]
    return min(members, key=lambda member: np.sum(_fit(panel, member).nearer ** 2))


def _fit(shapes: Shapes, norm: Shapes) -> _Fit:
    """Full Procrustes fits onto the one shape of `norm`."""
    count, vertices = shapes.observed.shape
    target = np.where(norm.observed[0, :, None], norm.points[0], 0)
    target = target - target[norm.observed[0].argmax()]  # far from the origin, squares lose digits
    crosses, squares = np.empty((count, 3, 3)), np.empty((2, count))
    for part in blocks(count, 20_000 // vertices + 1):
        both = shapes.observed[part] & norm.observed
        own = (
            shapes.points[part] if both.all() else np.where(both[..., None], shapes.points[part], 0)
        )
        weights, shared = both.astype(float), both.sum(axis=1)
        shares = weights / np.maximum(shared, 1)[:, None]
        own = own - weights[..., None] @ (shares[:, None] @ own)
        flat, centres = own.reshape(len(own), -1), shares @ target
        crosses[part] = own.mT @ target
        squares[0, part] = np.vecdot(flat, flat) * (shared >= MIN_POINTS)
        squares[1, part] = weights @ np.vecdot(target, target) - shared * np.vecdot(
            centres, centres
        )
    own_size, size = np.sqrt(np.where((squares > 0).all(axis=0), squares, [[0], [1]]))
    crosses /= np.where(own_size > 0, own_size * size, np.inf)[:, None, None]
    both_ways = np.stack([crosses, REFLECTION[:, None] * crosses])
    turns = best_rotations(both_ways)
    direct, mirror = np.sqrt(np.clip(1 - np.sum(turns * both_ways, axis=(2, 3)) ** 2, 1e-12, 1))
    return _Fit(direct, mirror, own_size / size, (np.trace(turns[0], axis1=1, axis2=2) - 1) / 2)


def _scrambled(
    shapes: Shapes, fit: _Fit, faces: Ints, panel: Shapes, names: Sequence[str], others: str
) -> Iterator[str]:
    cause = f"it has under {MIN_POINTS} points in common with {others}."
    for fault in named(fit.size == 0, names, cause):
        raise AnamodeError(fault)
    bad = 1 - fit.nearer**2 < MIN_CORRELATION**2
    advice = "Check their order, and mark any missing one as NA."
    if len(faces):
        bad |= _torn(shapes, faces, panel)
        advice = "Run `anamode correspond` first."
    cause = f"its vertices are not in correspondence with {others}: they are scrambled, or of"
    yield from named(bad, names, f"{cause} another object. {advice}")


def _torn(shapes: Shapes, faces: Ints, panel: Shapes) -> Bools:
    """Whose edges are far longer than the panel's, for its size. One at each vertex is enough."""
    neighbour = np.arange(shapes.points.shape[1])
    neighbour[faces[:, 0]], neighbour[faces[:, 1]], neighbour[faces[:, 2]] = faces.T[[1, 2, 0]]
    norm = panel.chosen([0]).thinned()

    def edges(group: Shapes) -> Iterator[tuple[Floats, Bools]]:
        for points, observed, size in zip(*group, _fit(group.thinned(), norm).size, strict=True):
            steps = points.take(neighbour, axis=0)
            steps -= points
            found = np.sqrt(np.square(steps, out=steps) @ np.full(3, (size or np.inf) ** -2))
            seen = observed if observed.all() else observed & observed[neighbour]
            found[~seen] = 0
            yield found, seen

    # An edge that most of the panel lack is endless, and so is not judged.
    usual = _lower_median(np.array([np.where(seen, own, np.inf) for own, seen in edges(panel)]))
    known = np.isfinite(usual)
    longest = MAX_STRETCH * np.maximum(usual, usual.sum(where=known) / len(usual))
    weights, allowed = known.astype(float), np.where(known, MAX_MEAN_STRETCH * usual, 0)
    return np.array(
        [(own > longest).any() or own @ weights > allowed @ seen for own, seen in edges(shapes)]
    )


def _misfits(shape: Shapes, norm: Shapes, fitted: Bools) -> Floats:
    """(V,): one shape's distances from the norm, in units of its size, if `fitted` points match.

    They are 0 where either lacks the point.
    """
    (own,), (target,), both = shape.points, norm.points, shape.observed[0] & norm.observed[0]
    if (fitted := fitted & both).sum() < MIN_POINTS or not np.ptp(own[fitted], axis=0).any():
        return np.zeros(len(fitted))
    distances = lengths(superimpose(own[fitted], target[fitted], scaling=True)(own) - target)
    return np.where(both, distances, 0) / centroid_size(target[fitted])


def _coded_points(shapes: Shapes, panel: Shapes, names: Sequence[str]) -> Iterator[str]:
    """A point is a code for "missing" if it looks like one, and is far from where it belongs."""
    x, y, z = np.moveaxis(shapes.points, 2, 0)
    solid, codes = z.any(where=shapes.observed), np.isin(shapes.points, MISSING_CODES)
    level, coded = (x == y) & ((y == z) | ~solid), codes[..., 0] | codes[..., 1] | codes[..., 2]
    suspects = shapes.observed & (coded | (level & (x <= 0)))
    members = [panel.chosen([index]) for index in range(len(panel.points))]
    for index in np.flatnonzero(suspects.any(axis=1)).tolist():
        shape, suspect = shapes.chosen([index]), suspects[index]
        misfits = np.array([_misfits(shape, member, ~suspect) for member in members])
        least = 2 * misfits[:, ~suspect].max(axis=1, initial=0.05 / len(suspect) ** 0.5)
        far = (misfits > least[:, None]).mean(axis=0) >= 0.4
        for at in np.flatnonzero(suspect & (far | (level & coded)[index]))[:1]:
            place = ", ".join(f"{value:g}" for value in shapes.points[index, at, : 2 + solid])
            yield (
                f"{names[index]}: point {at + 1} is at ({place}), which is a code for a missing "
                "point and not a place. Write NA for it, or leave the subject out."
            )


def _strays(shape: Shapes, norm: Shapes, name: str, usual: float) -> Iterator[str]:
    """One point that is misplaced, or two that are swapped, in a shape that is otherwise usual."""
    kept = shape.observed[0].copy()
    for _ in range(min(2, int(kept.sum()) - MIN_POINTS - 1)):
        kept[np.argmax(_misfits(shape, norm, kept) * kept)] = False
        if np.linalg.norm(_misfits(shape, norm, kept)[kept]) < usual:
            strays = " and ".join(map(str, np.flatnonzero(shape.observed[0] & ~kept) + 1))
            yield (
                f"{name}: it is far out of place at point {strays}, and like the others elsewhere. "
                "Correct that, or mark it as missing."
            )
            return


def _other_units(sizes: Floats, names: Sequence[str], advice: str) -> Iterator[str]:
    """The subjects on the lesser side of a gap in size that anatomy doesn't explain.

    A large group may be another species, unless the ratio is that of two units.
    """
    logs = np.log(sizes)
    ranked = np.sort(logs)
    gaps = np.diff(ranked)
    for cut in np.argsort(-gaps)[: np.sum(gaps > np.log(APART_RATIO) / 4)]:
        small = logs <= ranked[cut]
        odd = small if small.mean() < 0.5 else ~small
        ratio = np.exp(np.median(logs[~small]) - np.median(logs[small]))
        # From the median deviation, so that a third unit among the rest hides nothing.
        spread = 1.48 * np.median(np.abs(logs[~odd] - np.median(logs[~odd])))
        apart = ratio > max(APART_RATIO, np.exp(4 * spread))
        unit = ratio > MAX_SIZE_RATIO or abs(np.log(ratio / 2.54)) < np.log(1.15)  # or inches
        if (apart and (unit or _are_few(odd))) or gaps[cut] > np.log(MAX_SIZE_RATIO):
            yield from named(odd, names, _rescale("the others", ratio, advice))
            return


def _rescale(others: str, ratio: float, advice: str) -> str:
    return (
        f"its size differs from {others} by a factor of {ratio:.3g}; is it in other units? "
        f"Rescale it or, if it is right, {advice}."
    )


def _other_side(others: str) -> str:
    return (
        f"it is a mirror image of {others} (the other side?). Bring all to one side with "
        "`anamode align --mirror`, or leave it out."
    )


def _warn_of(odd: Bools, names: Sequence[str], respect: str) -> None:
    for index in np.flatnonzero(odd & _are_few(odd)).tolist():
        warn(
            f"{names[index]} is unusual in {respect}, and may take a mode to itself. Check it, and "
            "leave it out if it is faulty."
        )


def _are_few(odd: Bools) -> bool:
    """More than a quarter are a group, such as a species, and not outliers."""
    return bool(odd.sum() <= max(len(odd) / 4, 1))


def named(bad: Bools, names: Sequence[str], cause: str) -> Iterator[str]:
    """One message for all the subjects that are `bad` (N,), if any is."""
    if bad.any():
        first, *rest = (names[index] for index in np.flatnonzero(bad).tolist())
        yield f"{first}: {cause}" + f" Likewise {listed(rest)}." * bool(rest)


def _lower_median(values: Floats) -> Floats:
    return np.asarray(np.sort(values, axis=0)[(len(values) - 1) // 2])
