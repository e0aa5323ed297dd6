"""Line charts of a study of modes: a panel for each mode and one for their mean."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from anamode.core.arrays import Array
from anamode.core.report import charts
from anamode.core.report.scenes import printable
from anamode.core.shape.clustering.study import GAMMAS, ModelStudy, ModeStudy

_COLUMNS = 3
_PANEL_INCHES = (2.9, 2.3)


def gamma_chart(studies: Mapping[str, ModelStudy], kind: str) -> bytes:
    """The paper's figure 2: the clusters that each γ leaves."""
    return _chart(
        studies, lambda mode: (GAMMAS, mode.clusters_by_gamma), kind, "γ", "Clusters", True
    )


def spread_chart(studies: Mapping[str, ModelStudy], kind: str) -> bytes:
    """The paper's second experiment: the mean spread at equal numbers of clusters."""
    return _chart(
        studies, lambda mode: (mode.counts, mode.spreads), kind, "Clusters", "Mean spread (rad)"
    )


def _chart(
    studies: Mapping[str, ModelStudy],
    curve: Callable[[ModeStudy], tuple[Array, Array]],
    kind: str,
    across: str,
    up: str,
    log: bool = False,
) -> bytes:
    curves = np.array([[curve(mode) for mode in found.modes] for found in studies.values()])
    panels = {f"Mode {index + 1}": curves[:, index] for index in range(curves.shape[1])}
    if len(panels) > 1:
        panels["Mean over modes"] = curves.mean(axis=1)
    columns = min(len(panels), _COLUMNS)
    rows, legend_rows = -(-len(panels) // columns), -(-len(studies) // (columns + 1))
    width, height = (
        columns * _PANEL_INCHES[0] + 0.5,
        rows * _PANEL_INCHES[1] + 0.25 * legend_rows + 0.3,
    )
    with charts.style():
        figure = Figure(figsize=(width, height))
        top = 1 - (0.25 * legend_rows + 0.35) / height
        figure.subplots_adjust(0.7 / width, 0.5 / height, 1 - 0.2 / width, top, 0.1, 0.25)
        first = None
        for place, (title, lines) in enumerate(panels.items()):
            axes = figure.add_subplot(
                rows, columns, place + 1, title=title, sharex=first, sharey=first
            )
            first = first or axes
            for index, (xs, ys) in enumerate(lines):
                axes.plot(xs, ys, markevery=5 if log else 1, linewidth=1.3, **charts.series(index))
            lowest, leftmost = place + columns >= len(panels), place % columns == 0
            axes.set(xlabel=across * lowest, ylabel=up * leftmost)
            axes.tick_params(labelbottom=lowest, labelleft=leftmost)
        assert first is not None
        if log:
            first.set(xscale="log", yscale="log")
            first.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            for axis in (first.xaxis, first.yaxis):
                axis.set_major_formatter(StrMethodFormatter("{x:g}"))
                axis.set_minor_formatter(NullFormatter())
            first.minorticks_off()
        else:
            first.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        figure.legend(
            first.get_lines(), list(map(printable, studies)), loc="upper center", ncols=columns + 1
        )
        return charts.encoded(figure, kind)
