"""`anamode align`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, progress
from anamode.cli.summary import Summary
from anamode.core.errors import status
from anamode.core.shape import settings


@click.command(cls=Command)
@shape_options.meshes
@options.output("Folder for the aligned shapes, coordinates.csv and sizes.csv", folder=True)
@click.option(
    "--align",
    "alignment",
    type=click.Choice([name for name in settings.ALIGNMENTS if name != "none"]),
    default=settings.DEFAULT_ALIGNMENT,
    help="Take out pose, or pose and size.",
)
@shape_options.sliders
@click.option("--mirror", is_flag=True, help="Reflect the specimens of the other side.")
@shape_options.force
def align(
    meshes: list[Path],
    output: Path,
    alignment: str,
    sliders: Path | None,
    mirror: bool,
    force: bool,
) -> Summary:
    """Export Procrustes-aligned shapes and their sizes.

    The inputs are meshes in correspondence, or landmark files. Semilandmarks slide to the least
    bending energy, as in geomorph. coordinates.csv has a row for each subject, for R, Python or
    the other commands, and sizes.csv says which were mirrored.

    \b
    Examples:
      anamode align jaws.tps --align similarity -o aligned
      anamode align wings.tps --sliders sliders.csv --mirror -o aligned
    """
    from anamode.core.io.outputs import check_outputs
    from anamode.core.io.population import write_aligned
    from anamode.core.shape.population import aligned

    check_outputs([output / "coordinates.csv", output / "sizes.csv"])
    population = shape_options.read_population(meshes, curves=True, sliders=sliders)
    together = aligned(population, alignment, force=force, mirror=mirror)
    write_aligned(
        output, population, together, lambda stems: progress(stems, len(stems), "writing")
    )
    return {
        "subjects": len(together.subjects),
        **shape_options.vertex_counts(together.used),
        **({} if population.sliders is None else {"sliders": len(population.sliders)}),
        **({"mirrored": len(together.mirrored)} if mirror or together.mirrored else {}),
        "align": alignment,
        "mean_size": together.sizes.mean(),
        "most_unusual": together.subjects[together.columns()["distance"].argmax()],
        **status(together.overruled),
        "output": output,
    }
