"""`anamode project`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command
from anamode.cli.summary import Summary


@click.command(cls=Command)
@shape_options.model
@shape_options.meshes
@options.output("Each shape's scores, residual and Mahalanobis distance", ".csv")
@click.option(
    "--fitted",
    type=options.Output(folder=True),
    help="Also write the model's copy of each shape, overlaying it, into this folder.",
)
def project(model_path: Path, meshes: list[Path], output: Path, fitted: Path | None) -> Summary:
    """Score new shapes in a model.

    The meshes must be in correspondence with the model, in any pose. A large residual means a
    shape that the modes can't make; a large Mahalanobis distance, one that is rare.

    \b
    Example:
      anamode project pca.npz new/*.vtk -o scores.csv --fitted fitted
    """
    import numpy as np

    from anamode.core.io.models import read_model
    from anamode.core.io.population import write_fitted
    from anamode.core.io.scores import score_columns
    from anamode.core.io.tables import write_table
    from anamode.core.shape import projection

    model, population = read_model(model_path), shape_options.read_population(meshes)
    results = projection.project(model, population)
    if fitted:
        results = write_fitted(fitted, population, model.labels, results)
    subjects, rows, residuals, distances = population.subjects, [], [], []
    for subject, result in zip(subjects, results, strict=True):
        residuals.append(result.residual)
        distances.append(result.mahalanobis)
        rows.append(
            {
                "subject": subject,
                **score_columns(result.scores.tolist()),
                "residual": residuals[-1],
                "max_residual": result.residuals.max(),
                "mahalanobis": distances[-1],
            }
        )
    write_table(output, rows)
    return {
        "subjects": len(subjects),
        "mean_residual": np.mean(residuals),
        "worst_fitted": subjects[np.argmax(residuals)],
        "most_unusual": subjects[np.argmax(distances)],
        "output": output,
    }
