"""`anamode correspond`"""

from contextlib import nullcontext
from pathlib import Path

import click

from anamode.cli import options
from anamode.cli.running import Command, progress
from anamode.cli.subject_folder import SubjectFolder, mirror_option
from anamode.cli.summary import Summary
from anamode.core.errors import about
from anamode.core.io.outputs import check_outputs, together, write_bytes
from anamode.core.limits import MIN_VERTICES


@click.command(cls=Command)
@options.inputs("meshes", "MESH...")
@options.output("Folder for a .vtk for each subject, quality.csv and a picture", folder=True)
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
@click.option(
    "--landmarks",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Guide each fit by the landmark file of the same stem in this folder.",
)
@mirror_option
@click.option(
    "--posed",
    is_flag=True,
    help="The meshes already lie within about 45 degrees of the template, as in scans of heads.",
)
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
    landmarks: Path | None,
    mirror: bool,
    posed: bool,
    slide: bool,
    seed: int,
) -> Summary:
    """Bring raw meshes, in any pose, into correspondence.

    Each result has the template's faces and overlays its input; its point data `observed` is 0
    beyond a cut or over a hole. A subject that fails is named and makes the exit status 1; the
    others' results are kept.

    \b
    Example:
      anamode correspond raw/*.stl --mirror -o corresponded
    """
    folder = SubjectFolder(meshes, output / "quality.csv", ".vtk")
    picture = output / "correspondence.png"
    check_outputs([picture])

    from anamode.core.io import landmark_folder
    from anamode.core.io.meshes import read_mesh
    from anamode.core.report.pictures import cohort_picture
    from anamode.core.shape import correspondence

    guides = landmark_folder.landmarks_of(meshes, landmarks) if landmarks else {}
    marks = (
        landmark_folder.template_landmarks(template, landmarks) if template and landmarks else None
    )
    given = read_mesh(template, raw=True) if template else None
    with about(template) if template else nullcontext():
        fits = correspondence.correspond(
            folder.meshes(),
            given,
            vertices=vertices,
            mirror=mirror,
            posed=posed,
            slide=slide,
            landmarks=map(guides.get, folder.usable) if guides else None,
            template_landmarks=marks,
            seed=seed,
            progress=progress,
            finished=folder.keep,
        )
    results = {folder.name(folder.usable[i]): fit.mesh for i, fit in enumerate(fits) if fit.mesh}
    if len(results) > 1:
        with together():
            write_bytes(picture, cohort_picture(results))
    counts = folder.close(fits)
    distances = [fit.distance for fit in fits if fit.distance]
    return {
        **counts,
        "template": template or meshes[[fit.is_template for fit in fits].index(True)],
        "vertices": next(len(fit.mesh.points) for fit in fits if fit.mesh),
        "mean_distance": sum(each.mean_distance for each in distances) / len(fits),
        "flipped_triangles": sum(each.flipped_triangles for each in distances),
    }
