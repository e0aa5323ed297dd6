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
from anamode.core.resources import thread_map
from anamode.core.shape.alignment import superimpose
from anamode.core.shape.study import ModelStudy, ModeStudy

_TILE_PIXELS = 620
_STROKE_PIXELS = 17
_MAGNITUDE_COLOURS = "YlOrRd"
_GREY = (0.8, 0.8, 0.8)
# Margins in pixels: for the modes' names, the models' names, each tile's note, the colour bar.
_LEFT, _TOP, _NOTE, _BAR = 70, 60, 44, 130
_GUTTER = 40


def surface_pictures(studies: Mapping[str, ModelStudy]) -> dict[str, bytes]:
    """PNGs named "magnitude" and "clusters": a row for each mode, a column for each model."""
    surface = next(iter(studies.values())).model
    views = {}
    for found in studies.values():  # models of one population differ at most in their faces' order
        if (key := found.model.faces.tobytes()) not in views:
            views[key] = View.of(surface.mean, found.model.faces, _TILE_PIXELS)
    palette = np.array([c for n in ("tab20", "tab20b") for c in colormaps[n](range(20))[:, :3]])
    palette = palette[np.ptp(palette, axis=1) > 0]  # grey means unassigned

    def magnitude(mode: ModeStudy) -> tuple[Array, str]:
        field, view = mode.field, views[mode.field.faces.tobytes()]
        longest = lengths(field.vectors).max()
        vectors = field.vectors[field.faces].mean(axis=1) / longest
        picture = view.painted(colormaps[_MAGNITUDE_COLOURS](lengths(vectors))[:, :3])
        vectors = vectors @ superimpose(field.points, surface.mean).rotation
        # The square root keeps short vectors visible.
        strokes = (
            vectors / np.sqrt(lengths(vectors) + 1e-12)[:, None] * (mode.shown.labels > 0)[:, None]
        )
        view.add_strokes(picture, strokes, _STROKE_PIXELS)
        return finished(picture), f"longest vector {longest:.3g}"

    def clusters(mode: ModeStudy) -> tuple[Array, str]:
        labels, count = mode.shown.labels, len(mode.shown.areas)
        colours = np.vstack([_GREY, palette[np.arange(count) % len(palette)]])[labels]
        picture = views[mode.field.faces.tobytes()].painted(colours, labels)
        return finished(picture), f"{count} clusters, spread {mode.shown.mean_spread:.2f} rad"

    return {"magnitude": _grid(studies, magnitude, bar=True), "clusters": _grid(studies, clusters)}


def _grid(
    studies: Mapping[str, ModelStudy],
    draw: Callable[[ModeStudy], tuple[Array, str]],
    bar: bool = False,
) -> bytes:
    columns = [thread_map(draw, found.modes) for found in studies.values()]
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
