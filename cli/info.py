"""`anamode info`"""

from pathlib import Path

import click

from anamode.cli import options
from anamode.cli.running import Command
from anamode.cli.summary import Answer, summary_text


@click.command(cls=Command)
@click.argument("path", metavar="FILE", type=options.InputFile())
def info(path: Path) -> Answer:
    """Describe a mesh, landmarks, a volume or an NPZ.

    The whole file is read and checked, so this also tells whether it is damaged.

    \b
    Example:
      anamode info model.npz --json
    """
    from anamode.core.io.describe import describe

    facts = describe(path)
    return facts, summary_text(facts)
