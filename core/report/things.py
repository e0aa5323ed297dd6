"""Whatever can be shown, as the few types that are drawn."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from anamode.core.errors import AnamodeError, warn
from anamode.core.io.anything import Annotated, read_anything
from anamode.core.io.meshes import as_mesh, is_mesh
from anamode.core.mesh import Mesh
from anamode.core.shape import settings
from anamode.core.shape.clustering import Clusters, Hierarchy
from anamode.core.shape.clustering.field import Field
from anamode.core.shape.landmarks import Landmarks
from anamode.core.shape.population import Aligned, Population
from anamode.core.shape.projection import Projection


def things_of(items: Any) -> dict[str, Any]:
    """One thing, a list or a dictionary, with each thing under a name of its own."""
    if isinstance(items, Mapping):
        named = [(str(name), item) for name, item in items.items()]
    elif not isinstance(items, list | tuple):
        named = [("", items)]
    elif items and all(isinstance(item, str | os.PathLike) for item in items):
        named = [*read_anything(items).items()]
    elif items and all(isinstance(item, Projection) for item in items):
        named = [("Scores", {p.subject or str(n): p.scores for n, p in enumerate(items, 1)})]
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
        found = things_of([item])
        yield from ((name or own if len(found) == 1 else own, found[own]) for own in found)
    elif isinstance(item, Population | Aligned):
        for subject, mesh in zip(item.subjects, _meshes(item), strict=True):
            yield subject, _landmarks(mesh, item.labels) if not len(mesh.faces) else mesh
    elif hasattr(item, "terms"):
        for term, effect in item.terms.items():
            yield from _unpacked(term, effect)
    elif hasattr(item, "failure"):
        if item.failure:
            warn(f"{name or 'The fit'} failed, so it is not shown: {item.failure}")
        else:
            yield from _unpacked(name, item.mesh or item.landmarks)
    elif hasattr(item, "dataobj"):
        from anamode.core.io.volumes import as_volume

        yield name or Path(item.get_filename() or "").name, as_volume(item, "items")
    elif is_mesh(item):
        mesh = item if isinstance(item, Mesh) else as_mesh(item)
        is_field = "vectors" in mesh.point_data
        yield name, Annotated(mesh) if is_field else mesh if len(mesh.faces) else _landmarks(mesh)
    else:
        yield name, _annotated(item) or getattr(item, "model_", item)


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
    facts = vars(field)
    if isinstance(item, Clusters):
        mesh = replace(mesh, cell_data={"labels": item.labels})
    elif hasattr(item, "corrected_p"):
        data = {**mesh.point_data, "p_corrected": item.corrected_p, "observed": item.tested}
        mesh, facts = replace(mesh, point_data=data), {**vars(item), "overall_p": item.overall_p}
    return Annotated.of(mesh, facts)


def _meshes(population: Population | Aligned) -> Iterator[Mesh]:
    for index, shape in enumerate(population.shapes):
        data = {} if population.observed is None else {"observed": population.observed[index]}
        mirrored = index in getattr(population, "mirrored", ())
        yield Mesh(shape, population.faces, population.space, mirrored, data)


def _landmarks(mesh: Mesh, labels: tuple[str, ...] = ()) -> Landmarks:
    known = np.reshape(mesh.point_data.get("observed", 1), (-1, 1))
    return Landmarks(np.where(known, mesh.points, np.nan), labels, mesh.space)
