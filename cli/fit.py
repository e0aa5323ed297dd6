"""`anamode fit-pca` and `anamode fit-pfa`"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, provenance
from anamode.cli.summary import Summary
from anamode.core.shape import settings

if TYPE_CHECKING:
    from anamode.core.shape.model import ShapeModel


def fit_options(rotation: str) -> Callable[[options.Function], options.Function]:
    def decorate(function: options.Function) -> options.Function:
        for option in (
            options.seed,
            shape_options.faces,
            click.option(
                "--scores", type=options.Output(".csv"), help="Also write each subject's scores."
            ),
            click.option(
                "--rotation",
                type=click.Choice(settings.ROTATIONS),
                default=rotation,
                help="varimax seeks sparse modes; coherent seeks modes of even direction.",
            ),
            shape_options.align,
        ):
            function = option(function)
        return function

    return decorate


@click.command(cls=Command)
@shape_options.meshes
@options.output("The model", ".npz")
@click.option(
    "--modes", type=options.COUNT, help="Modes to keep.  [default: all that are not zero]"
)
@click.option(
    "--variance",
    type=options.Number(0, 1, min_open=True),
    help="Keep enough modes for this share of the variance, such as 0.95.",
)
@fit_options(rotation=settings.PCA_ROTATION)
def fit_pca(
    meshes: list[Path],
    output: Path,
    modes: int | None,
    variance: float | None,
    align: str,
    rotation: str,
    scores: Path | None,
    faces: Path | None,
    seed: int,
) -> Summary:
    """Fit a PCA model to meshes in correspondence, or to landmarks.

    \b
    Example:
      anamode fit-pca femurs/*.vtk -o pca.npz --variance 0.95 --scores scores.csv
    """
    modes, variance = options.one_of(modes=modes, variance=variance)

    from anamode.core.shape import fitting

    population = shape_options.read_aligned(meshes, align, faces)
    return _store(fitting.fit_pca(population, modes, variance, rotation, seed), output, scores)


@click.command(cls=Command)
@shape_options.meshes
@options.output("The model", ".npz")
@click.option(
    "--modes", type=options.COUNT, default=settings.DEFAULT_FACTORS, help="Factors to fit."
)
@fit_options(rotation=settings.PFA_ROTATION)
def fit_pfa(
    meshes: list[Path],
    output: Path,
    modes: int,
    align: str,
    rotation: str,
    scores: Path | None,
    faces: Path | None,
    seed: int,
) -> Summary:
    """Fit a rotated factor model to meshes in correspondence, or to landmarks.

    \b
    Example:
      anamode fit-pfa femurs/*.vtk -o pfa.npz --modes 5
    """
    from anamode.core.shape import fitting

    population = shape_options.read_aligned(meshes, align, faces)
    model, factors = fitting.fit_pfa(population, modes, rotation, seed)
    return {
        **_store(model, output, scores),
        "log_likelihood": factors.log_likelihood,
        "steps": factors.steps,
        "floored_uniquenesses": factors.floored,
    }


def _store(model: "ShapeModel", output: Path, scores: Path | None) -> Summary:
    from anamode.core.io.models import write_model
    from anamode.core.io.scores import score_columns
    from anamode.core.io.tables import write_table

    write_model(output, model, provenance())
    if scores:
        rows = zip(model.subjects, model.scores.tolist(), strict=True)
        write_table(scores, ({"subject": s, **score_columns(row)} for s, row in rows))
    explained = model.explained
    return {
        "subjects": len(model.subjects),
        **shape_options.vertex_counts(model.used),
        "modes": len(model.modes),
        "align": model.align,
        "rotation": model.rotation,
        "variance_explained": explained.sum(),
        "variance_by_mode": explained,
        "output": output,
    }
