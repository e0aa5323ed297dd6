"""Many subjects at once: a contact sheet of meshes, or landmarks round their mean."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.errors import AnamodeError
from anamode.core.io.mesh_formats.polygons import NO_FACES
from anamode.core.mesh import Mesh, centroid, lengths, vertex_normals
from anamode.core.report import colours
from anamode.core.report.scenes import Scene, number_text
from anamode.core.shape.alignment import principal_axes, superimpose
from anamode.core.shape.landmarks import Landmarks, in_one_order

MOST_SUBJECTS = 48
# A subject is marked if it slips this many times as far as the median one.
UNUSUAL_SLIP = 2.0
_SCALE_END = 4.0  # times the median slip
_BANDS = 6
_ROUNDS = 2
_MOST_DOTS = 100_000


@dataclass(frozen=True)
class Sheet:
    """A few scenes of one surface for each subject, titled with its caption."""

    title: str
    note: str
    subjects: list[list[Scene]]
    unusual: list[bool]
    aligned: bool


def superimposed(shapes: Floats, observed: Bools) -> Floats:
    """Give (N, V, 3) one pose and size, in place, by their `observed` (N, V); returns the mean.

    Unlike `aligned`, it refuses nobody: the point of a picture is to see who is wrong.
    """
    mean = shapes[observed.sum(axis=1).argmax()].copy()
    known = observed[observed.sum(axis=1).argmax()]
    for _ in range(_ROUNDS):
        for shape, own in zip(shapes, observed & known, strict=True):
            if np.count_nonzero(own) > 1 and np.ptp(shape[own], axis=0).any():
                shape[:] = superimpose(shape[own], mean[own], scaling=True)(shape)
        known = observed.any(axis=0)
        weights = (observed | ~known) / (observed | ~known).sum(axis=0)
        mean = np.einsum("nv,nvi->vi", weights, np.nan_to_num(shapes))
    return np.asarray(mean)


def landmark_scene(
    specimens: Mapping[str, Landmarks],
    colouring: Callable[[Sequence[str]], colours.Colouring],
    units: str,
) -> Scene:
    """One specimen as it lies, or several at one pose and size round their mean."""
    specimens = dict(zip(specimens, in_one_order([*specimens.values()], [*specimens]), strict=True))
    (name, first), *others = specimens.items()
    if not others:
        known = first.observed
        note = f"{known.sum()} landmarks." + f" {(~known).sum()} more are missing." * (
            not known.all()
        )
        return Scene(first.points[known], NO_FACES, name, note, units, labels=_labels(first, known))
    for other, marks in others:
        if len(marks.points) != len(first.points):
            raise AnamodeError(
                f"{name} has {len(first.points)} landmarks, and {other} has {len(marks.points)}, "
                "so they can't be superimposed."
            )
    shapes = np.array([marks.points for marks in specimens.values()], float)
    observed = np.isfinite(shapes[..., 0])
    mean, known = superimposed(shapes, observed), observed.any(axis=0)
    distances = np.nanmean(lengths(shapes - mean) ** 2, axis=1)
    farthest = ", ".join(list(specimens)[n] for n in np.argsort(-distances, kind="stable")[:3])
    note = (
        "Each small dot is a specimen's landmark, after all are brought to one pose and size. The "
        f"black dots are their mean. Farthest from it: {farthest}."
    )
    step = -(-observed.size // _MOST_DOTS)
    drawn = tuple(specimens)[::step]
    note += f" One specimen in {step} is drawn." * (step > 1)
    coloured = colouring(drawn)
    return Scene(
        mean[known],
        NO_FACES,
        f"{len(shapes)} specimens",
        note,
        scale=coloured.scale,
        labels=_labels(first, known),
        cloud=shapes[::step, known],
        specimens=drawn,
        colouring=coloured,
    )


def _labels(specimen: Landmarks, known: Bools) -> tuple[str, ...]:
    """Where some are left out, the rest keep their numbers."""
    return specimen.labels if known.all() else tuple(map(str, np.flatnonzero(known) + 1))


def in_correspondence(meshes: Sequence[Mesh]) -> bool:
    """Whether there are several, with one count of vertices and the same faces."""
    return len(meshes) > 1 and all(
        len(mesh.points) == len(meshes[0].points) and np.array_equal(mesh.faces, meshes[0].faces)
        for mesh in meshes
    )


def plain_sheet(scenes: Sequence[Scene], count: int) -> Sheet:
    """On one colour scale. Scenes with the same landmarks are posed by them."""
    scales = [scene.scale for scene in scenes if scene.scale]
    scale = max(scales, key=lambda each: (each.low < 0, each.high), default=None)
    scenes = [replace(scene, scale=scene.scale and scale) for scene in scenes]
    posed = [_posed_like(scene, scenes[0]) for scene in scenes]
    subjects = [[scene] for scene in posed if scene]
    note = "All are at one pose and size, by their landmarks."
    if not (aligned := len(subjects) == len(scenes)):
        subjects, note = [[s] for s in scenes], "Each is seen along its own axes, at its own scale."
    note = " ".join([note, *dict.fromkeys(s.note for s in scenes if s.note)])
    return Sheet(
        f"{count} meshes",
        note + _first_only(count, "first"),
        subjects,
        [False] * len(scenes),
        aligned,
    )


def _posed_like(scene: Scene, first: Scene) -> Scene | None:
    own, theirs = scene.marks, first.marks
    if not (own and theirs and len(own.points) == len(theirs.points)):
        return None
    if np.count_nonzero(both := own.observed & theirs.observed) < 3:
        return None
    move = superimpose(own.points[both], theirs.points[both], scaling=True)
    return replace(scene, points=move(scene.points), marks=replace(own, points=move(own.points)))


def contact_sheet(meshes: Mapping[str, Mesh]) -> Sheet:
    """Meshes in correspondence, each with one pattern and a map of its slip."""
    names, faces = list(meshes), next(iter(meshes.values())).faces
    shapes = np.array([m.points * (-1 if m.mirrored else 1, 1, 1) for m in meshes.values()])
    everywhere = np.ones(shapes.shape[1])
    observed = np.array(
        [m.point_data.get("observed", everywhere).ravel() > 0 for m in meshes.values()]
    )
    mean = superimposed(shapes, observed)
    centred = mean - centroid(mean)
    along = centred @ principal_axes(centred)
    normals, length = vertex_normals(mean, faces), np.ptp(along[:, 0]) or 1.0

    def slip(index: int) -> Floats:
        moves = shapes[index] - mean
        return 100 / length * lengths(moves - normals * (moves * normals).sum(axis=1)[:, None])

    slips = np.array(
        [np.sqrt((slip(n)[own] ** 2).sum() / max(own.sum(), 1)) for n, own in enumerate(observed)]
    )
    usual = max(float(np.median(slips)), 0.01)
    scale = colours.Scale("Slip, % of the length", 0, _SCALE_END * usual, colours.RISING)
    pattern, subjects = _pattern(along), []
    order = np.argsort(-slips, kind="stable")[:MOST_SUBJECTS]
    for index in order:
        caption = names[index] + " (mirrored)" * meshes[names[index]].mirrored
        caption += f": {slips[index]:.1f}%"
        scene = Scene(shapes[index].copy(), faces, caption, observed=observed[index])
        subjects.append(
            [replace(scene, colours=pattern), replace(scene, values=slip(index), scale=scale)]
        )
    note = (
        "Each subject is at one pose and size. The chequered pattern is fixed to the vertices, so "
        "it should lie on the same anatomy in all. Slip is how far the vertices lie from the "
        "mean's along the surface. Its RMS follows each name, in red if it is over "
        f"{UNUSUAL_SLIP:g} times the median of {number_text(usual)}%."
    )
    note += " Slate blue was not observed." * (not observed.all()) + _first_only(
        len(names), "worst"
    )
    unusual = (slips[order] > UNUSUAL_SLIP * usual).tolist()
    return Sheet(f"{len(names)} corresponded meshes", note, subjects, unusual, aligned=True)


def _first_only(count: int, which: str) -> str:
    return f" The {which} {MOST_SUBJECTS} are shown." * (count > MOST_SUBJECTS)


def _pattern(along: Floats) -> Floats:
    """(V, 3): hue goes round the long axis, which shows a twist; squares show a slip."""
    x, y, z = (along / np.maximum(along.std(axis=0), 1e-30)).T
    angles = np.arctan2(z, y)
    squares = np.sin(2 * np.pi * _BANDS * (x - x.min()) / (np.ptp(x) or 1)) * np.sin(3 * angles)
    darkness = 0.85 + 0.15 * np.clip(5 * squares, -1, 1)
    return np.asarray(colours.wheel(angles / (2 * np.pi)) * darkness[:, None])
