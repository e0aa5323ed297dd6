"""`anamode phantom brain`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from anamode.cli import options
from anamode.cli.running import Command
from anamode.cli.summary import Summary
from anamode.core.errors import about
from anamode.core.phantom.brain_conditions import Conditions

if TYPE_CHECKING:
    from anamode.core.image.volume import Volume

_PERCENT = options.Number(0, 100)
_TISSUES = ("csf", "gm", "wm")
_DEFAULT_VOXEL_SIZE = 2.0

noise_option = click.option(
    "--noise", type=_PERCENT, default=Conditions.noise, help="Rician, in % of the brightest tissue."
)
field_option = click.option(
    "--field", type=_PERCENT, default=Conditions.field, help="Bias field's span, in %."
)


@click.command("brain", cls=Command)
@options.output("Folder for the scans and their truth", folder=True)
@click.option(
    "--fractions",
    type=options.InputFile(),
    multiple=True,
    help="Your own anatomy: one 4-D image of CSF, grey and white fractions, or this option three "
    "times.  [default: a synthetic brain]",
)
@click.option(
    "--voxel-size",
    type=options.Number(0.25, 8),
    help=f"Of the synthetic brain, in mm.  [default: {_DEFAULT_VOXEL_SIZE:g}]",
)
@noise_option
@field_option
@click.option("--slice-thickness", type=options.POSITIVE, help="Thicker slices, in mm.")
@click.option(
    "--blur", type=options.Number(0, 20), default=Conditions.blur, help="Point spread's FWHM in mm."
)
@click.option("--levels", type=click.IntRange(4, 32767), help="Grey levels.  [default: about 1000]")
@click.option(
    "--deep-grey",
    type=options.Number(0, 1),
    default=Conditions.deep_grey,
    help="How far deep grey matter lies from cortex towards white matter.",
)
@click.option(
    "--texture",
    type=options.Number(0, 20),
    default=Conditions.texture,
    help="Smooth variation within grey and white matter, in %.",
)
@click.option(
    "--csf",
    type=_PERCENT,
    help="Trace the mask tightly: keep only this % of central CSF, and label sulci as grey.",
)
@click.option(
    "--zeros", type=_PERCENT, default=Conditions.zeros, help="% of the mask's voxels set to 0."
)
@options.seed
def phantom_brain(
    output: Path,
    fractions: tuple[Path, ...],
    voxel_size: float | None,
    seed: int,
    **conditions: Any,
) -> Summary:
    """Simulate T1 and T2 scans of a brain, with their truth.

    Writes t1, t2, mask, truth (1 CSF, 2 grey matter, 3 white matter), the true partial volumes
    truth_pve_0 to truth_pve_2, and the true fields t1_bias and t2_bias, all as .nii.gz.

    \b
    Example:
      anamode phantom brain -o brain --noise 5 --field 40
    """
    fractions, voxel_size = options.one_of(fractions=fractions or None, voxel_size=voxel_size)

    import numpy as np

    from anamode.core.image.grids import on_same_grid
    from anamode.core.io.volumes import Volume, read_volume, write_volumes
    from anamode.core.phantom.brain import scan_brain
    from anamode.core.phantom.brain_anatomy import folded_brain
    from anamode.core.phantom.brain_truth import as_fractions

    rng = np.random.default_rng(seed)
    if fractions:
        volumes = [read_volume(path, frames=True) for path in fractions]
        maps = [on_same_grid(volume, volumes[0]) for volume in volumes]
        frames = np.concatenate([data.reshape(*data.shape[:3], -1) for data in maps], axis=3)
        with about(", ".join(map(str, fractions))):
            anatomy, affine = as_fractions(np.moveaxis(frames, 3, 0)), volumes[0].affine
    else:
        anatomy, affine = folded_brain(voxel_size or _DEFAULT_VOXEL_SIZE, rng)
    phantom = scan_brain(anatomy, affine, Conditions(**conditions), rng)

    images = {output / f"{name}.nii.gz": image for name, image in phantom.images().items()}
    truth = Volume(phantom.labels, phantom.affine)
    write_volumes(images.items(), truth)
    return truth_summary(truth, output)


def truth_summary(truth: "Volume", output: Path) -> Summary:
    voxel_ml = truth.voxel_volume / 1000
    volumes = {name: (truth.data == k).sum() * voxel_ml for k, name in enumerate(_TISSUES, 1)}
    return {"shape": truth.data.shape, "volumes_ml": volumes, "output": output}
