"""`anamode compare-modes`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, progress
from anamode.cli.summary import Summary
from anamode.core.errors import status
from anamode.core.shape import settings

# The summary's name for each column of summary.csv that it shows.
SUMMARY = {
    "extent": "extent",
    "clusters": "clusters",
    "spread": "spread",
    "spread_by_chance": "chance_spread",
    "assigned_area": "assigned_area_fraction",
    "greatest_likeness": "max_likeness",
    "stability": "stability",
    "held_out_error": "held_out_error",
}


@click.command(cls=Command)
@options.inputs("model_paths", "MODEL.npz...")
@options.output("Folder for report.html, and its tables and pictures", folder=True)
@click.option(
    "--modes",
    type=options.COUNT,
    help=f"How many of each model's first modes to study.  [default: {settings.STUDIED_MODES}]",
)
@click.option(
    "--clusters",
    type=options.CommaList(options.COUNT),
    help="The counts at which to measure spread.  [default: 20,22,...,40]",
)
@shape_options.min_magnitude
@click.option(
    "--subjects",
    type=options.InputFile(),
    help="Input: a text file that lists the training meshes, one a line. Adds held-out error, "
    "stability and intervals.",
)
@click.option(
    "--resamples",
    type=click.IntRange(0, settings.MAX_RESAMPLES),
    default=settings.DEFAULT_RESAMPLES,
    help="With --subjects: resamples for the intervals, which take most of the time; 0 for none.",
)
@click.option(
    "--figures",
    type=click.Choice(["png", "pdf", "svg"]),
    default="png",
    help="Also write the figures in this format.",
)
@shape_options.force
@options.seed
def compare_modes(
    model_paths: list[Path],
    output: Path,
    modes: int | None,
    clusters: tuple[int, ...] | None,
    min_magnitude: float,
    subjects: Path | None,
    resamples: int,
    figures: str,
    force: bool,
    seed: int,
) -> Summary:
    """Compare how interpretable the modes of several models are.

    The models must be of one population. The report opens with its conclusion. It gives each
    mode's extent and clusters, and its spread beside that of random rotations.

    \b
    Example:
      anamode compare-modes pca.npz pfa.npz local.npz -o study
    """
    if subjects is None and options.was_typed("resamples"):
        raise click.UsageError("--resamples needs --subjects, the list of the training meshes.")

    from anamode.core.io.lists import read_path_list
    from anamode.core.io.models import read_model
    from anamode.core.io.names import subject_names
    from anamode.core.shape import comparison
    from anamode.core.shape.clustering.study import COUNTS
    from anamode.core.workflows.comparison import write_comparison

    found = comparison.compare_modes(
        dict(zip(subject_names(model_paths), map(read_model, model_paths), strict=True)),
        shape_options.read_population(read_path_list(subjects)) if subjects else None,
        modes,
        clusters or COUNTS,
        min_magnitude,
        resamples,
        seed,
        force,
        lambda draws: progress(draws, resamples, "resamples"),
    )
    write_comparison(output, found, figures)
    rows = found.tables["summary"]
    return {
        "conclusion": " ".join(found.conclusion),
        "modes": len(found.tables["modes"]) // len(rows),
        **{
            heading: {row["model"]: round(row[key], 4) for row in rows}
            for heading, key in SUMMARY.items()
            if key in rows[0]
        },
        **status(found.overruled),
        "report": output / "report.html",
    }
