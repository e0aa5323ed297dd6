"""Pictures and pages of whatever anamode makes: which figure suits each thing."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.checks import require_choice, require_count, require_number
from anamode.core.errors import AnamodeError, about
from anamode.core.image.volume import Volume
from anamode.core.io.anything import Annotated, read_anything
from anamode.core.io.meshes import as_mesh, is_mesh
from anamode.core.io.names import PathLike
from anamode.core.io.outputs import write_bytes
from anamode.core.mesh import Mesh
from anamode.core.report import PICTURE_SUFFIXES, cohorts
from anamode.core.report.colours import Colouring
from anamode.core.report.modes import Curves, Modes, Scores
from anamode.core.report.scenes import Scene, mesh_scene
from anamode.core.report.slices import tissue_slices, volume_slices
from anamode.core.shape import settings
from anamode.core.shape.clustering import Clusters, Hierarchy
from anamode.core.shape.clustering.field import Field
from anamode.core.shape.landmarks import Landmarks
from anamode.core.shape.model import ShapeModel
from anamode.core.shape.population import Aligned, Population
from anamode.core.shape.projection import Projection

if TYPE_CHECKING:
    from anamode.core.report.drawing import Figure

KINDS = (*(suffix[1:] for suffix in PICTURE_SUFFIXES), "html")
PICTURED_MODES, PAGE_MODES = 3, 30


def show(
    items: object,
    kind: str = "png",
    *,
    modes: Sequence[int] | None = None,
    sd: float = settings.DEFAULT_SD,
    array: str | None = None,
    by: str = "",
    values: Mapping[str, object] | None = None,
    units: str | None = None,
) -> bytes:
    """Draw results, and return the bytes of one "png", "pdf" or "svg" figure, or "html" page.

    Args:
        items: One thing, a list, or a dictionary from titles to things. Each is a result of
            anamode's, a path, a nibabel image, a pyvista mesh, or scores by subject.
        modes: A model's modes to show, from 1; by default, the first few, or all local ones.
        sd: How many standard deviations they go either way.
        array: The point data to colour meshes by.
        by: What `values` are, for the legend.
        values: A number or a category for each subject, to colour its scores or landmarks by.
        units: Of the shapes' coordinates; by default mm if they state their space.
    """
    require_choice("kind", kind, KINDS)
    require_number("sd", sd, settings.MIN_SD, settings.MAX_SD)
    things = _things(items)

    def colouring(subjects: Sequence[str]) -> Colouring:
        if values is None:
            return Colouring.of("", [""] * len(subjects))
        if missing := [name for name in subjects if name not in values]:
            raise AnamodeError(f"`values` has nothing for {missing[0]}.")
        return Colouring.of(by or "Value", np.array([values[name] for name in subjects]).tolist())

    def scores(name: str, subjects: Sequence[str], rows: Any) -> Scores:
        count, most = len(rows[0]), PAGE_MODES if kind == "html" else PICTURED_MODES
        for number in modes or ():
            require_count("a mode", number, 1, count)
        numbers = modes or range(1, min(count, most) + 1)
        return Scores(name, subjects, np.array(rows, float), numbers, colouring(subjects))

    def units_of(thing: object) -> str:
        return units or ("mm" if getattr(thing, "space", "") else "file units")

    def scene(name: str, shape: Annotated) -> Scene:
        mesh = shape.mesh
        bare = Scene(mesh.points, mesh.faces, shape.title or name, shape.note, units_of(mesh))
        with about(name or "`items`"):
            return mesh_scene(replace(bare, space=shape.space, labels=shape.labels), mesh, array)

    figures: list[Figure] = []
    for name, thing in things.items():
        with about(name or "`items`"):
            if isinstance(thing, ShapeModel):
                own = scores(name, thing.subjects, thing.scores)
                figures.append(Modes(name, thing, bool(modes), sd, units_of(thing), own))
            elif isinstance(thing, Mapping):
                figures.append(scores(name, [*thing], [*thing.values()]))
            elif hasattr(thing, "compactness"):
                figures.append(Curves.of(name, thing, units_of(thing)))
            elif hasattr(thing, "voxel_classes"):
                figures += tissue_slices(name, thing)
            elif not isinstance(thing, Mesh | Annotated | Landmarks | Volume):
                raise AnamodeError(f"a {type(thing).__name__} can't be shown.")

    meshes, specimens = _of_type(things, Mesh), _of_type(things, Landmarks)
    carry_results = array is not None or any("sd" in mesh.point_data for mesh in meshes.values())
    if not meshes and specimens:
        first = units_of(next(iter(specimens.values())))
        figures.append(cohorts.landmark_scene(specimens, colouring([*specimens]), first))
    elif not (specimens or carry_results) and cohorts.in_correspondence([*meshes.values()]):
        figures.append(cohorts.contact_sheet(meshes))
    elif meshes:
        marks = _marks_on(meshes, specimens)
        scenes = [
            replace(scene(name, Annotated(mesh, space=mesh.space)), marks=marks.get(name)).noted(
                "Red dots are the landmarks." * bool(marks)
            )
            for name, mesh in list(meshes.items())[: cohorts.MOST_SUBJECTS]
        ]
        figures.append(cohorts.plain_sheet(scenes, len(meshes)) if scenes[1:] else scenes[0])
    figures += [scene(name, shape) for name, shape in _of_type(things, Annotated).items()]
    figures += volume_slices(_of_type(things, Volume))
    if kind == "html":
        from anamode.core.report.viewer import page

        return page(figures)
    from anamode.core.report.drawing import picture

    return picture(figures, kind)


def write_picture(path: PathLike, items: object, **options: Any) -> None:
    """`show` into a file, whose suffix picks the format: .png, .pdf, .svg or .html."""
    require_choice("the suffix of `path`", kind := Path(path).suffix.lower()[1:], KINDS)
    write_bytes(path, show(items, kind, **options))


def subjects_of(items: object) -> list[str]:
    """Those that `show` can colour by a value: of models and scores, and landmarks' specimens."""
    things = _things(items)
    names = [name for model in _of_type(things, ShapeModel).values() for name in model.subjects]
    names += [name for scores in _of_type(things, Mapping).values() for name in scores]
    return list(dict.fromkeys([*_of_type(things, Landmarks), *names]))


