"""`anamode phantom head`"""

from pathlib import Path

import click

from anamode.cli import options
from anamode.cli.phantom_brain import field_option, noise_option, truth_summary
from anamode.cli.running import Command
from anamode.cli.summary import Summary
from anamode.core.phantom.brain_conditions import Conditions


@click.command("head", cls=Command)
@options.output("Folder for the scans and their truth", folder=True)
@click.option("--voxel-size", type=options.Number(0.5, 4), default=2.0, help="In mm.")
@noise_option
@field_option
@click.option(
    "--tilt", type=options.Number(-45, 45), default=0.0, help="Tip the head back, in degrees."
)
@click.option(
    "--ventricles",
    type=options.Number(0.5, 3),
    default=1.0,
    help="Width of the ventricles, as a multiple of the usual.",
)
@options.seed
def phantom_head(
    output: Path,
    voxel_size: float,
    noise: float,
    field: float,
    tilt: float,
    ventricles: float,
    seed: int,
) -> Summary:
    """Simulate T1 and T2 scans of a whole head, with their truth.

    Each seed draws another head from the atlas of `segment`. Writes t1, t2, mask, truth (1 CSF,
    2 grey matter, 3 white matter) and structures, all as .nii.gz.

    \b
    Example:
      anamode phantom head -o head --tilt 15
    """
    import numpy as np

    from anamode.core.io.atlas import read_atlas
    from anamode.core.io.volumes import Volume, write_volumes
    from anamode.core.phantom.head import simulate_head

    conditions, rng = Conditions(noise, field), np.random.default_rng(seed)
    images, affine = simulate_head(read_atlas(), voxel_size, tilt, ventricles, conditions, rng)
    truth = Volume(images["truth"], affine)
    write_volumes(((output / f"{name}.nii.gz", image) for name, image in images.items()), truth)
    return truth_summary(truth, output)
