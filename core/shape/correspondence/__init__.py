"""Dense correspondence between raw surfaces."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh
from anamode.core.mesh.cleaning import Surface, clean_surface
from anamode.core.resources import thread_stream
from anamode.core.shape.correspondence.cohort import Progress, fit_cohort
from anamode.core.shape.correspondence.fit import Fit
from anamode.core.shape.correspondence.template import most_typical, prepare_template


def correspond(
    meshes: Iterable[Mesh],
    template: Mesh | None = None,
    *,
    vertices: int | None = None,
    mirror: bool = False,
    slide: bool = True,
    seed: int = 0,
    progress: Progress = lambda results, *_: results,
    finished: Callable[[int, Fit], object] = lambda *_: None,
) -> list[Fit]:
    """Fit one template to raw meshes in any pose and units. Returns a `Fit` for each.

    A subject that can't be fitted raises no error: its `Fit` has a `failure` and no mesh.

    Args:
        meshes: The subjects.
        template: The mesh whose faces every result gets; by default the most typical subject.
        vertices: Remesh the template to this many vertices.
        mirror: Accept subjects from either side of the body.
        slide: Slide points along featureless surface to agree with the cohort.
        seed: Drives the sampling of the surfaces.
        progress: Wraps the results of each pass.
        finished: Called with each subject's index and fit as soon as that is known.
    """
    if seed < 0:
        raise AnamodeError(f"`seed` must be 0 or more, not {seed}.")
    fits: dict[int, Fit] = {}
    surfaces: dict[int, Surface] = {}
    spaces = []
    for index, (space, surface) in enumerate(thread_stream(_cleaned, meshes)):
        spaces.append(space)
        if isinstance(surface, Surface):
            surfaces[index] = surface
        else:
            fits[index] = Fit(failure=surface)
            finished(index, fits[index])
    if not surfaces:
        return list(fits.values())

    typical = None
    if template is None:
        typical = list(surfaces)[most_typical(list(surfaces.values()))]
        template = Mesh(surfaces[typical].points, surfaces[typical].faces)
    prepared = prepare_template(template.placed_in(""), vertices, seed)
    results = fit_cohort(list(surfaces.values()), prepared, mirror, slide, seed, progress)
    for index, fit in zip(surfaces, results, strict=True):
        mesh = fit.mesh and fit.mesh.placed_in(spaces[index])
        fits[index] = replace(fit, mesh=mesh, is_template=index == typical)
        finished(index, fits[index])
    return [fits[index] for index in sorted(fits)]


def _cleaned(mesh: Mesh) -> tuple[str, Surface | str]:
    """A mesh's space, and its surface as 3D Slicer places it or else why it has none."""
    try:
        return mesh.space, clean_surface(mesh.placed_in(""))
    except AnamodeError as error:
        return mesh.space, str(error)
