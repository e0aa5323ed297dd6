"""`anamode evaluate`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, hush_matplotlib
from anamode.cli.summary import Summary
from anamode.core.shape import settings


@click.command(cls=Command)
@shape_options.meshes
@options.output("A row for each number of modes", ".csv")
@click.option(
    "--plot",
    type=options.Output(".png", ".pdf", ".svg"),
    help="Where to draw the three curves.  [default: the output's name, with .png]",
)
@click.option("--no-plot", is_flag=True, help="Write the table alone.")
@click.option(
    "--modes",
    type=options.COUNT,
    help=f"The most modes to try.  [default: up to {settings.EVALUATED_MODES}]",
)
@click.option(
    "--samples",
    type=click.IntRange(2, settings.MAX_SAMPLES),
    default=settings.DEFAULT_SAMPLES,
    help="Random shapes for specificity.",
)
@shape_options.align
@options.seed
def evaluate(
    meshes: list[Path],
    output: Path,
    plot: Path | None,
    no_plot: bool,
    modes: int | None,
    samples: int,
    align: str,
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

    from anamode.core.io.outputs import write_bytes
    from anamode.core.io.tables import write_table
    from anamode.core.shape.statistics import evaluation

    population = shape_options.read_aligned(meshes, align, shared=True)
    found = evaluation.evaluate(population, modes, samples, seed)
    rows = [
        {
            "modes": index + 1,
            "compactness": compactness,
            "generalisation": found.generalisation[index].mean(),
            "generalisation_sd": found.generalisation[index].std(ddof=1),
            "specificity": found.specificity[index].mean(),
            "specificity_sd": found.specificity[index].std(ddof=1),
        }
        for index, compactness in enumerate(found.compactness)
    ]
    write_table(output, rows)
    summary = {
        "subjects": found.generalisation.shape[1],
        **shape_options.vertex_counts(population.used),
        **rows[-1],
        "output": output,
    }
    if no_plot:
        return summary

    hush_matplotlib()
    from anamode.core.report.evaluation_chart import quality_plot

    plot = plot or output.with_suffix(".png")
    write_bytes(plot, quality_plot(found, plot.suffix[1:].lower()))
    return {**summary, "plot": plot}
