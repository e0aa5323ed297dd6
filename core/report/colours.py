"""Colours, as (..., 3) from 0 to 255. Readers with any colour vision can tell the scales' ends."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError

# Okabe and Ito's, for categories.
CATEGORIES = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# From ColorBrewer's RdYlBu and YlOrRd. Zero is yellow, to stand out from the page and from grey.
SIGNED = ("#313695", "#4575b4", "#91bfdb", "#ffffbf", "#fdae61", "#d73027", "#a50026")
RISING = ("#ffffcc", "#fed976", "#feb24c", "#fd8d3c", "#f03b20", "#bd0026")
_REGIONS = (
    *("#e8504f", "#3f86d4", "#f79428", "#4db057", "#a868d0", "#22c0d4"),
    *("#f2cc38", "#f585bd", "#b07a4e", "#5b5fd6", "#b0d040", "#169886"),
)
_VIRIDIS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
ALERT = "#b2182b"
BONE, INK, FAINT = "#f6efdf", "#191919", "#808080"
UNASSIGNED, GREYED, UNOBSERVED = "#d9d9d9", "#c8c8c8", "#5d6680"
MOST_CATEGORIES = 30
_FEW_NUMBERS = 4


def rgb(*codes: str) -> Floats:
    """(n, 3) from codes such as "#0072B2"."""
    return np.array([list(bytes.fromhex(code[1:])) for code in codes], np.float32)


@dataclass(frozen=True)
class Scale:
    """`colours` spread evenly from `low` to `high`."""

    label: str
    low: float
    high: float
    colours: tuple[str, ...]

    @classmethod
    def of(cls, label: str, values: Floats) -> "Scale":
        """It starts at zero, or has zero in its middle."""
        finite = values[np.isfinite(values)]
        high = float(np.abs(finite).max(initial=0)) or 1.0
        return (
            cls(label, -high, high, SIGNED) if (finite < 0).any() else cls(label, 0, high, RISING)
        )

    def __call__(self, values: Floats) -> Floats:
        stops, anchors = np.linspace(0, 255, len(self.colours)), rgb(*self.colours)
        table = np.stack([np.interp(range(256), stops, part) for part in anchors.T], axis=1)
        steps = np.nan_to_num((values - self.low) * (255 / (self.high - self.low))).clip(0, 255)
        return np.asarray(table.astype(np.float32).take(steps.astype(np.uint8), axis=0))


def categories(count: int) -> tuple[str, ...]:
    """As many colours that can be told apart."""
    return CATEGORIES[:count] if count < len(CATEGORIES) else codes(cluster_colours(count)[1:])


def cluster_colours(count: int) -> Floats:
    """(count + 1, 3): grey for 0, then chosen colours, and then hues a golden angle apart."""
    more = [
        colorsys.hsv_to_rgb(0.618034 * n % 1, (0.3, 0.65, 0.45)[n % 3], (1, 0.7, 0.9)[n % 3])
        for n in range(count - len(_REGIONS))
    ]
    chosen = rgb(UNASSIGNED, *_REGIONS[:count])
    return np.vstack([chosen, 255 * np.reshape(more, (-1, 3))]).astype(np.float32)


def wheel(turns: Floats) -> Floats:
    """(n, 3): a hue for each fraction of a turn."""
    return np.asarray(170 + 80 * np.cos(2 * np.pi * (turns[:, None] - [0, 1 / 3, 2 / 3])))


def codes(colours: Floats) -> tuple[str, ...]:
    """The inverse of `rgb`."""
    return tuple(f"#{bytes(colour).hex()}" for colour in colours.astype(np.uint8))


@dataclass(frozen=True)
class Colouring:
    """A colour for each subject, by a column: the members of its `groups`, or on a `scale`."""

    title: str
    colours: tuple[str, ...]
    groups: dict[str, list[int]]
    scale: Scale | None = None

    @classmethod
    def of(cls, title: str, values: Sequence[Any]) -> "Colouring":
        """Numbers that take only a few values are categories."""
        levels = sorted(set(values))
        if len(levels) > _FEW_NUMBERS and not isinstance(levels[0], str):
            scale = Scale(title, float(levels[0]), float(levels[-1]), _VIRIDIS)
            return cls(title, codes(scale(np.array(values))), {"": [*range(len(values))]}, scale)
        if len(levels) > MOST_CATEGORIES:
            raise AnamodeError(
                f"'{title}' has {len(levels)} categories; the limit is {MOST_CATEGORIES}."
            )
        palette = categories(len(levels))
        groups = {
            level if isinstance(level, str) else f"{level:g}": [
                n for n, v in enumerate(values) if v == level
            ]
            for level in levels
        }
        return cls(title, tuple(palette[levels.index(value)] for value in values), groups)
