"""A shape model's modes, its variance and its subjects' scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from anamode.core.arrays import Floats
from anamode.core.mesh import lengths
from anamode.core.report.canvas import Canvas, number_text, printable
from anamode.core.report.colours import CATEGORIES, Colouring
from anamode.core.report.rendering import cameras
from anamode.core.report.scenes import Scene, moved_outward
from anamode.core.report.tiles import fitted, tile
from anamode.core.shape.model import ShapeModel

_CHARTED_MODES = 20
_CHART_INCHES = 2.5
_BESIDE_LABEL = 0.9  # of the width


@dataclass(frozen=True)
class Scores:
    """Subjects' `values` (N, 2) on two modes, whose `axes` have these titles."""

    title: str
    subjects: Sequence[str]
    values: Floats
    axes: Sequence[str]
    colouring: Colouring

    @classmethod
    def of(
        cls,
        title: str,
        subjects: Sequence[str],
        scores: Floats,
        modes: Sequence[int],
        colouring: Colouring,
    ) -> "Scores":
        """On the first two of `modes`. A lone mode is drawn against the subjects' order."""
        first, *rest = dict.fromkeys([*modes, *range(1, scores.shape[1] + 1)])
        second = scores[:, rest[0] - 1] if rest else np.arange(1, len(scores) + 1)
        axes = f"Mode {first}, in SD", f"Mode {rest[0]}, in SD" if rest else "Subject"
        return cls(title, subjects, np.c_[scores[:, first - 1], second], axes, colouring)


@dataclass(frozen=True)
class Modes:
    """The `numbers` of a model's modes to show, at ± `sd` standard deviations."""

    title: str
    model: ShapeModel
    numbers: Sequence[int]
    sd: float
    scores: Scores

    @property
    def note(self) -> str:
        model = self.model
        rotation = f", rotated by {model.rotation}" * (model.rotation != "none")
        return (
            f"{model.method.upper()} of {len(model.subjects)} subjects{rotation}; alignment: "
            f"{model.align}. Its {len(model.modes)} modes hold {model.explained.sum():.1%} of the "
            "variance."
        ) + " Too few subjects have some parts, which it leaves out." * (model.observed is not None)

    def mean(self, number: int) -> Scene:
        """The mean shape, under a mode's title."""
        model = self.model
        title = f"Mode {number}: {model.explained[number - 1]:.1%} of the variance"
        longest = number_text(self.sd * lengths(model.mode(number)).max())
        note = f"At {self.sd:g} SD, the greatest move from the mean is {longest}."
        return Scene(
            model.mean,
            model.faces,
            title,
            note,
            observed=model.observed,
            labels=model.labels,
        )

    def at(self, number: int, sign: int) -> Scene:
        mean, moves = self.mean(number), sign * self.sd * self.model.mode(number)
        if not len(mean.faces):
            return replace(mean, vectors=moves)
        return replace(moved_outward(mean, moves), points=mean.points + moves)


def covered_part(model: ShapeModel) -> ShapeModel:
    """Vertices outside the model stay still as the rest moves, so their triangles are left out."""
    return replace(model, faces=model.faces[model.used[model.faces].all(axis=1)])


def draw_modes(canvas: Canvas, figure: Modes) -> None:
    """Every shape is at one scale, so that sizes can be compared."""
    canvas.heading(figure.title, figure.note)
    canvas.row([_charts(canvas, figure.scores, figure.model.explained)])
    pairs = [(figure.at(number, -1), figure.at(number, 1)) for number in figure.numbers]
    reach = [part for pair in pairs for scene in pair for part in (scene.points, *scene.reach)]
    views = cameras(figure.model.mean, *reach, roomy=not len(figure.model.faces))
    flat = len(views) == 1  # then −sd and +sd go side by side
    views = 2 * views if flat else views[: len(views) // 2]
    views = fitted(views, len(views), canvas, 2.4, share=1 if flat else _BESIDE_LABEL)
    captions = [f"{sign}{figure.sd:g} SD" for sign in "−+"]
    for pair in pairs:
        canvas.heading(pair[0].title, pair[0].note, pair[0].scale)
        if flat:
            canvas.row([tile(scene, views[0], canvas.point) for scene in pair], captions)
            continue
        for scene, caption in zip(pair, captions, strict=True):
            canvas.row([tile(scene, view, canvas.point) for view in views])
            canvas.label(caption)


def draw_scores(canvas: Canvas, scores: Scores) -> None:
    canvas.heading(scores.title)
    canvas.row([_charts(canvas, scores)])


def _charts(canvas: Canvas, scores: Scores, explained: Floats | None = None) -> Image.Image:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, Normalize
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    from anamode.core.report import charts

    with charts.style(font_size=7):
        size = canvas.width / canvas.dpi, _CHART_INCHES * (1.6 if explained is None else 1)
        figure = Figure(size, canvas.dpi, layout="constrained")
        if explained is None:
            axes = figure.subplots()
        else:
            left, axes = figure.subplots(1, 2, width_ratios=(2, 3))
            shares = 100 * explained[:_CHARTED_MODES]
            numbers = np.arange(1, len(shares) + 1)
            left.bar(numbers, shares, color=CATEGORIES[0], label="Each mode")
            left.plot(numbers, shares.cumsum(), "o-", color="0.2", lw=1, ms=2.5, label="Together")
            left.set(
                xlabel="Mode", ylabel="Variance, %", ylim=(0, 103), xlim=(0.3, len(shares) + 0.7)
            )
            left.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            left.legend(loc="best")
        colouring, colours = scores.colouring, np.array(scores.colouring.colours)
        for place, (name, members) in enumerate(colouring.groups.items()):
            marker = charts.MARKERS[place % len(charts.MARKERS)]
            x, y = scores.values[members].T
            dots = axes.scatter(x, y, 16, colours[members], marker=marker, lw=0.3, edgecolors="0.2")
            dots.set_label(" " + printable(name)[:40])  # a leading _ would hide it
        title = printable(colouring.title)[:40]
        if scale := colouring.scale:
            ramp = LinearSegmentedColormap.from_list("", scale.colours)
            figure.colorbar(
                ScalarMappable(Normalize(scale.low, scale.high), ramp), ax=axes, label=title
            )
        elif title:
            columns = 1 + len(colouring.groups) // 15
            axes.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)
        axes.set(xlabel=scores.axes[0], ylabel=scores.axes[1])
        drawn: Any = FigureCanvasAgg(figure)
        drawn.draw()
        return Image.fromarray(np.asarray(drawn.buffer_rgba())).convert("RGB")
