"""`anamode synthesize`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, progress
from anamode.cli.summary import Summary
from anamode.core.errors import about
from anamode.core.io import names
from anamode.core.shape import settings

if TYPE_CHECKING:
    from anamode.core.arrays import Floats

SUFFIXES = (*names.MESH_OUTPUTS, ".mrk.json")


@click.command(cls=Command)
@shape_options.model
@options.output("A folder, or for one shape a mesh", *SUFFIXES, folder=True)
@click.option("--mean", is_flag=True, help="The mean shape.")
@click.option("--mode", type=int, help="Shapes along this mode, counted from 1.")
@click.option(
    "--sd",
    type=options.CommaList(options.Number(-settings.MAX_SD, settings.MAX_SD)),
    help="With --mode: standard deviations from the mean, such as 2 or -3,0,3.  [default: 3]",
)
@click.option(
    "--random", type=click.IntRange(1, settings.MAX_SHAPES), help="This many random shapes."
)
@click.option(
    "--scores",
    "table",
    type=options.InputFile(),
    help="Input: make a shape for each row of this table, from its columns mode_1, mode_2, ...",
)
@click.option(
    "--format",
    "extension",
    type=click.Choice([suffix[1:] for suffix in SUFFIXES]),
    default="vtk",
    help="The format of meshes written into a folder.",
)
@options.seed
def synthesize(
    model_path: Path,
    output: Path,
    mean: bool,
    mode: int | None,
    sd: tuple[float, ...] | None,
    random: int | None,
    table: Path | None,
    extension: str,
    seed: int,
) -> Summary:
    """Write a model's mean, shapes along a mode, random shapes, or given scores' shapes.

    \b
    Examples:
      anamode synthesize pca.npz --mean -o mean.vtk
      anamode synthesize pca.npz --mode 2 --sd -3,0,3 -o mode2
      anamode synthesize pca.npz --random 100 -o population
      anamode synthesize pca.npz --scores scores.csv -o shapes
    """
    mean, mode, random, table = options.one_of(mean=mean, mode=mode, random=random, table=table)
    if not mean and mode is None and random is None and table is None:
        raise click.UsageError("Give one of --mean, --mode, --random and --scores.")
    if mode is None and options.was_typed("sd"):
        raise click.UsageError("--sd goes with --mode.")

    import numpy as np

    from anamode.core.io.folders import file_names
    from anamode.core.io.landmarks import write_shapes
    from anamode.core.io.models import read_model
    from anamode.core.io.scores import read_scores

    model = read_model(model_path)
    if random:
        drawn = enumerate(model.random_scores(random, seed), 1)
        scores = {f"random_{n:0{max(len(str(random)), 3)}}": row for n, row in drawn}
    elif table:
        subjects, rows = read_scores(table, len(model.modes))
        scores = dict(zip(file_names(subjects), rows, strict=True))
    elif mode is not None:
        with about(model_path):
            model.mode(mode)
        axis = np.arange(len(model.modes)) == mode - 1
        scores = {f"mode{mode}_sd{step:+g}": step * axis for step in sd or (settings.DEFAULT_SD,)}
    else:
        scores = {"mean": np.zeros(len(model.modes))}

    is_file = names.suffix(output) in SUFFIXES
    if is_file and len(scores) > 1:
        raise click.UsageError(f"{len(scores)} shapes need a folder as --output, not {output}.")
    files = (
        (output if is_file else output / f"{name}.{extension}", model.instance(row))
        for name, row in progress(scores.items(), len(scores), "shapes")
    )
    write_shapes(files, model.labels)
    if random and not is_file:
        _list_shapes(output / "scores.csv", scores, r"random_\d+")
    elif table and not is_file:
        _list_shapes(output / "synthesized.csv", scores, ".+")
    return {"shapes": len(scores), "output": output}


def _list_shapes(table: Path, scores: "dict[str, Floats]", pattern: str) -> None:
    """Write the folder's table, and remove the shapes of an earlier one that it no longer lists."""
    from anamode.core.io.folders import earlier_rows, remove_earlier
    from anamode.core.io.tables import as_text, write_table
    from anamode.core.shape.projection import score_columns

    rows = [{"subject": name, **score_columns(row)} for name, row in scores.items()]
    current = {tuple(map(as_text, row.values())) for row in rows}
    earlier = earlier_rows(table, "subject", "mode_1")
    stale = (row["subject"] for row in earlier if tuple(map(str, row.values())) not in current)
    remove_earlier(table, (name for name in stale if re.fullmatch(pattern, name)), SUFFIXES)
    write_table(table, rows)
