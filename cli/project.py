"""`anamode project`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command
from anamode.cli.summary import Summary
from anamode.core.errors import status


@click.command(cls=Command)
@shape_options.model
@shape_options.meshes
@options.output("Each shape's scores, residual and Mahalanobis distance", ".csv")
@click.option(
    "--fitted",
    type=options.Output(folder=True),
    help="Also write the model's copy of each shape, overlaying it, into this folder.",
)
@shape_options.force
def project(
    model_path: Path, meshes: list[Path], output: Path, fitted: Path | None, force: bool
) -> Summary:
    """Score new shapes in a model.

    The meshes must be in correspondence with the model, in any pose. A large residual means a
    shape that the modes can't make; a large Mahalanobis distance, one that is rare.

    \b
    Example:
      anamode project pca.npz new/*.vtk -o scores.csv --fitted fitted
    """
    from statistics import fmean

    from anamode.core.io.models import read_model
    from anamode.core.io.population import write_fitted
    from anamode.core.io.tables import write_table
    from anamode.core.shape.model import projections

    model, population = read_model(model_path), shape_options.read_population(meshes)
    results = projections(model, population, force)
    if fitted:
        results = write_fitted(fitted, population, model.labels, results)
    rows, overruled = zip(*((result.row(), result.overruled) for result in results), strict=True)
    write_table(output, rows)
    return {
        "subjects": len(rows),
        "mean_residual": fmean(row["residual"] for row in rows),
        "worst_fitted": max(rows, key=lambda row: row["residual"])["subject"],
        "most_unusual": max(rows, key=lambda row: row["mahalanobis"])["subject"],
        **status(overruled),
        "output": output,
    }
