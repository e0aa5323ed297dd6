"""A set of shapes in correspondence, and its alignment."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.checks import require_choice, require_instance
from anamode.core.errors import AnamodeError, about, warn
from anamode.core.io.mesh_formats.polygons import NO_FACES
from anamode.core.io.meshes import MeshLike, is_mesh, read_meshes
from anamode.core.io.names import subject_names
from anamode.core.mesh import Mesh, centroid
from anamode.core.resources import require_memory
from anamode.core.shape import coverage, outliers, settings
from anamode.core.shape.alignment import (
    IDENTITY,
    REFLECTION,
    Similarity,
    align_population,
    best_rotations,
    centred,
    centroid_size,
    motion_onto,
    superimpose,
)
from anamode.core.shape.completion import fill_gaps, joined
from anamode.core.shape.screening import Shape, screen

_ADVICE = "The meshes are not in correspondence; run `anamode correspond` on them first."


@dataclass(frozen=True)
class Population:
    """`shapes` (N, V, 3) that share `faces` (F, 3), each in its own pose.

    Landmarks have no faces, and may have `labels`; 2-D ones are given as (N, V, 2) or with z = 0.
    `observed` (N, V) is false where a vertex is not data; None means that all are. `mirrored`
    holds the indices of subjects from the other side, which are reflected before they are
    aligned. `sources` name the subjects' files, and `source_spaces` are those files' tags; the
    shapes themselves are all in `space`. `correspondences` and `template` are the meshes' own.

    In place of `shapes` and `faces`, give a list of `Mesh`es, pyvista meshes or paths.
    """

    shapes: Floats
    faces: Ints = field(default_factory=lambda: NO_FACES)
    subjects: tuple[str, ...] = ()
    space: str = ""
    mirrored: tuple[int, ...] = ()
    sources: tuple[str, ...] = ()
    observed: Bools | None = None
    labels: tuple[str, ...] = ()
    source_spaces: tuple[str, ...] = ()
    correspondences: tuple[str, ...] = ()
    template: Floats | None = None

    def __post_init__(self) -> None:
        given: Any = self.shapes
        if isinstance(given, Sequence) and any(
            is_mesh(shape) or isinstance(shape, str | os.PathLike) for shape in given
        ):
            for name, value in vars(of_meshes(given)).items():
                own = getattr(self, name)
                if name == "shapes" or own is None or not len(own):
                    object.__setattr__(self, name, value)
        try:
            shapes, faces = np.asarray(self.shapes, float), np.asarray(self.faces)
        except (TypeError, ValueError) as error:
            raise AnamodeError("shapes must be numbers, with as many for each subject.") from error
        if shapes.ndim != 3 or shapes.shape[2] not in (2, 3) or not shapes.size:
            raise AnamodeError(f"shapes has shape {shapes.shape}; expected (N, V, 3) or (N, V, 2).")
        count, vertices, dimensions = shapes.shape
        faces = faces if faces.size and self.faces is not None else np.empty((0, 3), np.int64)
        whole = faces.dtype.kind in "iu" and faces.shape[1:] == (3,)
        if not whole or faces.min(initial=0) < 0 or faces.max(initial=0) >= vertices:
            raise AnamodeError(f"faces must be (F, 3) whole numbers from 0 to {vertices - 1}.")
        subjects = tuple(map(str, self.subjects if len(self.subjects) else range(1, count + 1)))
        if len(subjects) != count or not set(self.mirrored) <= set(range(count)):
            raise AnamodeError(f"subjects must name the {count} shapes, and mirrored index them.")
        if self.observed is not None:
            if np.shape(self.observed) != (count, vertices):
                raise AnamodeError(f"observed must have shape {(count, vertices)}.")
            object.__setattr__(self, "observed", np.asarray(self.observed, bool))
        if dimensions == 2:
            shapes = np.pad(shapes, [(0, 0), (0, 0), (0, 1)])
        object.__setattr__(self, "shapes", shapes)
        object.__setattr__(self, "faces", faces)
        object.__setattr__(self, "subjects", subjects)

    @property
    def names(self) -> tuple[str, ...]:
        """What to call the subjects in messages."""
        return self.sources or self.subjects

    @property
    def anatomical_space(self) -> str:
        """`space`, if its axes are the body's; else "".

        They are if every file states a space, and most subjects lie in it as the first does, to
        within 45°. A specimen that was scanned loose has a tag too, but lies in any direction.
        """
        if not (self.space and all(self.source_spaces)):
            return ""
        own = [index for index in range(len(self.shapes)) if index not in self.mirrored] or [0]
        first = Shape(self.shapes[own[0]], self.is_data[own[0]])
        sample = own[:: len(own) // 25 + 1]
        pairs = (Shape(self.shapes[n], self.is_data[n]).beside(first) for n in sample)
        crosses = [centred(one).T @ other for one, other in pairs if len(one)]
        turns = best_rotations(np.nan_to_num(np.reshape(crosses, (-1, 3, 3)), posinf=0, neginf=0))
        cosines = (np.trace(turns, axis1=1, axis2=2) - 1) / 2
        return self.space if np.mean(cosines > np.sqrt(0.5)) > 0.5 else ""

    @property
    def is_data(self) -> Bools:
        """(N, V): `observed`, also when that is None."""
        everything = np.broadcast_to(np.ones(self.shapes.shape[1], bool), self.shapes.shape[:2])
        return everything if self.observed is None else self.observed


@dataclass(frozen=True)
class Aligned:
    """A population as `mean` (V, 3) and `deviations` (N, 3V), in the frame of the fit.

    Only the `used` (V,) vertices are analysed: elsewhere the deviations are zero, and the mean
    is for display. Where a used vertex is not `observed` (N, V), its deviation is an estimate.
    `placement` takes the frame of the fit to the first subject's. `sizes` (N,) are the centroid
    sizes of the used part, before any scaling. `anatomical_space` is the population's, and holds
    after `placement`. `correspondence` and `template` are the meshes'. `overruled` has the
    refusals that `force` overruled.
    """

    mean: Floats
    deviations: Floats
    placement: Similarity
    sizes: Floats
    align: str
    faces: Ints
    subjects: tuple[str, ...]
    space: str
    used: Bools
    observed: Bools
    labels: tuple[str, ...] = ()
    anatomical_space: str = ""
    correspondence: str = ""
    template: Floats | None = None
    overruled: tuple[str, ...] = ()

    @property
    def measured(self) -> Bools:
        """(V, 3): the coordinates that can vary. In 2-D, z can't."""
        solid = self.mean[self.used, 2].any() or self.deviations[:, 2::3].any()
        return np.asarray(self.used[:, None] & np.array([True, True, solid]))

    @property
    def outward(self) -> Floats:
        """(3V,): the used part of the mean, about its centroid."""
        return ((self.mean - centroid(self.mean[self.used])) * self.used[:, None]).ravel()

    def resampled(self, picks: Ints) -> "Aligned":
        """The chosen subjects, repeats allowed, about their own mean."""
        deviations = self.deviations[picks]
        shift = deviations.mean(axis=0)
        deviations -= shift
        return replace(
            self,
            mean=self.mean + shift.reshape(-1, 3),
            deviations=deviations,
            sizes=self.sizes[picks],
            subjects=tuple(self.subjects[pick] for pick in picks),
            observed=self.observed[picks],
        )

    def shared(self) -> "Aligned":
        """The part that every subject has, aligned by itself, so that nothing is estimated."""
        if np.array_equal(self.observed.all(axis=0), self.used):
            return self
        return self.realigned(coverage.shared_part(self.observed, self.subjects))

    def realigned(self, used: Bools) -> "Aligned":
        """Aligned anew by these vertices, which must be among those used now."""
        shapes = self.placement(self.mean + self.deviations.reshape(len(self.sizes), -1, 3))
        if self.align == "similarity":
            centre = centroid(shapes[0, self.used])
            scales = self.sizes / centroid_size(shapes[0, self.used])
            shapes = centre + (shapes - centre) * scales[:, None, None]
        population = Population(
            shapes,
            self.faces,
            self.subjects,
            self.space,
            observed=self.observed,
            labels=self.labels,
            template=self.template,
        )
        return replace(
            _superimposed(population, self.align, used),
            anatomical_space=self.anatomical_space,
            correspondence=self.correspondence,
            overruled=self.overruled,
        )


