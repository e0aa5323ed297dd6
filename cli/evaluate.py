"""`anamode evaluate`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command
from anamode.cli.summary import Summary
from anamode.core.errors import status
from anamode.core.report import PICTURE_SUFFIXES
from anamode.core.shape import settings


@click.command(cls=Command)
@shape_options.meshes
@options.output("A row for each number of modes", ".csv")
@click.option(
    "--plot",
    type=options.Output(*PICTURE_SUFFIXES),
    help="Where to draw the three curves.  [default: the output's name, with .png]",
)
@click.option("--no-plot", is_flag=True, help="Write the table alone.")
@click.option(
    "--modes",
    type=options.COUNT,
    help=f"The greatest number of modes to try.  [default: up to {settings.EVALUATED_MODES}]",
)
@click.option(
    "--samples",
    type=click.IntRange(2, settings.MAX_SAMPLES),
    default=settings.DEFAULT_SAMPLES,
    help="Random shapes for specificity.",
)
@shape_options.align
@shape_options.force
@options.seed
def evaluate(
    meshes: list[Path],
    output: Path,
    plot: Path | None,
    no_plot: bool,
    modes: int | None,
    samples: int,
    align: str,
    force: bool,
    seed: int,
) -> Summary:
    """Measure compactness, generalisation and specificity.

    These judge the correspondence, through PCA models of more and more modes. Errors are RMS
    distances between corresponding vertices, in the meshes' units.

    \b
    Example:
      anamode evaluate femurs/*.vtk -o quality.csv
    """
    plot, no_plot = options.one_of(plot=plot, no_plot=no_plot)

    from anamode.core.io.tables import write_table
    from anamode.core.shape.statistics import evaluation

    population = shape_options.read_aligned(meshes, align, shared=True, force=force)
    found = evaluation.evaluate(population, modes, samples, seed)
    rows = found.rows()
    write_table(output, rows)
    summary = {
        "subjects": found.generalisation.shape[1],
        **shape_options.vertex_counts(population.used),
        **rows[-1],
        **status(population.overruled),
        "output": output,
    }
    if no_plot:
        return summary

    from anamode.core.report.figures import write_picture

    plot = plot or output.with_suffix(".png")
    write_picture(plot, found)
    return {**summary, "plot": plot}
