"""`anamode compare-modes`"""

from pathlib import Path
from typing import cast

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, Summary, progress
from anamode.core.errors import AnamodeError, warn

SUMMARY = {
    "spread": "spread",
    "assigned_area": "assigned_area_fraction",
    "greatest_likeness": "max_likeness",
}


@click.command(cls=Command)
@options.inputs("model_paths", "MODEL.npz...")
@options.output("Folder for report.html, and its tables and pictures", folder=True)
@click.option("--modes", type=options.COUNT, help="Study each model's first so many.  [default: 5]")
@click.option(
    "--clusters",
    type=options.CommaList(options.COUNT),
    help="The counts at which to measure spread.  [default: 20,22,...,40]",
)
@shape_options.min_magnitude
@click.option(
    "--subjects",
    type=options.InputFile(),
    help="A list of the training meshes, one a line. Adds intervals from resampling them.",
)
@click.option("--resamples", type=click.IntRange(2, 10_000), default=100, help="With --subjects.")
@options.seed
def compare_modes(
    model_paths: list[Path],
    output: Path,
    modes: int | None,
    clusters: tuple[int, ...] | None,
    min_magnitude: float,
    subjects: Path | None,
    resamples: int,
    seed: int,
) -> Summary:
    """Compare how interpretable the modes of several models are.

    This is the shape paper's whole study, for models of one population.

    \b
    Example:
      anamode compare-modes pca.npz pfa.npz -o study
    """
    if subjects is None and options.was_typed("resamples"):
        raise click.UsageError("--resamples needs --subjects, the list of the training meshes.")

    from dataclasses import replace

    import numpy as np

    from anamode.core.io.lists import read_path_list
    from anamode.core.io.models import read_model
    from anamode.core.io.names import subject_names
    from anamode.core.io.outputs import write_bytes
    from anamode.core.io.tables import write_table
    from anamode.core.report.study_charts import gamma_chart, spread_chart
    from anamode.core.report.study_page import study_page
    from anamode.core.report.study_surfaces import cluster_picture, magnitude_picture
    from anamode.core.report.study_tables import study_tables
    from anamode.core.shape import study
    from anamode.core.shape.population import aligned
    from anamode.core.workers import process_stream

    models = {str(path): read_model(path) for path in model_paths}
    modes, counts = study.modes_in_common(models, modes), sorted(set(clusters or study.COUNTS))
    populations = {}
    if subjects:
        population = shape_options.read_population(read_path_list(subjects))
        for path, model in models.items():
            if population.shapes.shape != (len(model.subjects), *model.mean.shape):
                raise AnamodeError(
                    f"{subjects} does not list the meshes that {path} was fitted to."
                )
            populations[model.align] = aligned(replace(population, faces=model.faces), model.align)

    studies = study.study(
        dict(zip(subject_names(model_paths), models.values(), strict=True)),
        modes,
        counts,
        min_magnitude,
    )
    for path, found in zip(models, studies.values(), strict=True):
        for number, mode in enumerate(found.modes, 1):
            if list(mode.counts) != counts:
                warn(
                    f"{path}: mode {number} can't be cut into {counts[0]} to {counts[-1]} "
                    f"connected clusters; its spread is for {mode.counts[0]} to {mode.counts[-1]}."
                )
    method = (
        f"Modes 1 to {modes} of each model were cut into {counts[0]} to {counts[-1]} "
        f"connected clusters of like direction, leaving out triangles that move by under "
        f"{min_magnitude:.0%} of the longest vector."
    )
    resampled = None
    if subjects:
        draws = study.resampled_spreads(
            studies, populations, resamples, counts, min_magnitude, seed
        )
        resampled = np.array(list(progress(draws, resamples, "resamples")))
        method += (
            f" Brackets are 95% intervals from {resamples} bootstrap resamples of the subjects."
        )

    tables = study_tables(studies, resampled)
    painters = {
        "gamma": gamma_chart,
        "spread": spread_chart,
        "magnitude": magnitude_picture,
        "clusters": cluster_picture,
    }
    drawn = process_stream(lambda paint: paint(studies), list(painters.values()))
    pictures = dict(zip(painters, drawn, strict=True))
    for name, rows in tables.items():
        write_table(output / f"{name}.csv", rows)
    for name, picture in pictures.items():
        write_bytes(output / f"{name}.png", picture)
    write_bytes(output / "report.html", study_page(tables, pictures, method))
    summary = {
        heading: {
            row["model"]: round(cast(float, row[key]), 4) for row in tables["summary"] if key in row
        }
        for heading, key in SUMMARY.items()
    }
    return {"modes": modes, **summary, "report": output / "report.html"}
