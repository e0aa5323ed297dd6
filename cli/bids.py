"""`anamode bids`"""

from pathlib import Path

import click

from anamode import __version__
from anamode.cli import options
from anamode.cli.running import Command, progress
from anamode.cli.summary import Summary
from anamode.core.errors import AnamodeError
from anamode.core.io.names import BIDS_CONTRASTS

LABEL_FLAGS = ("--participant-label", "--participant_label")


class BidsCommand(Command):
    """As in every BIDS App, one `--participant-label` takes all the words up to the next option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        among_labels = False
        for word in args:
            if word.startswith("-"):
                among_labels = word.partition("=")[0] in LABEL_FLAGS
            elif among_labels and words[-1] not in LABEL_FLAGS:
                words.append(LABEL_FLAGS[0])
            words.append(word)
        return super().parse_args(ctx, words)


@click.command(cls=BidsCommand)
@click.argument("bids_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out_dir", type=options.Output(folder=True))
@click.argument("level", type=click.Choice(["participant", "group"]), metavar="participant|group")
@click.option(
    *LABEL_FLAGS,
    "labels",
    multiple=True,
    metavar="LABEL...",
    help="Only these participants, with or without sub-.  [default: all]",
)
@click.option(
    "--contrasts",
    type=options.CommaList(click.Choice(BIDS_CONTRASTS)),
    default=",".join(BIDS_CONTRASTS),
    metavar="NAME[,NAME...]",
    help="The contrasts to use. Results lie on the first of them that a session has.",
)
@click.option("--atlas", type=options.InputFile(), help="An atlas of your own (.npz).")
@click.option("--dry-run", is_flag=True, help="Only name the participants that are still to do.")
def bids(
    bids_dir: Path,
    out_dir: Path,
    level: str,
    labels: tuple[str, ...],
    contrasts: tuple[str, ...],
    atlas: Path | None,
    dry_run: bool,
) -> Summary:
    """Segment the anatomical scans of a BIDS dataset, and report on them.

    `participant` writes BIDS derivatives for the scans that are new or have changed. A scan that
    fails is named and makes the exit status 1; the others' results are kept. `group` then writes
    volumes.tsv, and report.html, which shows the failures and the outliers first.

    \b
    Example:
      anamode bids study study/derivatives/anamode participant --participant-label 01 02
      anamode bids study study/derivatives/anamode group
    """
    if level == "group":
        if dry_run:
            raise click.UsageError("--dry-run is for the participant level.")
        from anamode.core.workflows.bids_group import summarise_group

        return summarise_group(bids_dir, out_dir, labels)

    from anamode.core.workflows.bids_participants import Participants

    study = Participants(
        bids_dir, out_dir, __version__, labels, tuple(dict.fromkeys(contrasts)), atlas
    )
    scans, pending = len(study.scans), len(study.pending)
    if dry_run:
        to_do = dict.fromkeys(scan.participant for scan in study.pending)
        others = dict.fromkeys(s.participant for s in study.scans if s.participant not in to_do)
        return {"scans": scans, "done": [*others], "to_do": [*to_do]}
    if failures := sorted(filter(None, progress(study.segment(), pending, "scans"))):
        count = [f"{len(failures)} of {scans} scans failed."] * (scans > 1)
        raise AnamodeError("\n".join(count + failures))
    return {"scans": scans, "segmented": pending, "up_to_date": scans - pending, "output": out_dir}
