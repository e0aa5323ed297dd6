"""One specimen's landmarks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.errors import AnamodeError, about, listed, warn
from anamode.core.mesh import HALF_TURN


@dataclass(frozen=True)
class Landmarks:
    """`points` (K, 3), with a row of NaN for a missing one, and z = 0 if they are 2-D.

    `labels` has one for each point, or none. `space` is "LPS", "RAS" or "" (not stated). `name`
    is the specimen's, in a file of several, and `image` the name of the picture that it is from.
    `curves` counts the points on each curve, which are the last of `points`. `correspondence`
    names the run that slid them, as a `Mesh`'s names its fit.
    """

    points: Floats
    labels: tuple[str, ...] = ()
    space: str = ""
    name: str = ""
    image: str = ""
    curves: tuple[int, ...] = ()
    correspondence: str = ""

    @property
    def observed(self) -> Bools:
        return np.asarray(np.isfinite(self.points).all(axis=1))

    def placed_in(self, space: str) -> "Landmarks":
        """The same places in `space`. As in 3D Slicer, a space that is not stated is LPS."""
        turned = (self.space == "RAS") != (space == "RAS")
        return replace(self, points=self.points * HALF_TURN if turned else self.points, space=space)


def in_one_order(specimens: Sequence[Landmarks], names: Sequence[str]) -> list[Landmarks]:
    """Match each specimen's labels to the commonest full set; a label that it lacks is missing.

    Labels that only count, such as F-1, say when a point was placed and not what it is, so there
    the file's order holds. Labels that contradict the others' are refused.
    """
    counts = Counter(specimen.labels for specimen in specimens)
    labels = max(counts, key=lambda each: (len(each), _is_anatomical(each), counts[each]))
    example = next(n for n, each in zip(names, specimens, strict=True) if each.labels == labels)
    places = cache(lambda own: label_order(own, labels, example))
    ordered = []
    for specimen, name in zip(specimens, names, strict=True):
        with about(name):
            order = places(specimen.labels)
        if order is not None:
            points = np.vstack([specimen.points, np.full(3, np.nan)])[order]
            specimen = replace(specimen, points=points, labels=labels)
        ordered.append(specimen)
    return ordered


def label_order(own: tuple[str, ...], labels: tuple[str, ...], example: str) -> list[int] | None:
    """Where each of `labels` is among `own`, or -1. None means that the file's order holds.

    Either may have labels that the other lacks, but not both. `example` says whose `labels` are.
    """
    if not own or own == labels:
        return None
    anatomical = _is_anatomical(own), _is_anatomical(labels)
    keys, wanted = max(  # a specimen's name may lead all its labels
        ((_keys(own, bare), _keys(labels, bare)) for bare in (False, True)),
        key=lambda pair: len(set(pair[0]) & set(pair[1])),
    )
    places = {key: place for place, key in enumerate(keys)}
    distinct = len(places) == len(keys) and len(set(wanted)) == len(wanted)
    fewer, more = places.keys() <= set(wanted), places.keys() >= set(wanted)
    if distinct and ((fewer and anatomical[1]) or (more and anatomical[0])):
        return [places.get(key, -1) for key in wanted]
    if keys == wanted:
        return None
    if all(anatomical) and not set(keys).isdisjoint(wanted):
        extra, lacking = Counter(keys) - Counter(wanted), Counter(wanted) - Counter(keys)
        raise AnamodeError(
            f"it has the label(s) {_among(own, keys, extra)} where {example} has "
            f"{_among(labels, wanted, lacking)}. Give each landmark one label, the same in every "
            "file."
        )
    numbers, expected = ([re.findall(r"\d+$", key) for key in each] for each in (keys, wanted))
    if numbers != expected and sorted(numbers) == sorted(expected):
        raise AnamodeError(
            f"it has its numbered landmarks in another order than {example}. Sort them, or "
            "renumber them."
        )
    if all(anatomical):
        warn(f"Some files share no label with {example}; their landmarks are paired by order.")
    return None


def _keys(labels: tuple[str, ...], bare: bool = False) -> list[str]:
    """Labels without case or separators and, if `bare`, without the words that start them all."""
    folded = (unicodedata.normalize("NFC", label.casefold()) for label in labels)
    words = [re.split(r"[\s_.-]+", label) for label in folded]
    shared = takewhile(lambda column: len(set(column)) == 1, zip(*words, strict=False))
    start = len(list(shared)) if bare else 0
    # 1.11 and 11.1 are two labels.
    return [re.sub(r"(?<!\d) | (?!\d)", "", " ".join(each[start:])) for each in words]


def _is_anatomical(labels: tuple[str, ...]) -> bool:
    """Whether they differ in more than a final number."""
    return len({re.sub(r"\d+$", "", key) for key in _keys(labels)}) > 1


def _among(labels: tuple[str, ...], keys: list[str], chosen: Counter[str]) -> str:
    found = {repr(label): None for label, key in zip(labels, keys, strict=True) if key in chosen}
    return listed(list(found)) or "no other"
