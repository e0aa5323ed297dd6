"""`anamode spectral-ss`, `spectral-nystrom` and `spectral-exact`"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from anamode.cli import options
from anamode.cli.running import Command, provenance
from anamode.cli.summary import Summary
from anamode.core.errors import about
from anamode.core.io import names
from anamode.core.tissue.settings import DEFAULT_SAMPLES, MOST_CLASSES, Method, Settings

if TYPE_CHECKING:
    from anamode.core.arrays import Array
    from anamode.core.io.volumes import Volume
    from anamode.core.tissue.classification import TissueMap

_VOLUME = options.Output(*names.VOLUME_OUTPUTS)
_SAMPLES_HELP = {"ss": "Random partners for each voxel.", "nystrom": "Random landmark voxels."}
_OPTIONS = (
    options.inputs("images", "IMAGE..."),
    click.option(
        "--mask",
        type=options.InputFile(),
        help="Voxels to classify.  [default: where the first image is finite and not 0]",
    ),
    options.output("Labels, numbered by intensity in the first image", *names.VOLUME_OUTPUTS),
    click.option(
        "--classes",
        type=click.IntRange(2, MOST_CLASSES),
        default=Settings.classes,
        help="Tissue classes.",
    ),
    click.option(
        "--plain",
        is_flag=True,
        help="The paper's method alone: no bias correction or spatial step.",
    ),
    click.option(
        "--width",
        type=options.CommaList(options.POSITIVE),
        metavar="P[,P...]",
        help="Similarity width in intensity units, for all images or for each.  "
        "[default: from each image's standard deviation]",
    ),
    click.option(
        "--width-fraction",
        type=options.POSITIVE,
        metavar="Q",
        help="Similarity width as a multiple of each image's mean intensity.",
    ),
    click.option(
        "--laplacian",
        type=click.Choice(["normalised", "unnormalised"]),
        default=Settings.laplacian,
        help="The paper's is the unnormalised one.",
    ),
    click.option(
        "--restarts", type=options.COUNT, default=Settings.restarts, help="Starts of k-means."
    ),
    click.option(
        "--pve",
        type=click.Path(path_type=Path, readable=False),
        metavar="PREFIX",
        help="Write partial-volume maps as PREFIX_pve_0.nii.gz, PREFIX_pve_1.nii.gz, ...",
    ),
    click.option("--bias", type=_VOLUME, help="Write the bias field, a frame for each image."),
    click.option("--corrected", type=_VOLUME, help="Write the images divided by their fields."),
    click.option(
        "--volumes", type=options.Output(".csv"), help="Write tissue volumes in ml (.csv)."
    ),
    click.option("--picture", type=options.Output(".png"), help="Draw labels over slices (.png)."),
    click.option(
        "--features", type=options.Output(".npz"), help="Write the spectral features (.npz)."
    ),
    options.seed,
)


@dataclass(frozen=True)
class _Outputs:
    output: Path
    pve: Path | None
    bias: Path | None
    corrected: Path | None
    volumes: Path | None
    picture: Path | None
    features: Path | None

    def pve_paths(self, classes: int) -> list[Path]:
        return [Path(f"{self.pve}_pve_{n}.nii.gz") for n in range(classes)] if self.pve else []


def _spectral_command(method: Method) -> Callable[[Callable[..., Summary]], click.Command]:
    def decorate(function: Callable[..., Summary]) -> click.Command:
        decorators = list(_OPTIONS)
        if method in _SAMPLES_HELP:
            samples = click.option(
                "--samples",
                type=options.COUNT,
                default=DEFAULT_SAMPLES[method],
                help=_SAMPLES_HELP[method],
            )
            decorators.insert(4, samples)
        for decorator in reversed(decorators):
            function = decorator(function)
        return click.command(cls=Command)(function)

    return decorate


@_spectral_command("ss")
def spectral_ss(**arguments: Any) -> Summary:
    """Classify tissue on a sparse, randomly sampled graph.

    Takes one or more registered images of a brain. For a T1, the labels are 1 CSF, 2 grey matter
    and 3 white matter.

    \b
    Example:
      anamode spectral-ss t1.nii.gz t2.nii.gz --mask mask.nii.gz -o labels.nii.gz
    """
    return _run("ss", **arguments)


@_spectral_command("nystrom")
def spectral_nystrom(**arguments: Any) -> Summary:
    """Classify tissue by the Nyström extension from random landmarks.

    Takes one or more registered images of a brain. For a T1, the labels are 1 CSF, 2 grey matter
    and 3 white matter.

    \b
    Example:
      anamode spectral-nystrom t1.nii.gz -o labels.nii.gz --volumes volumes.csv --picture qc.png
    """
    return _run("nystrom", **arguments)


@_spectral_command("exact")
def spectral_exact(**arguments: Any) -> Summary:
    """Classify tissue on the full graph, solved through intensity cells.

    Takes one or more registered images of a brain. For a T1, the labels are 1 CSF, 2 grey matter
    and 3 white matter.

    \b
    Example:
      anamode spectral-exact t1.nii.gz -o labels.nii.gz --pve subject
    """
    return _run("exact", **arguments)


def _run(
    method: Method,
    images: list[Path],
    mask: Path | None,
    width: tuple[float, ...] | None,
    width_fraction: float | None,
    **rest: Any,
) -> Summary:
    width, width_fraction = options.one_of(width=width, width_fraction=width_fraction)
    outputs = _Outputs(**{field.name: rest.pop(field.name) for field in fields(_Outputs)})
    settings = Settings(method, widths=width, width_fraction=width_fraction, **rest)
    if width and len(width) not in (1, len(images)):
        raise click.UsageError(
            f"--width has {len(width)} values for {len(images)} image(s); give one, or one each."
        )
    if settings.plain and (outputs.bias or outputs.corrected):
        raise click.UsageError("--plain fits no field, so it has no --bias or --corrected.")

    from anamode.core.io.outputs import check_outputs
    from anamode.core.tissue.classification import classify_tissue

    if outputs.pve:
        others = [path for name, path in vars(outputs).items() if path and name != "pve"]
        check_outputs(
            outputs.pve_paths(settings.classes) + others, [*images, *filter(None, [mask])]
        )
    first, channels, inside = _read(images, mask)
    with about(", ".join(map(str, images)) + (f" with mask {mask}" if mask else "")):
        result = classify_tissue(
            channels, inside, first.voxel_size, settings, keep_features=bool(outputs.features)
        )
    _write(outputs, result, first, channels)
    return {
        "voxels": int(result.voxel_counts.sum()),
        "classes": settings.classes,
        "volumes_ml": result.voxel_counts * result.voxel_ml,
        "intensities": result.model.centres.T.squeeze(),
        "widths": result.clustering.widths,
        "eigenvalues": result.clustering.embedding.eigenvalues,
        **({"residual": result.clustering.embedding.residual} if method == "ss" else {}),
        **({"noise": [channel.noise for channel in result.channels]} if result.channels else {}),
        "output": outputs.output,
    }


def _read(images: list[Path], mask: Path | None) -> tuple[Volume, list[Array], Array | None]:
    """The first image, all images on its grid, and the mask on that grid."""
    from anamode.core.io.grids import channel_on_grid, on_same_grid
    from anamode.core.io.volumes import read_volume

    first = read_volume(images[0])
    inside = on_same_grid(read_volume(mask), first) > 0 if mask else None
    channels = [first.data]
    for path in images[1:]:
        foreground = abs(first.data) > 0 if inside is None else inside
        channels.append(channel_on_grid(read_volume(path), first, foreground, masked=bool(mask)))
    return first, channels, inside


def _write(outputs: _Outputs, result: TissueMap, first: Volume, channels: list[Array]) -> None:
    import numpy as np

    from anamode.core.io.volumes import write_volume

    def write_frames(path: Path, frames: list[Array]) -> None:
        write_volume(path, frames[0] if len(frames) == 1 else np.stack(frames, axis=-1), first)

    write_volume(outputs.output, result.labels, first)
    for number, path in enumerate(outputs.pve_paths(len(result.voxel_counts))):
        write_volume(path, result.region.scatter(result.fractions[number]), first)
    if outputs.bias:
        write_frames(outputs.bias, [result.bias(n) for n in range(len(channels))])
    if outputs.corrected:
        write_frames(outputs.corrected, [result.corrected(c, n) for n, c in enumerate(channels)])
    if outputs.volumes:
        from anamode.core.io.tables import write_table

        write_table(outputs.volumes, result.volumes())
    if outputs.features:
        from anamode.core.io.archives import write_archive

        arrays = {
            "features": result.features(),
            "eigenvalues": result.clustering.embedding.eigenvalues,
            "mask": result.labels > 0,
            "affine": first.affine,
        }
        write_archive(outputs.features, "features", arrays, provenance())
    if outputs.picture:
        from anamode.core.io.outputs import write_bytes
        from anamode.core.report.slices import draw_slices

        volumes = enumerate(result.voxel_counts * result.voxel_ml, 1)
        captions = [f"class {number}: {volume:,.1f} ml" for number, volume in volumes]
        title = Path(first.name).name
        picture = draw_slices(first.data, result.labels, first.affine, captions, title)
        write_bytes(outputs.picture, picture)
