"""One specimen's landmarks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.errors import AnamodeError
from anamode.core.mesh import HALF_TURN


@dataclass(frozen=True)
class Landmarks:
    """`points` (K, 3), with a row of NaN for a missing one, and z = 0 if they are 2-D.

    `labels` has one for each point, or none. `space` is "LPS", "RAS" or "" (not stated). `name`
    is the specimen's, in a file of several, and `image` the name of the picture that it is from.
    """

    points: Floats
    labels: tuple[str, ...] = ()
    space: str = ""
    name: str = ""
    image: str = ""

    @property
    def observed(self) -> Bools:
        return np.asarray(np.isfinite(self.points).all(axis=1))

    def placed_in(self, space: str) -> "Landmarks":
        """The same places in `space`. As in 3D Slicer, a space that is not stated is LPS."""
        turned = (self.space == "RAS") != (space == "RAS")
        return replace(self, points=self.points * HALF_TURN if turned else self.points, space=space)


def in_one_order(specimens: Sequence[Landmarks], names: Sequence[str]) -> list[Landmarks]:
    """Match anatomical labels to those of the fullest specimen; one that is lacking is missing.

    Labels that only count, such as F-1, say when a point was placed and not what it is, so there
    the file's order holds.
    """
    fullest = max(range(len(specimens)), key=lambda index: len(specimens[index].labels))
    labels = specimens[fullest].labels
    counting = len({re.sub(r"\d+$", "", label) for label in labels}) == 1
    ordered = []
    for specimen, name in zip(specimens, names, strict=True):
        points = dict(zip(specimen.labels, specimen.points, strict=False))
        among = len(points) == len(specimen.points) and points.keys() <= set(labels)
        if among and specimen.labels != labels and len(set(labels)) == len(labels):
            if not counting:
                gap = np.full(3, np.nan)
                rows = np.array([points.get(label, gap) for label in labels])
                specimen = replace(specimen, points=rows, labels=labels)
            elif len(points) == len(labels):
                raise AnamodeError(
                    f"{name} has its numbered landmarks in another order than {names[fullest]}. "
                    "Sort them, or renumber them."
                )
        ordered.append(specimen)
    return ordered
