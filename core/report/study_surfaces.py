"""Each mode of each model on the mean surface: the shape paper's figures 1 and 3."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from PIL import Image

from anamode.core.mesh import lengths
from anamode.core.report.canvas import Canvas
from anamode.core.report.colours import RISING, Scale
from anamode.core.report.rendering import View, cameras
from anamode.core.report.scenes import Scene
from anamode.core.report.tiles import fitted, tile
from anamode.core.shape.alignment import superimpose
from anamode.core.shape.clustering.study import ModelStudy, ModeStudy

_LENGTH = Scale("Length, over the longest", 0, 1, RISING)
_INCHES_PER_MODEL = 3.5


def magnitude_picture(studies: Mapping[str, ModelStudy]) -> bytes:
    """The paper's figure 1: colour for the vectors' length, arrows for their direction."""

    def dressed(mode: ModeStudy, scene: Scene) -> Scene:
        length = lengths(mode.field.vectors)
        vectors = mode.field.vectors @ superimpose(mode.field.points, scene.points).rotation
        scene = replace(scene, values=length / length.max(), scale=_LENGTH, vectors=vectors)
        return scene.noted(f"longest vector {length.max():.3g}")

    return _grid(studies, dressed, "Deformation fields", _LENGTH)


def cluster_picture(studies: Mapping[str, ModelStudy]) -> bytes:
    """The paper's figure 3: a colour for each cluster, and grey where there is none."""

    def dressed(mode: ModeStudy, scene: Scene) -> Scene:
        note = f"{len(mode.shown.areas)} clusters, spread {mode.shown.mean_spread:.2f} rad"
        return replace(scene, clusters=mode.shown.labels, note=note)

    return _grid(studies, dressed, "Clusters")


def _grid(
    studies: Mapping[str, ModelStudy],
    dressed: Callable[[ModeStudy, Scene], Scene],
    title: str,
    scale: Scale | None = None,
) -> bytes:
    """Rows for each mode and a column for each model, all on the first model's mean."""
    surface = next(iter(studies.values())).model.mean
    canvas = Canvas(inches=_INCHES_PER_MODEL * max(len(studies), 2))
    sides = cameras(surface)
    # A long bone from the front and the back; anything else from every side.
    sides, across = (sides[::2], 1) if len(sides) == 4 else (sides, min(len(sides), 3))
    sides = fitted(
        [s for n in range(0, len(sides), across) for s in sides[n : n + across] * len(studies)],
        across * len(studies),
        canvas,
        2,
    )
    canvas.heading(title, scale=scale)
    views: dict[tuple[int, int], View] = {}
    for number, modes in enumerate(
        zip(*(found.modes for found in studies.values()), strict=True), 1
    ):
        scenes = [dressed(mode, Scene(surface, mode.field.faces)) for mode in modes]
        captions = [
            f"{name}, mode {number}: {s.note}" for name, s in zip(studies, scenes, strict=True)
        ]
        row: list[Image.Image] = []
        for place, camera in enumerate(sides):
            scene = scenes[place // across % len(scenes)]
            if (key := (place, hash(scene.faces.tobytes()))) not in views:
                views[key] = View.of(surface, scene.faces, camera)
            row.append(tile(scene, camera, canvas.point, views[key]))
            if len(row) == across * len(scenes):
                canvas.row(row, captions if place == len(sides) - 1 else ())
                row = []
    return canvas.png()
