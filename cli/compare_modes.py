"""`anamode compare-modes`"""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, hush_matplotlib, progress
from anamode.cli.summary import Summary
from anamode.core.errors import AnamodeError, warn
from anamode.core.shape.settings import STUDIED_MODES

if TYPE_CHECKING:
    from anamode.core.shape.model import ShapeModel
    from anamode.core.shape.population import Aligned

SUMMARY = {
    "spread": "spread",
    "assigned_area": "assigned_area_fraction",
    "greatest_likeness": "max_likeness",
}
# A study of one model, or of one mode, has none to replace an earlier study's.
OPTIONAL_TABLES = {
    "differences.csv": ("model", "against", "spread_change"),
    "likeness.csv": ("model", "other_mode", "likeness"),
}


@click.command(cls=Command)
@options.inputs("model_paths", "MODEL.npz...")
@options.output("Folder for report.html, and its tables and pictures", folder=True)
@click.option(
    "--modes",
    type=options.COUNT,
    help=f"Study each model's first so many.  [default: {STUDIED_MODES}]",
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

    hush_matplotlib()
    import numpy as np

    from anamode.core.io.folders import earlier_rows
    from anamode.core.io.models import read_model
    from anamode.core.io.names import subject_names
    from anamode.core.io.outputs import remove, write_bytes
    from anamode.core.io.tables import write_table
    from anamode.core.report.study_page import study_files
    from anamode.core.report.study_tables import study_tables
    from anamode.core.shape.clustering import study

    models = {str(path): read_model(path) for path in model_paths}
    modes, counts = study.modes_in_common(models, modes), sorted(set(clusters or study.COUNTS))
    populations = _training_sets(subjects, models) if subjects else {}
    named = dict(zip(subject_names(model_paths), models.values(), strict=True))
    studies = study.study(named, modes, counts, min_magnitude)
    resampled = None
    if populations:
        draws = study.resampled_spreads(
            studies, populations, resamples, counts, min_magnitude, seed
        )
        resampled = np.array(list(progress(draws, resamples, "resamples")))

    tables = study_tables(studies, resampled)
    for name, titles in OPTIONAL_TABLES.items():
        if earlier_rows(output / name, *titles):
            remove(output / name)
    for name, rows in tables.items():
        write_table(output / f"{name}.csv", rows)
    files = study_files(studies, tables, counts, min_magnitude, resamples if populations else 0)
    for name, content in files.items():
        write_bytes(output / name, content)
    for exception in study.exceptions(studies, counts):
        warn(exception)
    summary = {
        heading: {
            row["model"]: round(cast(float, row[key]), 4) for row in tables["summary"] if key in row
        }
        for heading, key in SUMMARY.items()
    }
    return {"modes": modes, **summary, "report": output / "report.html"}


def _training_sets(listing: Path, models: "dict[str, ShapeModel]") -> "dict[str, Aligned]":
    """The listed meshes under each alignment that a model uses."""
    from dataclasses import replace

    from anamode.core.io.lists import read_path_list
    from anamode.core.shape.population import aligned

    population = shape_options.read_population(read_path_list(listing))
    for path, model in models.items():
        same_vertices = population.shapes.shape[1:] == model.mean.shape
        if not same_vertices or sorted(population.subjects) != sorted(model.subjects):
            raise AnamodeError(f"{listing} does not list the meshes that {path} was fitted to.")
    faces = {model.align: model.faces for model in models.values()}
    return {align: aligned(replace(population, faces=faces[align]), align) for align in faces}
