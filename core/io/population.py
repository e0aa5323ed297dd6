"""Populations in files: meshes in correspondence, point lists or landmarks."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from anamode.core.errors import AnamodeError
from anamode.core.io.folders import file_names
from anamode.core.io.landmarks import (
    POINT_LISTS,
    SUFFIXES,
    is_landmark_file,
    read_specimens,
    write_landmarks,
)
from anamode.core.io.mesh_formats.polygons import NO_FACES
from anamode.core.io.meshes import MeshLike, as_mesh, several, write_mesh
from anamode.core.io.names import subject_names, suffix
from anamode.core.mesh import Mesh
from anamode.core.shape.landmarks import Landmarks, in_one_order
from anamode.core.shape.population import (
    Population,
    odd_one,
    of_meshes,
    require_few_enough,
    require_one_count,
)
from anamode.core.shape.projection import Projection


def read_population(
    paths: MeshLike | Iterable[MeshLike],
    faces_from: MeshLike | None = None,
    progress: Callable[[Iterator[Mesh]], Iterable[Mesh]] = iter,
) -> Population:
    """Meshes with the same faces, or point lists or landmarks of one length, in the first's space.

    Meshes may be paths, `Mesh`es or pyvista meshes; those in memory are numbered from 1.
    `faces_from` lends its faces to points. `progress` is handed the meshes as they are read.
    """
    items = several(paths)
    files = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    if not items:
        raise AnamodeError("No files were given.")
    require_few_enough(len(items))
    marked = [path for path in files if is_landmark_file(path)]
    surfaces = [path for path in files if suffix(path) not in (*SUFFIXES, *POINT_LISTS)]
    if marked and (surfaces or len(files) < len(items)):
        raise AnamodeError(
            f"{marked[0]} is taken for landmarks, and {[*surfaces, 'another input'][0]} for a "
            "mesh. Give one kind; a table of subjects is not one of the shapes."
        )
    population = _read_landmarks(files) if marked else of_meshes(items, progress)
    if faces_from is None:
        return population
    donor, count = as_mesh(faces_from), population.shapes.shape[1]
    if len(donor.points) != count or not len(donor.faces):
        raise AnamodeError(
            f"{faces_from} has {len(donor.points):,} vertices and {len(donor.faces):,} faces; "
            f"a surface on {count:,} vertices was expected."
        )
    return replace(population, faces=donor.faces)


def _read_landmarks(paths: Sequence[Path]) -> Population:
    """A file's only specimen is named after the file, and one of several by its own name."""
    specimens: list[Landmarks] = []
    sources, short, long = [], [], []
    for path, stem in zip(paths, subject_names(paths), strict=True):
        found = read_specimens(path)
        alone = len(found) == 1
        # A table may know a specimen by its image, where that is not its name.
        pictured = all(s.image for s in found) and any(s.image != s.name for s in found)
        for specimen in found:
            within = [specimen.image] * pictured + [specimen.name]
            sources.append(str(path) if alone else ":".join([str(path), *within]))
            short.append(stem if alone else specimen.name)
            long.append(stem if alone else f"{stem}_{specimen.name}")
        specimens += found
    specimens = in_one_order(specimens, sources)
    advice = "Give each the same landmarks in the same order, and mark any that is missing."
    require_one_count([len(s.points) for s in specimens], sources, "landmarks", advice)
    flat = {n: not s.points[s.observed, 2].any() for n, s in enumerate(specimens)}
    if odd := odd_one(flat):
        two, three = odd if flat[odd[0]] else odd[::-1]
        raise AnamodeError(f"{sources[two]} is 2-D, and {sources[three]} is 3-D.")
    first, observed = specimens[0], np.array([specimen.observed for specimen in specimens])
    return Population(
        np.array([specimen.placed_in(first.space).points for specimen in specimens]),
        NO_FACES,
        tuple(short if len(set(short)) == len(short) else long),
        first.space,
        sources=tuple(sources),
        observed=None if observed.all() else observed,
        labels=first.labels or tuple(str(n + 1) for n in range(len(first.points))),
        source_spaces=tuple(specimen.space for specimen in specimens),
    )


def write_subject(folder: Path, stem: str, population: Population, index: int) -> None:
    """One subject: landmarks as .mrk.json, and any other shape as .vtk."""
    points, observed = population.shapes[index], population.is_data[index]
    if population.labels:
        landmarks = Landmarks(np.where(observed[:, None], points, np.nan), population.labels)
        write_landmarks(folder / f"{stem}.mrk.json", landmarks)
    else:
        marks = {} if population.observed is None else {"observed": observed.astype(np.uint8)}
        name = population.correspondences[index] if population.correspondences else ""
        mesh = Mesh(
            points,
            population.faces,
            point_data=marks,
            correspondence=name,
            template=population.template,
        )
        write_mesh(folder / f"{stem}.vtk", mesh)


def write_fitted(
    folder: Path, population: Population, labels: tuple[str, ...], results: Iterable[Projection]
) -> Iterator[Projection]:
    """Pass each result on, once the model's copy of its subject is written with its `labels`."""
    stems = file_names(population.subjects)
    for stem, source, result in zip(stems, population.sources, results, strict=True):
        if population.labels:
            landmarks = Landmarks(
                result.fitted.points, labels or population.labels, result.fitted.space
            )
            write_landmarks(folder / f"{stem}.mrk.json", landmarks, Path(source))
        else:
            write_mesh(folder / f"{stem}.vtk", result.fitted, Path(source))
        yield result
