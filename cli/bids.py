"""`anamode bids`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from anamode.cli import options
from anamode.cli.running import Command, progress
from anamode.cli.segment import region_options
from anamode.cli.summary import Summary
from anamode.core.errors import AnamodeError
from anamode.core.io.bids_inputs import CONTRASTS

# What other BIDS Apps call our options.
ALIASES = {
    **dict.fromkeys(("--n-cpus", "--nprocs", "--n-procs", "--nthreads"), "--threads"),
    **dict.fromkeys(("--session-id", "--session-labels"), "--session-label"),
    "--participant-labels": "--participant-label",
    "--skip-bids-validation": "--skip-bids-validator",
    "--mem": "--mem-mb",
}
LISTS = ("--participant-label", "--session-label", "--contrasts")


class BidsCommand(Command):
    """As in every BIDS App, options may have underscores, and a list runs to the next option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        flag = ""
        for word in args:
            if word.startswith("-"):
                flag, equals, value = word.partition("=")
                flag = ALIASES.get(flag := flag.replace("_", "-"), flag)
                word = flag + equals + value
            elif flag in LISTS and words[-1] != flag:
                if flag == "--contrasts" and word not in CONTRASTS:
                    flag = ""
                else:
                    words.append(flag)
            words.append(word)
        return super().parse_args(ctx, words)


@click.command(cls=BidsCommand)
@click.argument("bids_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out_dir", type=options.Output(folder=True))
@click.argument("level", type=click.Choice(["participant", "group"]), metavar="participant|group")
@click.option(
    "--participant-label",
    "participants",
    multiple=True,
    metavar="LABEL...",
    help="Only these participants, with or without sub-.  [default: all]",
)
@click.option(
    "--session-label",
    "sessions",
    multiple=True,
    metavar="LABEL...",
    help="Only these sessions, with or without ses-.  [default: all]",
)
@click.option(
    "--contrasts",
    type=options.CommaList(click.Choice(CONTRASTS)),
    multiple=True,
    metavar="NAME...",
    help="The contrasts to use. Results lie on the first of them that a session has.  "
    f"[default: {' '.join(CONTRASTS)}]",
)
@click.option(
    "--mni", is_flag=True, help="Also write the transforms to MNI space, and the grey matter there."
)
@region_options
@click.option("--atlas", type=options.InputFile(), help="An atlas of your own (.npz).")
@click.option("--force", is_flag=True, help="Go on where a scan would be refused for its anatomy.")
@click.option("--dry-run", is_flag=True, help="Only name the participants that are still to do.")
@click.option(
    "--mem-mb", type=options.COUNT, help="Segment no more scans at once than fit in this memory."
)
@click.option(
    "--skip-bids-validator", is_flag=True, help="Changes nothing: no validator is run in any case."
)
def bids(
    bids_dir: Path,
    out_dir: Path,
    level: str,
    contrasts: tuple[tuple[str, ...], ...],
    mem_mb: int | None,
    skip_bids_validator: bool,
    **chosen: Any,
) -> Summary:
    """Segment the anatomical scans of a BIDS dataset, and report on them.

    `participant` writes BIDS derivatives for the scans that are new or have changed. A scan that
    fails is named and makes the exit status 1; the others' results are kept. `group` then writes
    volumes.tsv, and report.html, which shows the failures and the outliers first. Options may be
    spelt with underscores, and --n-cpus and --nprocs stand for --threads.

    \b
    Example:
      anamode bids study study/derivatives/anamode participant --participant-label 01 02
      anamode bids study study/derivatives/anamode group
    """
    if level == "group":
        if chosen["dry_run"]:
            raise click.UsageError("--dry-run is for the participant level.")
        from anamode.core.workflows.bids_group import summarise_bids

        selection = {name: chosen[name] for name in ("participants", "sessions")}
        return summarise_bids(bids_dir, out_dir, **selection).summary()

    from anamode.core.resources import set_thread_count, thread_count
    from anamode.core.workflows.bids_participants import BYTES_A_SCAN, segment_bids

    if mem_mb:
        set_thread_count(min(thread_count(), max(int(mem_mb * 1e6 // BYTES_A_SCAN), 1)))
    run = segment_bids(
        bids_dir,
        out_dir,
        contrasts=sum(contrasts, ()) or CONTRASTS,
        progress=partial(progress, what="scans"),
        **chosen,
    )
    scans = len(run.pending) + len(run.up_to_date)
    if chosen["dry_run"]:
        to_do, done = ({name.split("_")[0] for name in n} for n in (run.pending, run.up_to_date))
        return {"scans": scans, "done": sorted(done - to_do), "to_do": sorted(to_do)}
    if run.failed:
        count = [f"{len(run.failed)} of {scans} scans failed."] * (scans > 1)
        raise AnamodeError("\n".join([*count, *run.failed.values()]))
    counts = {"scans": scans, "segmented": len(run.pending), "up_to_date": len(run.up_to_date)}
    return {**counts, "without_scan": len(run.without_scan), "output": out_dir}
