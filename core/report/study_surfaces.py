"""Each mode of each model on the mean surface: the shape paper's figures 1 and 3."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from anamode.core.arrays import Array
from anamode.core.mesh import lengths
from anamode.core.report import charts
from anamode.core.report.rendering import View, finished
from anamode.core.shape.alignment import superimpose
from anamode.core.shape.clustering.study import ModelStudy, ModeStudy

_TILE_PIXELS = 620
_STROKE_PIXELS = 17
_MAGNITUDE_COLOURS = "YlOrRd"
_GREY = (0.8, 0.8, 0.8)
# Margins in pixels: for the modes' names, the models' names, each tile's note, the colour bar.
_LEFT, _TOP, _NOTE, _BAR = 70, 60, 44, 130
_GUTTER = 40


def magnitude_picture(studies: Mapping[str, ModelStudy]) -> bytes:
    """The paper's figure 1: colour for the vectors' length, strokes for their direction."""
    surface = next(iter(studies.values())).model.mean

    def draw(mode: ModeStudy, view: View) -> tuple[Array, str]:
        field = mode.field
        longest = lengths(field.vectors).max()
        vectors = field.vectors[field.faces].mean(axis=1) / longest
        picture = view.painted(colormaps[_MAGNITUDE_COLOURS](lengths(vectors))[:, :3])
        vectors = vectors @ superimpose(field.points, surface).rotation
        # The square root keeps short vectors visible.
        strokes = vectors * ((mode.shown.labels > 0) / np.sqrt(lengths(vectors) + 1e-12))[:, None]
        view.add_strokes(picture, strokes, _STROKE_PIXELS)
        return finished(picture), f"longest vector {longest:.3g}"

    return _grid(studies, draw, bar=True)


def cluster_picture(studies: Mapping[str, ModelStudy]) -> bytes:
    """The paper's figure 3: a colour for each cluster, and grey where there is none."""
    palette = np.vstack([colormaps[name](range(20))[:, :3] for name in ("tab20", "tab20b")])
    palette = palette[np.ptp(palette, axis=1) > 0]

    def draw(mode: ModeStudy, view: View) -> tuple[Array, str]:
        labels, count = mode.shown.labels, len(mode.shown.areas)
        colours = np.vstack([_GREY, palette[np.arange(count) % len(palette)]])[labels]
        note = f"{count} clusters, spread {mode.shown.mean_spread:.2f} rad"
        return finished(view.painted(colours, labels)), note

    return _grid(studies, draw)


def _grid(
    studies: Mapping[str, ModelStudy],
    draw: Callable[[ModeStudy, View], tuple[Array, str]],
    bar: bool = False,
) -> bytes:
    """A row for each mode and a column for each model, all on the first model's mean."""
    surface = next(iter(studies.values())).model.mean
    views, columns = {}, []
    for found in studies.values():  # models of one population differ at most in their faces' order
        if (key := found.model.faces.tobytes()) not in views:
            views[key] = View.of(surface, found.model.faces, _TILE_PIXELS)
        columns.append([draw(mode, views[key]) for mode in found.modes])
    tall, wide = columns[0][0][0].shape[:2]
    width = _LEFT + (wide + _GUTTER) * len(columns)
    height = _TOP + (tall + _NOTE) * len(columns[0]) + _BAR * bar
    with charts.style():
        figure = Figure(figsize=(width / charts.DPI, height / charts.DPI), dpi=charts.DPI)

        def write(x: float, y: float, text: str, size: int, rotation: int = 0) -> None:
            figure.text(
                x / width, y / height, text, size=size, rotation=rotation, ha="center", va="center"
            )

        for column, (name, tiles) in enumerate(zip(studies, columns, strict=True)):
            left = _LEFT + (wide + _GUTTER) * column
            write(left + wide / 2, height - _TOP / 2, name, 11)
            for row, (pixels, note) in enumerate(tiles):
                bottom = height - _TOP - (tall + _NOTE) * row - tall
                figure.figimage(pixels, left, bottom, zorder=-1)
                write(left + wide / 2, bottom - _NOTE / 4, note, 7)
                if column == 0:
                    write(_LEFT / 2, bottom + tall / 2, f"Mode {row + 1}", 10, rotation=90)
        if bar:
            axes = figure.add_axes((0.55 - 250 / width, 90 / height, 500 / width, 20 / height))
            scale = ScalarMappable(cmap=_MAGNITUDE_COLOURS)
            figure.colorbar(scale, axes, orientation="horizontal", label="Length, over the longest")
        return charts.encoded(figure)
