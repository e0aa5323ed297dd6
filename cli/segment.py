"""`anamode segment`"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from anamode.cli import options, tissue_outputs
from anamode.cli.running import Command
from anamode.cli.summary import Summary
from anamode.core.io import names


@click.command(cls=Command)
@options.inputs("images", "IMAGE...")
@options.output("Labels: 1 CSF, 2 grey matter, 3 white matter", *names.VOLUME_OUTPUTS)
@click.option(
    "--mask",
    type=options.InputFile(),
    help="Label exactly these voxels.  [default: the inside of the skull]",
)
@click.option(
    "--structures", type=tissue_outputs.VOLUME, help="Write structures, by FreeSurfer's numbers."
)
@click.option("--brain-mask", type=tissue_outputs.VOLUME, help="Write the labelled voxels as 1.")
@tissue_outputs.output_options
@click.option("--atlas", type=options.InputFile(), help="An atlas of your own (.npz).")
def segment(
    images: list[Path],
    mask: Path | None,
    structures: Path | None,
    brain_mask: Path | None,
    atlas: Path | None,
    **paths: Any,
) -> Summary:
    """Label the tissues and structures of an adult head, with an atlas.

    Takes a head or a stripped brain, in any MR contrast. Further images of the same head are
    registered to the first, and all results lie on the first.

    \b
    Example:
      anamode segment t1.nii.gz -o labels.nii.gz --volumes volumes.csv --picture qc.png
    """
    from anamode.core.io.outputs import check_outputs
    from anamode.core.io.volumes import write_volume
    from anamode.core.workflows import heads

    outputs = tissue_outputs.Outputs(**paths)
    check_outputs([*outputs.paths(3), *filter(None, [structures, brain_mask])])
    result = heads.segment(images, mask, atlas)
    first = result.images[0]
    outputs.write(result, first)
    if structures:
        write_volume(structures, result.structures, first)
    if brain_mask:
        write_volume(brain_mask, result.labels > 0, first)
    return {**result.totals(), **asdict(result.quality), "output": outputs.output}