def of_meshes(
    meshes: Sequence[MeshLike], progress: Callable[[Iterator[Mesh]], Iterable[Mesh]] = iter
) -> Population:
    """In the first one's space. They are named after their files, or else numbered from 1."""
    paths = [Path(mesh) for mesh in meshes if isinstance(mesh, str | os.PathLike)]
    numbers = tuple(str(n + 1) for n in range(len(meshes)))
    subjects = tuple(subject_names(paths)) if len(paths) == len(meshes) else numbers
    sources = tuple(map(str, paths)) if len(paths) == len(meshes) else ()
    names = sources or [f"mesh {number}" for number in numbers]
    counts, spaces, correspondences, mirrored, topology_of = [], [], [], [], {}
    topologies: list[Ints] = []
    marks: dict[int, Bools] = {}
    template = None
    for index, mesh in enumerate(progress(read_meshes(meshes))):
        if index == 0:
            what = f"Holding {len(meshes):,} meshes of {len(mesh.points):,} vertices"
            require_memory(len(meshes) * mesh.points.nbytes, what)
            shapes = np.empty((len(meshes), *mesh.points.shape))
        counts.append(len(mesh.points))
        spaces.append(mesh.space)
        correspondences.append(mesh.correspondence)
        template = mesh.template if template is None else template
        mirrored += [index] * mesh.mirrored
        if counts[-1] != counts[0]:
            continue
        shapes[index] = mesh.placed_in(spaces[0]).points
        if len(mesh.faces):
            same = (n for n, faces in enumerate(topologies) if same_triangles(faces, mesh.faces))
            topology_of[index] = next(same, len(topologies))
            if topology_of[index] == len(topologies) < 2:  # two are enough to find the odd one
                topologies.append(mesh.faces)
        with about(names[index]):
            if (observed := observed_in(mesh)) is not None and not observed.all():
                marks[index] = observed

    require_one_count(counts, names, "vertices", _ADVICE)
    if odd := odd_one(topology_of):
        raise AnamodeError(f"{names[odd[0]]} has other faces than {names[odd[1]]}. {_ADVICE}")
    whole = np.ones(counts[0], bool)
    return Population(
        shapes,
        topologies[0] if topologies else NO_FACES,
        subjects,
        spaces[0],
        tuple(mirrored),
        sources,
        np.array([marks.get(index, whole) for index in range(len(meshes))]) if marks else None,
        source_spaces=tuple(spaces),
        correspondences=tuple(correspondences),
        template=template,
    )