def _of_type(things: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    return {name: thing for name, thing in things.items() if isinstance(thing, kind)}


def _things(items: Any) -> dict[str, Any]:
    """Whatever was given, as the few types that are drawn, each under a name of its own."""
    if isinstance(items, Mapping):
        named = [(str(name), item) for name, item in items.items()]
    elif not isinstance(items, list | tuple):
        named = [("", items)]
    elif items and all(isinstance(item, str | os.PathLike) for item in items):
        named = [*read_anything(items).items()]
    elif items and all(isinstance(item, Projection) for item in items):
        named = [("Scores", {str(n): item.scores for n, item in enumerate(items, 1)})]
    else:
        named = [(getattr(item, "name", "") or str(n), item) for n, item in enumerate(items, 1)]
    things: dict[str, Any] = {}
    for name, thing in (pair for entry in named for pair in _unpacked(*entry)):
        things[f"{name} ({len(things) + 1})" if name in things else name] = thing
    if not things:
        raise AnamodeError("`items` has nothing to show.")
    return things


def _unpacked(name: str, item: Any) -> Iterator[tuple[str, Any]]:
    """Results from modules that are slow to load are known by an attribute, and not by type."""
    if isinstance(item, str | os.PathLike):
        found = _things([item])
        yield from ((name or own if len(found) == 1 else own, found[own]) for own in found)
    elif isinstance(item, Population | Aligned):
        for subject, mesh in zip(item.subjects, _meshes(item), strict=True):
            yield subject, _landmarks(mesh, item.labels) if not len(mesh.faces) else mesh
    elif hasattr(item, "terms"):
        for term, effect in item.terms.items():
            yield from _unpacked(term, effect)
    elif hasattr(item, "failure"):
        if item.failure:
            raise AnamodeError(f"{name or 'The fit'} failed, so it can't be shown: {item.failure}")
        yield from _unpacked(name, item.mesh or item.landmarks)
    elif hasattr(item, "dataobj"):
        from anamode.core.io.volumes import as_volume

        yield name or Path(item.get_filename() or "").name, as_volume(item, "items")
    elif is_mesh(item):
        mesh = item if isinstance(item, Mesh) else as_mesh(item)
        is_field = "vectors" in mesh.point_data
        yield name, Annotated(mesh) if is_field else mesh if len(mesh.faces) else _landmarks(mesh)
    else:
        yield name, _annotated(item) or item


def _annotated(item: Any) -> Annotated | None:
    """A result that lies on one shape, as its file would be read."""
    if isinstance(item, Hierarchy):
        item = item.at_count(item.nearest_count(settings.DEFAULT_CLUSTERS))
    if isinstance(item, Projection):
        data = {"residual": item.residuals, "observed": item.observed}
        return Annotated(replace(item.fitted, point_data=data))
    if not isinstance(field := getattr(item, "field", item), Field):
        return None
    mesh = Mesh(field.points, field.faces, field.space, point_data={"vectors": field.vectors})
    if isinstance(item, Clusters):
        return Annotated(replace(mesh, cell_data={"labels": item.labels}))
    if not hasattr(item, "corrected_p"):
        return Annotated(mesh)
    data = {"vectors": field.vectors, "p_corrected": item.corrected_p, "observed": item.tested}
    facts = {**vars(item), "overall_p": item.overall_p}
    return Annotated.of_effect(replace(mesh, point_data=data), facts)


def _meshes(population: Population | Aligned) -> Iterator[Mesh]:
    shapes: Floats
    if isinstance(population, Aligned):
        shapes = population.mean + population.deviations.reshape(-1, *population.mean.shape)
    else:
        shapes = population.shapes
    for index, shape in enumerate(shapes):
        data = {} if population.observed is None else {"observed": population.observed[index]}
        mirrored = index in getattr(population, "mirrored", ())
        yield Mesh(shape, population.faces, population.space, mirrored, data)


def _landmarks(mesh: Mesh, labels: tuple[str, ...] = ()) -> Landmarks:
    known = np.reshape(mesh.point_data.get("observed", 1), (-1, 1))
    return Landmarks(np.where(known, mesh.points, np.nan), labels, mesh.space)


def _marks_on(
    meshes: Mapping[str, Mesh], specimens: Mapping[str, Landmarks]
) -> dict[str, Landmarks]:
    """Each mesh's landmarks, if there are any: those of its name, with or without .mrk.json."""
    by_name = {name.removesuffix(".mrk.json"): marks for name, marks in specimens.items()}
    if len(meshes) == len(specimens) == 1:
        by_name = dict(zip(meshes, specimens.values(), strict=True))
    if specimens and (strays := sorted(by_name.keys() ^ meshes.keys())):
        raise AnamodeError(
            f"{strays[0]} has a mesh or landmarks, not both. They are paired by name."
        )
    return {name: marks.placed_in(meshes[name].space) for name, marks in by_name.items()}
