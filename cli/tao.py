"""`anamode tao`"""

import math
from pathlib import Path

import click

from anamode.cli import options
from anamode.cli.running import Command, progress
from anamode.cli.summary import Answer
from anamode.core.errors import AnamodeError


@click.command(cls=Command)
@options.inputs("images", "A B [A2 B2 ...]")
@click.option(
    "--labels",
    type=options.LABELS,
    help="Labels to score, such as 1,2,3, or segments' names.  [default: all but 0]",
)
@click.option(
    "--weights",
    type=click.Choice(["volume", "equal", "inverse-volume"]),
    default="volume",
    help="How much each label counts.",
)
@click.option("--form", type=click.Choice(["dice", "tanimoto"]), default="dice", help="The index.")
@click.option("--per-label", is_flag=True, help="Print a line for each label, then the total.")
def tao(
    images: list[Path],
    labels: tuple[int | str, ...] | None,
    weights: str,
    form: str,
    per_label: bool,
) -> Answer:
    """Score the overlap of label maps or fuzzy maps.

    Prints the total accumulated overlap over all labels and pairs, from 0 to 1. An image of
    fractions is a fuzzy map of label 1; a 4-D one has a frame for each label.

    \b
    Example:
      anamode tao labels.nii.gz truth.nii.gz --per-label
    """
    if len(images) % 2:
        raise click.UsageError(f"Images are scored in pairs, and {len(images)} is an odd number.")

    from anamode.core.tissue.overlap import pair_overlaps, total_overlap
    from anamode.core.workers import process_stream

    files = list(zip(images[::2], images[1::2], strict=True))
    found = process_stream(lambda pair: pair_overlaps(*pair, labels), files)
    pairs = list(progress(found, len(files), "pairs"))
    total = total_overlap(pairs, labels, weights, form)
    if math.isnan(total):
        wanted = f"label {' or '.join(map(str, labels))}" if labels else "a label other than 0"
        raise AnamodeError(f"The overlap is undefined: none of the images has {wanted}.")
    listed = labels or sorted({label for pair in pairs for label in pair})
    each = {label: total_overlap(pairs, [label], weights, form) for label in listed}
    lines = [f"{k}\t{'undefined' if math.isnan(v) else f'{v:.6f}'}" for k, v in each.items()]
    text = "\n".join([*lines, f"total\t{total:.6f}"]) if per_label else f"{total:.6f}"
    summary = {"tao": total, "form": form, "weights": weights, "pairs": len(pairs)}
    return {**summary, "per_label": each}, text
