"""The look that all charts share."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from anamode.core.report.colours import CATEGORIES

MARKERS = "os^Dv<>P"
DPI = 200


@contextmanager
def style(font_size: int = 9) -> Iterator[None]:
    """Draw inside this, so that a user's matplotlibrc changes nothing and names stay text."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(
            {
                "font.size": font_size,
                "axes.titlesize": 10,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.grid": True,
                "axes.axisbelow": True,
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
        figure.savefig(content, format=kind, dpi=DPI, pil_kwargs={"compress_level": 3})
    else:
        figure.savefig(
            content, format=kind, metadata={"CreationDate" if kind == "pdf" else "Date": None}
        )
    return content.getvalue()
