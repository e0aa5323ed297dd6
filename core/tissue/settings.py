"""The choices that a user makes about a classification."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from anamode.core.checks import require_choice, require_count
from anamode.core.errors import AnamodeError

Method = Literal["ss", "nystrom", "exact"]
Laplacian = Literal["normalised", "unnormalised"]

MOST_CLASSES = 255  # labels are stored as bytes
MOST_MIXED_CLASSES = 32  # the partial-volume model's time grows with their square
MOST_RESTARTS = 10_000

# The paper's 30 partners a voxel. Its 20 to 40 landmarks can miss a small class; 200, drawn one
# from each equal share of the voxels, cannot miss a class of 1%.
DEFAULT_SAMPLES: dict[Method, int] = {"ss": 30, "nystrom": 200, "exact": 0}


@dataclass(frozen=True)
class Settings:
    """How to classify. The defaults are those of the command line.

    Attributes:
        method: The embedding: stochastic sampling, the Nystrom extension or the full graph.
        classes: How many tissue classes to find.
        samples: Partners a voxel (``ss``) or landmarks (``nystrom``).
        plain: The paper's method alone, without restoration, weights or the partial-volume fit.
        widths: Similarity widths in intensity units; one for all channels, or one each.
        width_fraction: The widths as a multiple of each channel's mean intensity.
        laplacian: ``normalised``, or the paper's ``unnormalised`` L = D - W.
        restarts: Random starts of k-means.
        seed: Drives all sampling.
    """

    method: Method = "nystrom"
    classes: int = 3
    samples: int | None = None
    plain: bool = False
    widths: tuple[float, ...] | None = None
    width_fraction: float | None = None
    laplacian: Laplacian = "normalised"
    restarts: int = 50
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("method", self.method, get_args(Method))
        require_choice("laplacian", self.laplacian, get_args(Laplacian))
        require_count("classes", self.classes, 2, MOST_CLASSES)
        if self.classes > MOST_MIXED_CLASSES and not self.plain:
            raise AnamodeError(f"Over {MOST_MIXED_CLASSES} `classes` need `plain=True`.")
        require_count("restarts", self.restarts, 1, MOST_RESTARTS)
        require_count("seed", self.seed, 0)
        if self.samples is not None:
            require_count("samples", self.samples, 1)
        for width in (*(self.widths or ()), self.width_fraction):
            if width is not None and not 0 < width < math.inf:
                raise AnamodeError(f"A similarity width must be a positive number, not {width}.")

    @property
    def sample_count(self) -> int:
        """The samples asked for, or the method's default."""
        return DEFAULT_SAMPLES[self.method] if self.samples is None else self.samples
