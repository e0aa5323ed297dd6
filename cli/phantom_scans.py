"""`anamode phantom brain` and `anamode phantom head`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from anamode.cli import options
from anamode.cli.running import Command
from anamode.cli.summary import Summary
from anamode.core.phantom.brain_conditions import MAX_LEVELS, RANGES, Conditions

if TYPE_CHECKING:
    from anamode.core.image.volume import Volume

_IN_RANGE = {name: options.Number(*limits) for name, limits in RANGES.items()}
_TISSUES = ("csf", "gm", "wm")
_DEFAULT_VOXEL_SIZE = 2.0

noise_option = click.option(
    "--noise",
    type=_IN_RANGE["noise"],
    default=Conditions.noise,
    help="Rician, in % of the brightest tissue.",
)
field_option = click.option(
    "--field", type=_IN_RANGE["field"], default=Conditions.field, help="Bias field's span, in %."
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
    type=_IN_RANGE["voxel_size"],
    help=f"Of the synthetic brain, in mm.  [default: {_DEFAULT_VOXEL_SIZE:g}]",
)
@noise_option
@field_option
@click.option("--slice-thickness", type=_IN_RANGE["slice_thickness"], help="Thicker slices, in mm.")
@click.option(
    "--blur", type=_IN_RANGE["blur"], default=Conditions.blur, help="Point spread's FWHM in mm."
)
@click.option(
    "--levels",
    type=click.IntRange(4, MAX_LEVELS),
    help="Grey levels.  [default: about 1000]",
)
@click.option(
    "--deep-grey",
    type=_IN_RANGE["deep_grey"],
    default=Conditions.deep_grey,
    help="How far deep grey matter lies from cortex towards white matter.",
)
@click.option(
    "--texture",
    type=_IN_RANGE["texture"],
    default=Conditions.texture,
    help="Smooth variation within grey and white matter, in %.",
)
@click.option(
    "--csf",
    type=_IN_RANGE["csf"],
    help="Trace the mask tightly: keep only this % of central CSF, and label sulci as grey.",
)
@click.option(
    "--zeros",
    type=_IN_RANGE["zeros"],
    default=Conditions.zeros,
    help="% of the mask's voxels set to 0.",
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

    from anamode.core.phantom import scans

    size = voxel_size or _DEFAULT_VOXEL_SIZE
    return _written(scans.phantom_brain(fractions or (), size, seed, **conditions), output)


@click.command("head", cls=Command)
@options.output("Folder for the scans and their truth", folder=True)
@click.option("--voxel-size", type=_IN_RANGE["voxel_size"], default=2.0, help="In mm.")
@noise_option
@field_option
@click.option("--tilt", type=_IN_RANGE["tilt"], default=0.0, help="Tip the head back, in degrees.")
@click.option(
    "--ventricles",
    type=_IN_RANGE["ventricles"],
    default=1.0,
    help="Width of the ventricles, as a multiple of the usual.",
)
@options.seed
def phantom_head(output: Path, **settings: Any) -> Summary:
    """Simulate T1 and T2 scans of a whole head, with their truth.

    Each seed draws another head from the atlas of `segment`. Writes t1, t2, mask, truth (1 CSF,
    2 grey matter, 3 white matter) and structures, all as .nii.gz.

    \b
    Example:
      anamode phantom head -o head --tilt 15
    """
    from anamode.core.phantom import scans

    return _written(scans.phantom_head(**settings), output)


def _written(volumes: "dict[str, Volume]", output: Path) -> Summary:
    from anamode.core.io.volumes import write_volumes

    truth = volumes["truth"]
    write_volumes(((output / f"{name}.nii.gz", v.data) for name, v in volumes.items()), truth)
    counts = {name: (truth.data == k).sum() for k, name in enumerate(_TISSUES, 1)}
    ml = {name: count * truth.voxel_volume / 1000 for name, count in counts.items()}
    return {"shape": truth.data.shape, "volumes_ml": ml, "output": output}
