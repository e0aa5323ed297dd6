"""`anamode correspond`"""

from contextlib import nullcontext
from pathlib import Path

import click

from anamode.cli import options
from anamode.cli.running import Command, progress
from anamode.cli.subject_folder import SubjectFolder, mirror_option
from anamode.cli.summary import Summary
from anamode.core.errors import about
from anamode.core.limits import MIN_VERTICES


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
@mirror_option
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
    folder = SubjectFolder(meshes, output / "quality.csv", ".vtk")

    from anamode.core.io.meshes import read_mesh
    from anamode.core.shape import correspondence

    given = read_mesh(template, raw=True) if template else None
    with about(template) if template else nullcontext():
        fits = correspondence.correspond(
            folder.meshes(),
            given,
            vertices=vertices,
            mirror=mirror,
            slide=slide,
            seed=seed,
            progress=progress,
            finished=folder.keep,
        )
    folder.close()
    distances = [fit.distance for fit in fits if fit.distance]
    return {
        "subjects": len(fits),
        "template": template or meshes[[fit.is_template for fit in fits].index(True)],
        "vertices": next(len(fit.mesh.points) for fit in fits if fit.mesh),
        "mirrored": sum(bool(fit.mirrored) for fit in fits),
        "to_check": sum(fit.status == "check" for fit in fits),
        "mean_distance": sum(each.mean_distance for each in distances) / len(fits),
        "flipped_triangles": sum(each.flipped_triangles for each in distances),
    }
