"""Pictures and pages of whatever anamode makes: which figure suits each thing."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from anamode.core.checks import require_choice, require_count, require_number
from anamode.core.errors import AnamodeError, about
from anamode.core.image.volume import Volume
from anamode.core.io.names import PathLike
from anamode.core.io.outputs import write_bytes
from anamode.core.mesh import Mesh
from anamode.core.report import cohorts
from anamode.core.report.canvas import PRINT_DPI, Canvas
from anamode.core.report.cohorts import Sheet
from anamode.core.report.colours import Colouring
from anamode.core.report.modes import Modes, Scores, covered_part, draw_modes, draw_scores
from anamode.core.report.scenes import Scene, mesh_scene
from anamode.core.report.tiles import draw_scene
from anamode.core.shape import settings
from anamode.core.shape.landmarks import Landmarks
from anamode.core.shape.model import ShapeModel

# Scores are a mapping from each subject to its row.
Item = ShapeModel | Mesh | Landmarks | Volume | Mapping[str, Sequence[float]]
Figure = Modes | Scores | Scene | Sheet | Image.Image

PICTURED_MODES, PAGE_MODES = 3, 30


def show(
    items: Mapping[str, Item],
    kind: str = "png",
    *,
    modes: Sequence[int] | None = None,
    sd: float = settings.DEFAULT_SD,
    array: str | None = None,
    by: str = "",
    values: Mapping[str, object] | None = None,
) -> bytes:
    """Things by their names, as one "png" picture or one "html" page.

    Args:
        items: Models, meshes, landmarks, volumes, or scores by subject.
        modes: A model's modes to show, from 1; by default, the first few.
        sd: How many standard deviations they go either way.
        array: The point data to colour meshes by.
        by: What `values` are, for the legend.
        values: A number or a category for each of `subjects_of(items)`, to colour them by.
    """
    require_choice("kind", kind, ("png", "html"))
    require_number("sd", sd, settings.MIN_SD, settings.MAX_SD)
    if not isinstance(items, Mapping) or not items:
        raise AnamodeError("items must map a name to each thing to show.")

    def colouring(subjects: Sequence[str]) -> Colouring:
        if values is None:
            return Colouring.of("", [""] * len(subjects))
        if missing := [name for name in subjects if name not in values]:
            raise AnamodeError(f"values has nothing for {missing[0]}.")
        return Colouring.of(by or "Value", np.array([values[name] for name in subjects]).tolist())

    def numbers(count: int) -> Sequence[int]:
        for number in modes or ():
            require_count("a mode", number, 1, count)
        return modes or range(1, min(count, PICTURED_MODES if kind == "png" else PAGE_MODES) + 1)

    figures: list[Figure] = []
    for name, item in items.items():
        with about(name):
            if isinstance(item, ShapeModel):
                shown = numbers(len(item.modes))
                scores = Scores.of(
                    name, item.subjects, item.scores, shown, colouring(item.subjects)
                )
                figures.append(Modes(name, covered_part(item), shown, sd, scores))
            elif isinstance(item, Mapping):
                rows = np.array(list(item.values()), float)
                figures.append(
                    Scores.of(name, [*item], rows, numbers(rows.shape[1]), colouring([*item]))
                )
            elif not isinstance(item, Mesh | Landmarks | Volume):
                raise AnamodeError(f"a {type(item).__name__} can't be shown.")
    meshes, specimens = _meshes_and_specimens(items)
    results = {name: mesh for name, mesh in meshes.items() if "vectors" in mesh.point_data}
    surfaces = {name: mesh for name, mesh in meshes.items() if name not in results}
    if surfaces and specimens:
        figures += _marked(surfaces, specimens, array)
    elif len(surfaces) > 1:
        figures.append(cohorts.contact_sheet(surfaces, array))
    elif specimens:
        figures.append(cohorts.landmark_scene(specimens, colouring([*specimens])))
    else:
        results = meshes
    figures += [_scene(name, mesh, array) for name, mesh in results.items()]
    if volumes := {name: item for name, item in items.items() if isinstance(item, Volume)}:
        from anamode.core.report.volumes import volume_pictures

        figures += [Image.open(io.BytesIO(png)) for png in volume_pictures(volumes)]
    if kind == "html":
        from anamode.core.report.viewer import page

        return page(figures)
    return _picture(figures)


def write_picture(path: PathLike, items: Mapping[str, Any]) -> None:
    """Draw results by their titles into a file, whose suffix picks the format."""
    from anamode.core.report import charts, pictures
    from anamode.core.report.evaluation_chart import quality_plot
    from anamode.core.report.tissue_picture import tissue_picture

    kind, (title, last) = Path(path).suffix.lower()[1:], [*items.items()][-1]
    if hasattr(last, "compactness"):
        return write_bytes(Path(path), quality_plot(last, kind))
    if hasattr(last, "corrected_p"):
        content = pictures.effect_picture(last.field, last.corrected_p, title, last.tested)
    elif hasattr(last, "voxel_counts"):
        scans = (each for each in (*items.values(), *last.images) if isinstance(each, Volume))
        content = tissue_picture(last, next(scans))
    else:
        content = show(items)
    if kind != "png":
        from matplotlib.figure import Figure as Chart

        with charts.style():
            chart = Chart()
            chart.figimage(np.asarray(Image.open(io.BytesIO(content))), resize=True)
            content = charts.encoded(chart, kind)
    write_bytes(Path(path), content)


def subjects_of(items: Mapping[str, Item]) -> list[str]:
    """Those that `show` can colour by a value: of models and scores, and landmarks' specimens."""
    names = list(_meshes_and_specimens(items)[1])
    for item in items.values():
        names += (
            item.subjects
            if isinstance(item, ShapeModel)
            else item
            if isinstance(item, Mapping)
            else ()
        )
    return list(dict.fromkeys(names))


