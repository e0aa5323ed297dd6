"""`anamode correspond`"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from anamode.cli import options
from anamode.cli.running import Command, progress
from anamode.cli.summary import Summary
from anamode.core.errors import AnamodeError, about, warn
from anamode.core.io.names import subject_names
from anamode.core.io.outputs import check_outputs, together

if TYPE_CHECKING:
    from anamode.core.mesh import Mesh
    from anamode.core.mesh.cleaning import Surface
    from anamode.core.shape.correspondence.cohort import Fit

# Fewer vertices than this cannot hold a bone's shape, or tell its ends apart.
MIN_VERTICES = 50
QUALITY_COLUMNS = (
    *("subject", "status", "side", "mean_distance", "max_distance", "flipped_triangles"),
    *("template_covered", "subject_covered", "pose_margin", "side_margin", "note"),
)


@click.command(cls=Command)
@options.inputs("meshes", "MESH...")
@options.output("Folder for a .vtk for each subject, and quality.csv", folder=True)
@click.option(
    "--template",
    type=options.InputFile(),
    help="The mesh whose faces every result gets.  [default: the most typical subject]",
)
@click.option(
    "--vertices",
    type=click.IntRange(min=MIN_VERTICES),
    help="Remesh the template to this many vertices.",
)
@click.option("--mirror", is_flag=True, help="Accept subjects from either side of the body.")
@click.option(
    "--slide/--no-slide",
    default=True,
    help="Slide points along featureless surface to agree with the cohort.",
)
@options.seed
def correspond(
    meshes: list[Path],
    output: Path,
    template: Path | None,
    vertices: int | None,
    mirror: bool,
    slide: bool,
    seed: int,
) -> Summary:
    """Bring raw meshes, in any pose, into correspondence.

    Each result has the template's faces and overlays its input. A subject that fails is
    named and makes the exit status 1; the others' results are kept.

    \b
    Example:
      anamode correspond raw/*.stl --mirror -o corresponded
    """
    names = subject_names(meshes)
    targets = [output / f"{name}.vtk" for name in names]
    table = output / "quality.csv"
    check_outputs([*targets, table], [*meshes, *filter(None, [template])])

    from anamode.core.io.meshes import read_mesh, write_mesh
    from anamode.core.io.tables import write_table
    from anamode.core.mesh import Mesh
    from anamode.core.shape.correspondence import cohort
    from anamode.core.shape.correspondence.template import most_typical, prepare_template

    given = read_mesh(template) if template else None
    surfaces, spaces, failures, space = _read_subjects(meshes, given.space if given else "")
    if not surfaces:
        raise AnamodeError("\n".join(failures.values()))
    if template is None or given is None:
        typical = list(surfaces)[most_typical(list(surfaces.values()))]
        template, given = meshes[typical], Mesh(surfaces[typical].points, surfaces[typical].faces)
    with about(template):
        prepared = prepare_template(given, vertices, seed)

    rows: list[dict[str, Any]] = [
        dict.fromkeys(QUALITY_COLUMNS) | {"subject": name} for name in names
    ]
    fits = cohort.correspond(list(surfaces.values()), prepared, mirror, slide, seed, progress)
    for index, fit in zip(surfaces, fits, strict=True):
        rows[index] |= _quality(fit)
        if fit.mesh is None:
            failures[index] = f"{meshes[index]}: {fit.assessment.failure}"
            continue
        result = replace(fit.mesh, space=spaces[index] and space).in_space(spaces[index])
        with together():
            write_mesh(targets[index], result)
        if fit.assessment.warnings:
            warn(f"{meshes[index]}: {rows[index]['note']}.")

    for index, failure in failures.items():
        rows[index] |= {"status": "failed", "note": failure.removeprefix(f"{meshes[index]}: ")}
    with together():
        write_table(table, rows)
    if failures:
        raise AnamodeError(
            f"{len(failures)} of {len(meshes)} subjects failed; see {table}.\n"
            + "\n".join(failures[index] for index in sorted(failures))
        )
    return {
        "subjects": len(rows),
        "template": template,
        "vertices": len(prepared.anchors),
        "mirrored": sum(row["side"] == "mirrored" for row in rows),
        "to_check": sum(row["status"] == "check" for row in rows),
        "mean_distance": sum(row["mean_distance"] for row in rows) / len(rows),
        "flipped_triangles": sum(row["flipped_triangles"] for row in rows),
    }


def _read_subjects(
    paths: Sequence[Path], space: str
) -> tuple[dict[int, "Surface"], dict[int, str], dict[int, str], str]:
    """By each file's index: its cleaned surface and its coordinate tag, or else its error.

    Last comes the one space that the surfaces are in: `space`, or else the first one stated.
    """
    from anamode.core.mesh.cleaning import clean_surface
    from anamode.core.resources import thread_stream

    spaces: dict[int, str] = {}

    def in_one_space() -> Iterator[tuple[Path, "Mesh | AnamodeError"]]:
        nonlocal space
        for index, mesh in enumerate(_read_each(paths)):
            if not isinstance(mesh, AnamodeError):
                spaces[index], space = mesh.space, space or mesh.space
                mesh = mesh.in_space(space)
            yield paths[index], mesh

    def clean(file: tuple[Path, "Mesh | AnamodeError"]) -> "Surface | AnamodeError":
        path, mesh = file
        try:
            with about(path):
                return mesh if isinstance(mesh, AnamodeError) else clean_surface(mesh)
        except AnamodeError as error:
            return error

    surfaces, failures = {}, {}
    cleaned = progress(thread_stream(clean, in_one_space()), len(paths), "reading")
    for index, surface in enumerate(cleaned):
        if isinstance(surface, AnamodeError):
            failures[index] = str(surface)
        else:
            surfaces[index] = surface
    return surfaces, spaces, failures, space


def _read_each(paths: Sequence[Path]) -> Iterator["Mesh | AnamodeError"]:
    """Each file's mesh, or the error that it raised."""
    from anamode.core.io.meshes import read_meshes

    done = 0
    while done < len(paths):
        try:
            for mesh in read_meshes(paths[done:]):
                done += 1
                yield mesh
        except AnamodeError as error:
            done += 1
            yield error


def _quality(fit: "Fit") -> dict[str, Any]:
    return {
        "status": "check" if fit.assessment.warnings else "ok",
        "side": "mirrored" if fit.orientation.warp.pose.reflects else "same",
        **(asdict(fit.distance) if fit.distance else {}),
        "pose_margin": round(fit.orientation.pose_margin, 2),
        "side_margin": round(fit.orientation.side_margin, 2),
        "note": "; ".join(fit.assessment.warnings),
    }
