"""Subjects whose size sets them apart, and the wording for any subject that stands out."""

from collections.abc import Sequence

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.errors import AnamodeError, listed, warn

# With fewer, nothing can be called unusual.
MIN_SUBJECTS = 5
UNUSUAL_SIZE_RATIO = 1.6
# Sizes stand apart if they differ by this factor, and by this many standard deviations. The two
# halves of an evenly sampled growth series differ by under 3.5.
APART_RATIO, APART_DEVIATIONS = 2.0, 4.0
# Two large groups may be two species, unless one is in inches or in another metric unit.
_LARGE_GROUP, _INCH, _INCH_MARGIN = 0.25, 2.54, 1.15
# Newborn to adult is a factor of five; centimetres to millimetres is ten.
MAX_SIZE_RATIO = 7.0


def require_one_unit(sizes: Floats, names: Sequence[str], advice: str) -> None:
    """Refuse the subjects on the lesser side of a gap in size that anatomy doesn't explain."""
    logs = np.log(sizes)
    ranked = np.sort(logs)
    cuts = np.flatnonzero(np.diff(ranked) > np.log(APART_RATIO) / 4)
    for cut in cuts[np.argsort(-np.diff(ranked)[cuts])]:
        small = logs <= ranked[cut]
        odd = small if small.mean() < 0.5 else ~small
        ratio = np.exp(np.median(logs[~small]) - np.median(logs[small]))
        # From the median deviation, so that a third unit among the rest hides nothing.
        spread = 1.48 * np.median(np.abs(logs[~odd] - np.median(logs[~odd])))
        apart = ratio > APART_RATIO and np.log(ratio) > APART_DEVIATIONS * spread
        unit = ratio > MAX_SIZE_RATIO or abs(np.log(ratio / _INCH)) < np.log(_INCH_MARGIN)
        few = odd.sum() == 1 or odd.mean() <= _LARGE_GROUP
        if (apart and (unit or few)) or ranked[cut + 1] - ranked[cut] > np.log(MAX_SIZE_RATIO):
            refuse(odd, names, _other_units("the others", ratio, advice))


def require_models_unit(ratios: Floats, spread: float, names: Sequence[str]) -> None:
    """The same for sizes relative to a model's, in which log size has the deviation `spread`."""
    logs = np.abs(np.log(ratios))
    limit = np.clip(APART_DEVIATIONS * spread, np.log(APART_RATIO), np.log(MAX_SIZE_RATIO))
    ratio = np.exp(logs[np.argmax(logs > limit)])
    refuse(logs > limit, names, _other_units("the model's", ratio, "fit a similarity model"))


def _other_units(others: str, ratio: float, advice: str) -> str:
    return (
        f"its size differs from {others} by a factor of {ratio:.3g}; is it in other units? "
        f"Rescale it or, if it is right, {advice}."
    )


def warn_of_sizes(sizes: Floats, names: Sequence[str]) -> None:
    if len(sizes) >= MIN_SUBJECTS:
        far = np.abs(np.log(sizes / lower_median(sizes))) > np.log(UNUSUAL_SIZE_RATIO)
        for index in np.flatnonzero(far).tolist():
            warn_unusual(names[index], "size")


def warn_unusual(name: str, respect: str) -> None:
    warn(
        f"{name} is unusual in {respect}, and may take a mode to itself. Check it, and leave it "
        "out if it is faulty."
    )


def refuse(bad: Bools, names: Sequence[str], cause: str) -> None:
    if bad.any():
        first, *rest = (names[index] for index in np.flatnonzero(bad).tolist())
        raise AnamodeError(f"{first}: {cause}" + f" Likewise {listed(rest)}." * bool(rest))


def lower_median(values: Floats) -> Floats:
    return np.asarray(np.sort(values, axis=0)[(len(values) - 1) // 2])
