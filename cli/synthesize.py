"""`anamode synthesize`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, progress
from anamode.cli.summary import Summary
from anamode.core.errors import about
from anamode.core.io import names

MAX_SHAPES = 100_000


@click.command(cls=Command)
@shape_options.model
@options.output("A folder, or for one shape a mesh", *names.MESH_OUTPUTS, folder=True)
@click.option("--mean", is_flag=True, help="The mean shape.")
@click.option("--mode", type=int, help="Shapes along this mode, counted from 1.")
@click.option(
    "--sd",
    type=options.CommaList(options.Number()),
    help="With --mode: standard deviations from the mean, such as 2 or -3,0,3.  [default: 3]",
)
@click.option("--random", type=click.IntRange(1, MAX_SHAPES), help="This many random shapes.")
@click.option(
    "--format",
    "extension",
    type=click.Choice([suffix[1:] for suffix in names.MESH_OUTPUTS]),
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
    extension: str,
    seed: int,
) -> Summary:
    """Write a model's mean, shapes along a mode, or random shapes.

    \b
    Examples:
      anamode synthesize pca.npz --mean -o mean.vtk
      anamode synthesize pca.npz --mode 2 --sd -3,0,3 -o mode2
      anamode synthesize pca.npz --random 100 -o population
    """
    mean, mode, random = options.one_of(mean=mean, mode=mode, random=random)
    if not mean and mode is None and random is None:
        raise click.UsageError("Give one of --mean, --mode and --random.")
    if mode is None and options.was_typed("sd"):
        raise click.UsageError("--sd goes with --mode.")

    import numpy as np

    from anamode.core.io.meshes import write_meshes
    from anamode.core.io.models import read_model
    from anamode.core.io.tables import write_table

    model = read_model(model_path)
    if random:
        drawn = enumerate(model.random_scores(random, seed), 1)
        scores = {f"random_{n:0{max(len(str(random)), 3)}}": row for n, row in drawn}
    elif mode is not None:
        with about(model_path):
            model.mode(mode)
        axis = np.arange(len(model.modes)) == mode - 1
        scores = {f"mode{mode}_sd{step:+g}": step * axis for step in sd or (3.0,)}
    else:
        scores = {"mean": np.zeros(len(model.modes))}

    is_file = names.suffix(output) in names.MESH_OUTPUTS
    if is_file and len(scores) > 1:
        raise click.UsageError(f"{len(scores)} shapes need a folder as --output, not {output}.")
    write_meshes(
        (output if is_file else output / f"{name}.{extension}", model.instance(row))
        for name, row in progress(scores.items(), len(scores), "shapes")
    )
    if random and not is_file:
        rows = (
            {"subject": name, **shape_options.score_columns(row)} for name, row in scores.items()
        )
        write_table(output / "scores.csv", rows)
    return {"shapes": len(scores), "output": output}