def require_one_count(counts: list[int], sources: Sequence[str], what: str, advice: str) -> None:
    if odd := odd_one(dict(enumerate(counts))):
        raise AnamodeError(
            f"{sources[odd[0]]} has {counts[odd[0]]:,} {what}, and {sources[odd[1]]} has "
            f"{counts[odd[1]]:,}. {advice}"
        )


def odd_one(values: Mapping[int, object]) -> tuple[int, int] | None:
    """The key of a value that differs from the commonest, and the key of one that doesn't."""
    counts = Counter(values.values())
    if len(counts) < 2:
        return None
    usual = counts.most_common(1)[0][0]
    odd = next(key for key, value in values.items() if value != usual)
    return odd, next(key for key, value in values.items() if value == usual)


def require_few_enough(subjects: int) -> None:
    if subjects > settings.MAX_SUBJECTS:
        raise AnamodeError(
            f"A population may have {settings.MAX_SUBJECTS:,} subjects, and this has {subjects:,}."
        )


def require_aligned(population: object) -> None:
    require_instance("population", population, Aligned, "aligned(read_population(...))")


def aligned(
    population: Population,
    align: str = settings.DEFAULT_ALIGNMENT,
    overwrite: bool = False,
    shared: bool = False,
    force: bool = False,
) -> Aligned:
    """Check the population and superimpose it: "rigid", "similarity" or "none".

    The vertices that at least half the subjects have are used, and the gaps in them estimated;
    with `shared`, only those that all have. With `overwrite`, the population's array is reused,
    which halves the memory. With `force`, a subject that only looks wrong is kept, with a warning.
    """
    require_instance("population", population, Population, "read_population or Population")
    require_choice("align", align, settings.ALIGNMENTS)
    names, observed = population.names, population.is_data
    if len(names) < 2:
        raise AnamodeError(f"A population needs at least 2 meshes, and {len(names)} was given.")
    require_few_enough(len(names))
    overruled = []
    fits = {n: name for n, name in enumerate(population.correspondences) if name}
    if odd := odd_one(fits):
        overruled.append(
            f"{names[odd[0]]} and {names[odd[1]]} were put in correspondence in ways that can't "
            "be compared, which would show as a difference in shape. Correspond them in one run, "
            "or with one template or model."
        )
        if not force:
            raise AnamodeError(overruled[-1])
        warn(overruled[-1])
    elif 0 < len(fits) < len(names):
        warn(
            f"{names[min(fits)]} is from `anamode correspond`, and "
            f"{names[population.correspondences.index('')]} has no such mark. If they were put in "
            "correspondence in different ways, that will look like a difference in shape."
        )
    anatomical_space = population.anatomical_space
    shapes = np.array(population.shapes, order="C", copy=None if overwrite else True)
    if align != "none":
        for index in set(population.mirrored):
            shapes[index] *= REFLECTION
    elif 0 < len(population.mirrored) < len(names):
        raise AnamodeError(
            f"{names[population.mirrored[0]]} is marked as from the other side, so it can't be "
            "used as it lies. Use rigid or similarity alignment."
        )
    subjects = list(map(Shape, shapes, observed))
    sizes = screen(subjects, population.faces, names)
    if align != "similarity":
        outliers.require_one_unit(sizes, names, "use similarity alignment")
        outliers.warn_of_sizes(sizes, names)
    if align == "none":
        _require_one_space(subjects, population.source_spaces, names)
    used = (coverage.shared_part if shared else coverage.modelled_part)(observed, names)
    return replace(
        _superimposed(replace(population, shapes=shapes), align, used),
        anatomical_space=anatomical_space,
        correspondence="" if odd else next(iter(fits.values()), ""),
        overruled=tuple(overruled),
    )


