"""The options that the three spectral commands share."""

from collections.abc import Callable

import click

from anamode.cli import options
from anamode.cli.running import Command
from anamode.cli.summary import Summary
from anamode.cli.tissue_outputs import output_options
from anamode.core.io import names
from anamode.core.tissue.settings import (
    DEFAULT_SAMPLES,
    MOST_CLASSES,
    MOST_RESTARTS,
    Method,
    Settings,
)

_SAMPLES_HELP = {"ss": "Random partners for each voxel.", "nystrom": "Random landmark voxels."}
_OPTIONS = (
    options.inputs("images", "IMAGE..."),
    click.option(
        "--mask",
        type=options.InputFile(),
        help="Voxels to classify.  [default: where the first image is finite and not 0]",
    ),
    options.output("Labels", *names.VOLUME_OUTPUTS),
    click.option(
        "--classes",
        type=click.IntRange(2, MOST_CLASSES),
        default=Settings.classes,
        help="How many classes to find.",
    ),
    click.option(
        "--plain",
        is_flag=True,
        help="The paper's method alone: no bias correction, denoising, weights or fitted model.",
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
        "--restarts",
        type=click.IntRange(1, MOST_RESTARTS),
        default=Settings.restarts,
        help="Starts of k-means.",
    ),
    output_options,
    click.option(
        "--features", type=options.Output(".npz"), help="Write the spectral features (.npz)."
    ),
    click.option(
        "--force",
        is_flag=True,
        help="Classify a head with its skull, or an image whose classes are not distinct. The "
        "result is marked as one to check.",
    ),
    options.seed,
)


def spectral_command(method: Method) -> Callable[[Callable[..., Summary]], click.Command]:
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
