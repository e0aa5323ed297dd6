"""`anamode phantom femurs`"""

from pathlib import Path

import click

from anamode.cli import options
from anamode.cli.running import Command, progress, provenance
from anamode.cli.summary import Summary


@click.command("femurs", cls=Command)
@options.output("The folder to fill", folder=True)
@click.option("--subjects", type=click.IntRange(1, 100_000), default=24, help="How many bones.")
@click.option(
    "--vertices", type=click.IntRange(500, 2_000_000), default=4000, help="About this many each."
)
@click.option(
    "--noise", type=options.Number(0, 100), default=0.1, help="Each coordinate's noise, in mm."
)
@click.option("--volumes", is_flag=True, help="Write label volumes instead of meshes.")
@click.option(
    "--voxel-size", type=options.Number(0.1, 10), default=1.5, help="With --volumes, in mm."
)
@options.seed
def phantom_femurs(
    output: Path,
    subjects: int,
    vertices: int,
    noise: float,
    volumes: bool,
    voxel_size: float,
    seed: int,
) -> Summary:
    """Simulate femur-like bones with planted modes.

    The bones are in correspondence, each in a random pose. truth.npz is the model that made
    them, and subjects.csv puts them in two groups that differ in the trochanter's height.

    \b
    Example:
      anamode phantom femurs -o femurs --subjects 30
    """
    from anamode.core.io.meshes import write_meshes
    from anamode.core.io.models import write_model
    from anamode.core.io.tables import write_table
    from anamode.core.phantom import femurs
    from anamode.core.resources import thread_stream

    bones = femurs.phantom_femurs(subjects, vertices, noise, seed)
    numbers, names = range(subjects), bones.truth.subjects
    if volumes:
        from anamode.core.io.volumes import write_volume

        grids = thread_stream(lambda n: bones.volume(n, voxel_size), numbers)
        for name, grid in zip(names, progress(grids, subjects, "bones"), strict=True):
            write_volume(output / f"{name}.nii.gz", grid.data, grid)
    else:
        write_meshes(
            (output / f"{names[n]}.vtk", bones.posed(n))
            for n in progress(numbers, subjects, "bones")
        )
    write_model(output / "truth.npz", bones.truth, provenance())
    write_table(output / "subjects.csv", bones.table)
    return {
        "subjects": subjects,
        "vertices": len(bones.truth.mean),
        "planted_modes": dict(enumerate(femurs.MODE_NAMES, 1)),
        "output": output,
    }
