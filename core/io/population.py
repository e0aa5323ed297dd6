"""Reading meshes that must be in correspondence."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from anamode.core.arrays import Ints
from anamode.core.errors import AnamodeError
from anamode.core.io.meshes import read_mesh, read_meshes
from anamode.core.io.names import subject_names
from anamode.core.mesh import HALF_TURN, Mesh
from anamode.core.resources import require_memory
from anamode.core.shape.model import ShapeModel
from anamode.core.shape.population import Population

_ADVICE = "The meshes are not in correspondence; run `anamode correspond` on them first."


def read_population(
    paths: Sequence[Path], faces_from: Path | None = None, meshes: Iterable[Mesh] | None = None
) -> Population:
    """Meshes with the same faces, or point lists of the same length, in the first stated space.

    `faces_from` lends its faces to point lists. `meshes` replaces `read_meshes(paths)`, for a
    caller that shows progress.
    """
    subjects = subject_names(paths)
    shapes, space, mirrored = np.empty((0, 0, 3)), "", []
    counts, topology_of, topologies = [], {}, _Topologies()
    for index, mesh in enumerate(read_meshes(paths) if meshes is None else meshes):
        if index == 0:
            what = f"Holding {len(paths):,} meshes of {len(mesh.points):,} vertices"
            require_memory(len(paths) * mesh.points.nbytes, what)
            shapes = np.empty((len(paths), *mesh.points.shape))
        counts.append(len(mesh.points))
        if len(mesh.faces):
            topology_of[index] = topologies.number(mesh.faces)
        if counts[-1] == counts[0]:
            space = space or mesh.space
            shapes[index] = mesh.in_space(space).points
        mirrored += [index] * mesh.mirrored

    if odd := _odd_one(dict(enumerate(counts))):
        raise AnamodeError(
            f"{paths[odd[0]]} has {counts[odd[0]]:,} vertices, and {paths[odd[1]]} has "
            f"{counts[odd[1]]:,}. {_ADVICE}"
        )
    if odd := _odd_one(topology_of):
        raise AnamodeError(f"{paths[odd[0]]} has other faces than {paths[odd[1]]}. {_ADVICE}")
    faces = topologies.first
    if faces_from is not None:
        donor = read_mesh(faces_from)
        if len(donor.points) != counts[0] or not len(donor.faces):
            raise AnamodeError(
                f"{faces_from} has {len(donor.points):,} vertices and {len(donor.faces):,} faces; "
                f"a surface on {counts[0]:,} vertices was expected."
            )
        faces = donor.faces
    return Population(
        shapes, faces, tuple(subjects), space, tuple(mirrored), tuple(map(str, paths))
    )


def matched_to(model: ShapeModel, population: Population) -> Population:
    """The population in the model's space, if it has the model's faces or none."""
    comparable = len(model.faces) and len(population.faces)
    same_count = population.shapes.shape[1] == len(model.mean)
    if comparable and same_count and not same_triangles(model.faces, population.faces):
        raise AnamodeError(
            f"{population.sources[0]} has other faces than the model. Run `anamode correspond` "
            "with the model's mean as --template."
        )
    # Alignment absorbs the half turn between LPS and RAS, so only an unaligned model needs this.
    if model.align == "none" and {model.space, population.space} == {"LPS", "RAS"}:
        return replace(population, shapes=population.shapes * HALF_TURN, space=model.space)
    return population


def same_triangles(first: Ints, second: Ints) -> bool:
    """Whether two face lists hold the same triangles, in any order and winding."""
    return np.array_equal(first, second) or _fingerprint(first) == _fingerprint(second)


def _fingerprint(faces: Ints) -> int:
    corners = np.sort(faces, axis=1).astype(np.int64)
    return hash(corners[np.lexsort(corners.T)].tobytes())


class _Topologies:
    """Gives equal numbers to face lists with the same triangles, keeping only the first list."""

    def __init__(self) -> None:
        self.first: Ints = np.empty((0, 3), np.int64)

    def number(self, faces: Ints) -> int:
        if not len(self.first):
            self.first = faces
        return 0 if same_triangles(faces, self.first) else _fingerprint(faces)


def _odd_one(values: dict[int, int]) -> tuple[int, int] | None:
    """The key of a value that differs from the commonest, and the key of one that doesn't."""
    counts = Counter(values.values())
    if len(counts) < 2:
        return None
    usual = counts.most_common(1)[0][0]
    odd = next(key for key, value in values.items() if value != usual)
    return odd, next(key for key, value in values.items() if value == usual)
