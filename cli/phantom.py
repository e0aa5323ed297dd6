"""`anamode phantom`"""

import click

from anamode.cli.phantom_femurs import phantom_femurs
from anamode.cli.phantom_scans import phantom_brain, phantom_head


@click.group(commands={"brain": phantom_brain, "femurs": phantom_femurs, "head": phantom_head})
def phantom() -> None:
    """Make simulated data with known truth.

    \b
    Example:
      anamode phantom femurs -o femurs
      anamode phantom brain -o brain
    """
