"""What each mode of a local model does, in numbers and in one sentence."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.errors import AnamodeError, listed
from anamode.core.mesh import lengths, unit
from anamode.core.shape.measures import extents
from anamode.core.shape.model import ShapeModel

# Tucker's congruence from which two modes are commonly called alike, and from which they share
# half their squared movement.
STABLE, FAIRLY_STABLE = 0.85, 0.7
# The names of the negative and the positive end of x, y and z.
_SIDES = {
    "LPS": (("right", "left"), ("anterior", "posterior"), ("inferior", "superior")),
    "RAS": (("left", "right"), ("posterior", "anterior"), ("inferior", "superior")),
    "": (("-x", "+x"), ("-y", "+y"), ("-z", "+z")),
}


@dataclass(frozen=True)
class ModeDescription:
    """One mode, in the model's frame and units.

    Its `region` (V,) is where it moves by at least half as much as at its `peak`, a vertex counted
    from 0. There one standard deviation moves it by `movement`, along the unit vector `direction`
    (3,). `where` and `towards` say the same in words. `extent` is the least share of the surface
    that holds 90% of the squared movement. The size mode has no one direction, so its is zero.
    """

    number: int
    is_size: bool
    region: Bools
    peak: int
    direction: Floats
    movement: float
    extent: float
    stability: float
    where: str
    towards: str
    sentence: str


def describe_modes(model: ShapeModel) -> list[ModeDescription]:
    """Where each mode of a local model is, which way and how far it moves, and its stability."""
    if model.stability is None:
        raise AnamodeError("Only a local model's modes have one place and direction to describe.")
    found, shares = [], extents(model.modes, model.weights)
    for index, (mode, stability) in enumerate(zip(model.modes, model.stability, strict=True)):
        length, is_size = lengths(mode), model.size_mode and index == 0
        peak = int(np.argmax(length * (model.weights > 0)))
        region = model.used if is_size else length >= length[peak] / 2
        direction = unit(mode[peak]) * (not is_size)
        if is_size:
            where, towards = "the whole shape", "outward"
            action = f"The whole shape grows by {_growth(model)}"
        else:
            where, towards = _place(model, length, region), _side(direction, model.anatomical_space)
            action = (
                f"{where[0].upper()}{where[1:]} moves {length[peak]:.3g}"
                f"{' mm' * bool(model.anatomical_space)} towards {towards}"
            )
        found.append(
            ModeDescription(
                index + 1,
                is_size,
                region,
                peak,
                direction,
                float(length[peak]),
                float(shares[index]),
                float(stability),
                where,
                towards,
                f"{action} for one SD ({_verdict(stability)}, {stability:.2f}).",
            )
        )
    return found


def _verdict(stability: float) -> str:
    if stability >= FAIRLY_STABLE:
        return "stable" if stability >= STABLE else "fairly stable"
    return "unstable"


def _side(vector: Floats, space: str) -> str:
    """The axes along which a vector mostly lies, the main one first."""
    order = np.argsort(-np.abs(vector))
    main = order[np.abs(vector[order]) >= np.abs(vector).max() / 2]
    return "/".join(_SIDES[space][axis][int(vector[axis] > 0)] for axis in main)


def _about_centre(model: ShapeModel) -> tuple[Floats, Floats]:
    """The mean (V, 3) about its centre of area, and its long axis (3,)."""
    points = model.mean - model.weights @ model.mean
    return points, np.linalg.eigh(points.T * model.weights @ points)[1][:, -1]


def _place(model: ShapeModel, length: Floats, region: Bools) -> str:
    """A region's landmarks; or its level on the long axis, and its side at that level."""
    if model.labels:
        names = [model.labels[index] for index in np.argsort(-length)[: region.sum()]]
        return f"the group of landmarks {listed(names, 6)}" if names[1:] else f"landmark {names[0]}"
    points, axis = _about_centre(model)
    mass, levels = model.weights * length**2, points @ axis
    centre = mass @ points / mass.sum()
    level = np.interp(centre @ axis, [levels[model.used].min(), levels[model.used].max()], [-1, 1])
    # The side is judged against the section at the same levels, since a bone may be bent.
    section = model.weights * (levels >= levels[region].min()) * (levels <= levels[region].max())
    across = points - np.outer(levels, axis)
    across -= section @ across / section.sum()
    offset = mass @ across / mass.sum()
    end = _side(axis * level, model.anatomical_space)
    part = ("the middle", f"the {end} half", f"the {end} end")[min(int(abs(level) * 3), 2)]
    if 9 * offset @ offset < section @ lengths(across) ** 2 / section.sum():
        return part
    return f"the {_side(offset, model.anatomical_space)} side of {part}"


def _growth(model: ShapeModel) -> str:
    points, axis = _about_centre(model)
    along = np.outer(points @ axis, axis)
    length, width = (
        model.weights @ np.vecdot(model.modes[0], part) / (model.weights @ lengths(part) ** 2)
        for part in (along, points - along)
    )
    return f"{length:.1%} in length and {width:.1%} in width"
