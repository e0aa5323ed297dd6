"""One specimen's landmarks."""

from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.mesh import HALF_TURN


@dataclass(frozen=True)
class Landmarks:
    """`points` (K, 3), with a row of NaN for a missing one, and z = 0 if they are 2-D.

    `labels` has one for each point, or none. `space` is "LPS", "RAS" or "" (not stated). `name`
    is the specimen's, in a file of several.
    """

    points: Floats
    labels: tuple[str, ...] = ()
    space: str = ""
    name: str = ""

    @property
    def observed(self) -> Bools:
        return np.asarray(np.isfinite(self.points).all(axis=1))

    def placed_in(self, space: str) -> "Landmarks":
        """The same places in `space`. As in 3D Slicer, a space that is not stated is LPS."""
        turned = (self.space == "RAS") != (space == "RAS")
        return replace(self, points=self.points * HALF_TURN if turned else self.points, space=space)
