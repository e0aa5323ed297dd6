"""Dense correspondence between raw surfaces."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from anamode.core.checks import require_count, require_instance
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh
from anamode.core.mesh.cleaning import Surface, clean_surface
from anamode.core.resources import thread_stream
from anamode.core.shape.correspondence.cohort import fit_cohort
from anamode.core.shape.correspondence.fit import Fit, Progress, attempt, no_progress
from anamode.core.shape.correspondence.landmark_sets import (
    in_order_of,
    require_alike,
    require_on_surface,
)
from anamode.core.shape.correspondence.pieces import Paired, joined_fit, pair_pieces
from anamode.core.shape.correspondence.subject import NO_LANDMARKS
from anamode.core.shape.correspondence.surface_distance import combined
from anamode.core.shape.correspondence.template import Template, most_typical, prepare_template
from anamode.core.shape.landmarks import Landmarks
from anamode.core.workers import process_stream


def correspond(
    meshes: Iterable[Mesh],
    template: Mesh | None = None,
    *,
    vertices: int | None = None,
    mirror: bool = False,
    posed: bool = False,
    slide: bool = True,
    landmarks: Iterable[Landmarks | None] | None = None,
    template_landmarks: Landmarks | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
    finished: Callable[[int, Fit], object] = lambda *_: None,
) -> list[Fit]:
    """Fit one template to raw meshes in any pose and units. Returns a `Fit` for each.

    A subject that can't be fitted raises no error: its `Fit` has a `failure` and no mesh.

    Args:
        meshes: The subjects.
        template: The mesh whose faces every result gets; by default the most typical subject.
        vertices: Remesh the template to this many vertices.
        mirror: Accept subjects from either side of the body.
        posed: The meshes already lie roughly as the template does, which settles a tie of poses.
        slide: Slide points along featureless surface to agree with the cohort.
        landmarks: Each subject's, to guide its fit; None for one that has none. They are read
            after the meshes.
        template_landmarks: Those of a `template` that is given.
        seed: Drives the sampling of the surfaces.
        progress: Wraps the results of each pass.
        finished: Called with each subject's index and fit as soon as that is known.
    """
    require_count("seed", seed, 0)
    if template is not None:
        require_instance("template", template, Mesh, "read_mesh")
    if template and landmarks is not None and not template_landmarks:
        raise AnamodeError("`landmarks` guide a `template` only with its `template_landmarks`.")
    fits: dict[int, Fit] = {}

    def record(index: int, fit: Fit) -> None:
        fits[index] = fit
        finished(index, fit)

    def clean(mesh: Mesh) -> tuple[str, Surface | Fit]:
        require_instance("each mesh", mesh, Mesh, "read_mesh")
        return mesh.space, attempt(clean_surface, mesh.placed_in(""))

    spaces, surfaces = [], {}
    for index, (space, surface) in enumerate(thread_stream(clean, meshes)):
        spaces.append(space)
        if isinstance(surface, Fit):
            record(index, surface)
        else:
            surfaces[index] = surface
    guides = [None] * len(spaces) if landmarks is None else list(landmarks)
    if len(guides) != len(spaces):
        raise AnamodeError(f"There are {len(spaces)} meshes, and `landmarks` for {len(guides)}.")
    if not surfaces:
        return list(fits.values())

    typical = None
    if template is None:
        eligible = [index for index in surfaces if guides[index]] or list(surfaces)
        choice, template = most_typical([surfaces[index] for index in eligible])
        typical, template_landmarks = eligible[choice], guides[eligible[choice]]
    marks = template_landmarks.placed_in("").points if template_landmarks else NO_LANDMARKS
    prepared = prepare_template(template.placed_in(""), vertices, seed, marks)

    def pair(index: int) -> Paired:
        points, own = np.full_like(marks, np.nan), guides[index]
        if own and template_landmarks:
            points = in_order_of(template_landmarks, own)
            require_on_surface(points, surfaces[index])
            require_alike(points, marks, template_landmarks.labels, prepared.size)
        return pair_pieces(prepared, surfaces[index], points, mirror, seed, posed)

    subjects = {}
    indices = list(surfaces)
    stream = progress(process_stream(partial(attempt, pair), indices), len(indices), "sampling")
    for index, paired in zip(indices, stream, strict=True):
        if isinstance(paired, Fit):
            record(index, paired)
        else:
            subjects[index] = paired
        del surfaces[index]
    results = _fit_parts(prepared, list(subjects.values()), mirror, slide, progress)
    for index, fit in zip(subjects, results, strict=True):
        mesh = fit.mesh and fit.mesh.placed_in(spaces[index])
        record(index, replace(fit, mesh=mesh, is_template=index == typical))
    return [fits[index] for index in sorted(fits)]


def _fit_parts(
    template: Template, subjects: Sequence[Paired], mirror: bool, slide: bool, progress: Progress
) -> Iterator[Fit]:
    """Fit each part of the template as a cohort of its own, and join each subject's parts."""
    columns = []
    for number, part in enumerate(template.parts):
        present = [piece for each in subjects if (piece := each.pieces[number])]
        column = fit_cohort(part, present, mirror and len(template.parts) == 1, slide, progress)
        # Only the last is left running, so that one set of workers is alive at a time.
        columns.append(column if part is template.parts[-1] else iter(list(column)))
    for subject in subjects:
        fits = {n: next(columns[n]) for n, piece in enumerate(subject.pieces) if piece}
        yield _join_parts(template, subject, fits)
    for column in columns:
        next(column, None)  # lets its workers and its progress bar end


def _join_parts(template: Template, subject: Paired, fits: dict[int, Fit]) -> Fit:
    """One subject's fit, from the fits of the parts that it has."""
    whole = joined_fit(template, subject, fits)
    distances = [fit.distance for fit in fits.values() if fit.distance]
    if len(distances) == len(fits):
        areas = [template.parts[number].frame.scale ** -2 for number in fits]
        distance = combined(distances, areas, template.size**2, 1 / subject.pose.scale)
        whole = replace(whole, distance=distance)
    if whole.failure:
        return whole
    points, observed = template.mesh.points.copy(), np.zeros(len(template.mesh.points), np.uint8)
    for number, fit in fits.items():
        assert fit.mesh
        vertices = template.parts[number].vertices
        points[vertices], observed[vertices] = fit.mesh.points, fit.mesh.point_data["observed"]
    points, data = subject.pose.inverse()(points), {"observed": observed}
    return replace(whole, mesh=Mesh(points, template.mesh.faces, "", bool(whole.mirrored), data))