def _require_one_space(shapes: list[Shape], spaces: Sequence[str], names: Sequence[str]) -> None:
    """No tag means LPS. But some programs drop a tag, and then the half turn would be a mode."""
    if {"", "RAS"} <= set(spaces):
        tagged = spaces.index("RAS")
        turns = (superimpose(*shape.beside(shapes[tagged])).rotation for shape in shapes)
        outliers.refuse(
            np.array([np.trace(turn) < 1 for turn in turns]) & (np.array(spaces) == ""),
            names,
            f"it has no coordinate tag, so it is taken as LPS, and then it lies half a turn from "
            f"{names[tagged]}, which is tagged RAS. Tag it, or use rigid alignment.",
        )


def _superimposed(population: Population, align: str, used: Bools) -> Aligned:
    """The population's array becomes the deviations."""
    shapes, observed = population.shapes, population.is_data
    part = shapes if used.all() else shapes.compress(used, axis=1)
    if (used & ~observed.all(axis=0)).any():
        fill_gaps(part, observed[:, used], population.subjects, align)
    sizes = np.array(list(map(centroid_size, part)))
    if align == "none":
        mean, placement = part.mean(axis=0), IDENTITY
    else:
        # A reflected subject has no pose of its own to lend to the result.
        first = min(set(range(len(part))) - set(population.mirrored), default=0)
        pose = part[first].copy()
        mean = align_population(part, scaling=align == "similarity")
        placement = Similarity(superimpose(mean, pose).rotation, 1.0, centroid(pose))
    part -= mean
    if not used.all():
        mean = _whole_mean(shapes, observed & used, mean, used, align)
        shapes[:] = 0
        shapes[:, used] = part
    return Aligned(
        mean,
        shapes.reshape(len(shapes), -1),
        placement,
        sizes,
        align,
        population.faces,
        population.subjects,
        population.space,
        used,
        observed,
        population.labels,
        template=population.template,
    )


def _whole_mean(shapes: Floats, anchors: Bools, mean: Floats, used: Bools, align: str) -> Floats:
    """(V, 3): `mean`, and a place to draw each other vertex, from whatever the files hold there."""
    total, count = np.zeros(shapes.shape[1:]), np.zeros((len(used), 1))
    for shape, own in zip(shapes, anchors, strict=True):
        moved = motion_onto(shape[own], mean[own[used]], align)(shape)
        total, count = total + np.nan_to_num(moved), count + np.isfinite(moved[:, :1])
    whole = np.zeros_like(total)
    whole[used] = mean
    return joined(whole, used, np.where(count > 0, total / np.maximum(count, 1), centroid(mean)))


def superimposed(population: Population, together: Aligned) -> tuple[Population, Floats]:
    """The subjects' own points, used or not, in the frame of `together`.

    With them comes each one's Procrustes distance from the mean (N,), over its own used points.
    """
    shapes, distances = population.shapes.copy(), np.empty(len(population.shapes))
    for index, own in enumerate(together.observed & together.used):
        if index in population.mirrored and together.align != "none":
            shapes[index] *= REFLECTION
        deviation = together.deviations[index].reshape(-1, 3)[own]
        motion = motion_onto(shapes[index, own], together.mean[own] + deviation, together.align)
        shapes[index], distances[index] = motion(shapes[index]), np.linalg.norm(deviation)
    return replace(population, shapes=shapes, space="", mirrored=(), source_spaces=()), distances


def observed_in(mesh: Mesh) -> Bools | None:
    """(V,): the mesh's point data `observed`, if it has any."""
    if "observed" not in mesh.point_data:
        return None
    marks = mesh.point_data["observed"].ravel()
    if len(marks) != len(mesh.points) or not np.isin(marks, (0, 1)).all():
        raise AnamodeError("its point data `observed` must be 1 or 0 at each vertex.")
    return marks.astype(bool)


def same_triangles(first: Ints, second: Ints) -> bool:
    """Whether two face lists hold the same triangles, in any order and winding."""
    return np.array_equal(first, second) or np.array_equal(_sorted(first), _sorted(second))


def _sorted(faces: Ints) -> Ints:
    corners = np.sort(faces, axis=1)
    return corners[np.lexsort(corners.T)]
