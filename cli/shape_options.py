"""Options and reading shared by the commands that take meshes in correspondence."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from anamode.cli import options
from anamode.cli.running import progress

if TYPE_CHECKING:
    from anamode.core.shape.population import Aligned, Population

meshes = options.inputs("meshes", "MESH...")
model = click.argument("model_path", metavar="MODEL.npz", type=options.InputFile())
align = click.option(
    "--align",
    type=click.Choice(["rigid", "similarity", "none"]),
    default="rigid",
    help="Take out pose, pose and size, or nothing.",
)
faces = click.option(
    "--faces", type=options.InputFile(), help="A mesh that lends its faces to point lists."
)
min_magnitude = click.option(
    "--min-magnitude",
    type=options.Number(0, 1),
    default=0.1,
    help="Leave out triangles that move by less than this share of the longest vector.",
)


def read_population(paths: Sequence[Path], faces: Path | None = None) -> "Population":
    from anamode.core.io import population
    from anamode.core.io.meshes import read_meshes

    return population.read_population(
        paths, faces, progress(read_meshes(paths), len(paths), "reading")
    )


def read_aligned(paths: Sequence[Path], align: str, faces: Path | None = None) -> "Aligned":
    from anamode.core.shape.population import aligned

    return aligned(read_population(paths, faces), align, overwrite=True)


def score_columns(scores: Sequence[float]) -> dict[str, float]:
    return {f"mode_{number}": score for number, score in enumerate(scores, 1)}