def _meshes_and_specimens(
    items: Mapping[str, Item],
) -> tuple[dict[str, Mesh], dict[str, Landmarks]]:
    """A bare list of points counts as landmarks."""
    meshes, specimens = {}, {}
    for name, item in items.items():
        if isinstance(item, Landmarks):
            specimens[name] = item
        elif isinstance(item, Mesh) and (len(item.faces) or "vectors" in item.point_data):
            meshes[name] = item
        elif isinstance(item, Mesh):
            specimens[name] = Landmarks(item.points, space=item.space)
    return meshes, specimens


def _scene(name: str, mesh: Mesh, array: str | None) -> Scene:
    with about(name):
        return mesh_scene(mesh, name, array)


def _marked(
    meshes: Mapping[str, Mesh], specimens: Mapping[str, Landmarks], array: str | None
) -> list[Figure]:
    """Each mesh under its landmarks: those of its name, with or without .mrk.json."""
    by_name = {name.removesuffix(".mrk.json"): marks for name, marks in specimens.items()}
    if len(meshes) == len(specimens) == 1:
        by_name = dict(zip(meshes, specimens.values(), strict=True))
    if strays := sorted(by_name.keys() ^ meshes.keys()):
        raise AnamodeError(
            f"{strays[0]} has a mesh or landmarks, not both. They are paired by name."
        )
    scenes = [
        replace(_scene(name, mesh, array), marks=by_name[name].placed_in(mesh.space))
        for name, mesh in list(meshes.items())[: cohorts.MOST_SUBJECTS]
    ]
    return [scenes[0] if len(scenes) == 1 else cohorts.plain_sheet(scenes, len(meshes))]


def _picture(figures: Sequence[Figure]) -> bytes:
    canvas = Canvas(PRINT_DPI)
    for figure in figures:
        if isinstance(figure, Modes):
            draw_modes(canvas, figure)
        elif isinstance(figure, Scores):
            draw_scores(canvas, figure)
        elif isinstance(figure, Sheet):
            cohorts.draw_sheet(canvas, figure)
        elif isinstance(figure, Scene):
            draw_scene(canvas, figure)
        else:
            height = round(figure.height * canvas.width / figure.width)
            canvas.row([figure.resize((canvas.width, height), Image.Resampling.BICUBIC)])
    return canvas.png()
