"""The three curves of model quality."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from anamode.core.report import charts
from anamode.core.report.colours import CATEGORIES
from anamode.core.shape.statistics.evaluation import Evaluation


def quality_plot(quality: Evaluation, kind: str = "png") -> bytes:
    """Each band is one standard deviation either side of the mean."""
    modes = np.arange(1, len(quality.compactness) + 1)
    panels = (
        ("Compactness", "Variance explained (%)", 100 * quality.compactness[:, None]),
        ("Generalisation", "Leave-one-out error, ± SD", quality.generalisation),
        ("Specificity", "To nearest subject, ± SD", quality.specificity),
    )
    with charts.style():
        figure = Figure(figsize=(9, 3))
        figure.subplots_adjust(0.07, 0.16, 0.985, 0.9, wspace=0.32)
        for axes, (title, label, values) in zip(figure.subplots(1, 3), panels, strict=True):
            mean, deviation = values.mean(axis=1), values.std(axis=1)
            colour = CATEGORIES[0]
            axes.fill_between(
                modes, mean - deviation, mean + deviation, color=colour, alpha=0.15, lw=0
            )
            axes.plot(modes, mean, "o-", color=colour, clip_on=False)
            axes.set(title=title, xlabel="Modes", ylabel=label, ylim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        return charts.encoded(figure, kind)
