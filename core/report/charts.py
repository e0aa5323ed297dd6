"""The look that all charts share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from anamode.core.report.colours import CATEGORIES

MARKERS = "os^Dv<>P"
DPI = 300


@contextmanager
def style(font_size: float = 9) -> Iterator[None]:
    """Draw inside this, so that a user's matplotlibrc changes nothing and names stay text."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(
            {
                "font.size": font_size,
                "axes.titlesize": font_size + 1,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.grid": True,
                "axes.axisbelow": True,
                "axes.linewidth": 0.6,
                "xtick.major.width": 0.6,
                "ytick.major.width": 0.6,
                "image.composite_image": False,
                "grid.color": "0.92",
                "legend.frameon": False,
                "lines.markersize": 3.5,
                "text.parse_math": False,
                "svg.hashsalt": "anamode",
                "svg.fonttype": "none",  # text stays text
                "pdf.fonttype": 42,  # journals refuse Type 3 fonts
            }
        )
        yield


def series(index: int) -> dict[str, Any]:
    """The colour and marker of the nth line of a chart."""
    return {"color": CATEGORIES[index % len(CATEGORIES)], "marker": MARKERS[index % len(MARKERS)]}


def encoded(figure: Figure, kind: str = "png") -> bytes:
    """The figure as "png", "pdf" or "svg", the same on every run. Call it inside `style`."""
    content = io.BytesIO()
    if kind == "png":
        figure.savefig(content, format=kind, dpi=DPI, pil_kwargs={"compress_level": 1})
    else:
        undated = {"CreationDate" if kind == "pdf" else "Date": None}
        figure.savefig(content, format=kind, dpi=DPI, metadata=undated)
    return content.getvalue()
