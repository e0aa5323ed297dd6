"""Populations in files: meshes in correspondence, point lists or landmarks."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from anamode.core.arrays import Bools, Ints
from anamode.core.errors import AnamodeError, about
from anamode.core.io.folders import file_names
from anamode.core.io.landmarks import (
    POINT_LISTS,
    SUFFIXES,
    is_landmark_file,
    read_specimens,
    write_landmarks,
)
from anamode.core.io.meshes import read_mesh, read_meshes, write_mesh
from anamode.core.io.names import PathLike, subject_names, suffix
from anamode.core.mesh import Mesh
from anamode.core.resources import require_memory
from anamode.core.shape.landmarks import Landmarks, in_one_order
from anamode.core.shape.population import (
    Population,
    observed_in,
    require_few_enough,
    same_triangles,
)
from anamode.core.shape.projection import Projection

_ADVICE = "The meshes are not in correspondence; run `anamode correspond` on them first."
_NO_FACES = np.empty((0, 3), np.int64)


def read_population(
    paths: PathLike | Iterable[PathLike],
    faces_from: PathLike | None = None,
    progress: Callable[[Iterator[Mesh]], Iterable[Mesh]] = iter,
) -> Population:
    """Meshes with the same faces, or point lists or landmarks of one length, in the first's space.

    `faces_from` lends its faces to points. `progress` is handed the meshes as they are read.
    """
    files = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    if not files:
        raise AnamodeError("No files were given.")
    require_few_enough(len(files))
    marked = [path for path in files if is_landmark_file(path)]
    surfaces = [path for path in files if suffix(path) not in (*SUFFIXES, *POINT_LISTS)]
    if marked and surfaces:
        raise AnamodeError(
            f"{marked[0]} is taken for landmarks, and {surfaces[0]} for a mesh. Give one kind; a "
            "table of subjects goes with --table."
        )
    population = _read_landmarks(files) if marked else _read_meshes(files, progress)
    if faces_from is None:
        return population
    donor, count = read_mesh(faces_from), population.shapes.shape[1]
    if len(donor.points) != count or not len(donor.faces):
        raise AnamodeError(
            f"{faces_from} has {len(donor.points):,} vertices and {len(donor.faces):,} faces; "
            f"a surface on {count:,} vertices was expected."
        )
    return replace(population, faces=donor.faces)


def _read_meshes(
    paths: Sequence[Path], progress: Callable[[Iterator[Mesh]], Iterable[Mesh]]
) -> Population:
    subjects, sources = tuple(subject_names(paths)), tuple(map(str, paths))
    counts, spaces, mirrored, topology_of = [], [], [], {}
    topologies: list[Ints] = []
    marks: dict[int, Bools] = {}
    for index, mesh in enumerate(progress(read_meshes(paths))):
        if index == 0:
            what = f"Holding {len(paths):,} meshes of {len(mesh.points):,} vertices"
            require_memory(len(paths) * mesh.points.nbytes, what)
            shapes = np.empty((len(paths), *mesh.points.shape))
        counts.append(len(mesh.points))
        spaces.append(mesh.space)
        mirrored += [index] * mesh.mirrored
        if counts[-1] != counts[0]:
            continue
        shapes[index] = mesh.placed_in(spaces[0]).points
        if len(mesh.faces):
            same = (n for n, faces in enumerate(topologies) if same_triangles(faces, mesh.faces))
            topology_of[index] = next(same, len(topologies))
            if topology_of[index] == len(topologies) < 2:  # two are enough to find the odd one
                topologies.append(mesh.faces)
        with about(paths[index]):
            if (observed := observed_in(mesh)) is not None and not observed.all():
                marks[index] = observed

    _require_one_count(counts, sources, "vertices", _ADVICE)
    if odd := _odd_one(topology_of):
        raise AnamodeError(f"{paths[odd[0]]} has other faces than {paths[odd[1]]}. {_ADVICE}")
    whole = np.ones(counts[0], bool)
    return Population(
        shapes,
        topologies[0] if topologies else _NO_FACES,
        subjects,
        spaces[0],
        tuple(mirrored),
        sources,
        np.array([marks.get(index, whole) for index in range(len(paths))]) if marks else None,
        source_spaces=tuple(spaces),
    )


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
    _require_one_count([len(s.points) for s in specimens], sources, "landmarks", advice)
    flat = {n: not s.points[s.observed, 2].any() for n, s in enumerate(specimens)}
    if odd := _odd_one(flat):
        two, three = odd if flat[odd[0]] else odd[::-1]
        raise AnamodeError(f"{sources[two]} is 2-D, and {sources[three]} is 3-D.")
    first, observed = specimens[0], np.array([specimen.observed for specimen in specimens])
    return Population(
        np.array([specimen.placed_in(first.space).points for specimen in specimens]),
        _NO_FACES,
        tuple(short if len(set(short)) == len(short) else long),
        first.space,
        sources=tuple(sources),
        observed=None if observed.all() else observed,
        labels=first.labels or tuple(str(n + 1) for n in range(len(first.points))),
        source_spaces=tuple(specimen.space for specimen in specimens),
    )


def _require_one_count(counts: list[int], sources: Sequence[str], what: str, advice: str) -> None:
    if odd := _odd_one(dict(enumerate(counts))):
        raise AnamodeError(
            f"{sources[odd[0]]} has {counts[odd[0]]:,} {what}, and {sources[odd[1]]} has "
            f"{counts[odd[1]]:,}. {advice}"
        )


def _odd_one(values: Mapping[int, int]) -> tuple[int, int] | None:
    """The key of a value that differs from the commonest, and the key of one that doesn't."""
    counts = Counter(values.values())
    if len(counts) < 2:
        return None
    usual = counts.most_common(1)[0][0]
    odd = next(key for key, value in values.items() if value != usual)
    return odd, next(key for key, value in values.items() if value == usual)


def write_subject(folder: Path, stem: str, population: Population, index: int) -> None:
    """One subject: landmarks as .mrk.json, and any other shape as .vtk."""
    points, observed = population.shapes[index], population.is_data[index]
    if population.labels:
        landmarks = Landmarks(np.where(observed[:, None], points, np.nan), population.labels)
        write_landmarks(folder / f"{stem}.mrk.json", landmarks)
    else:
        marks = {} if population.observed is None else {"observed": observed.astype(np.uint8)}
        write_mesh(folder / f"{stem}.vtk", Mesh(points, population.faces, point_data=marks))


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
