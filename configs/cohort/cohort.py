#!/usr/bin/env python3
"""Run a cohort, or one part of its run. See docs/cohorts.md.

    cohort.py all SCANS OUT [METHOD [SETTINGS]]         do it all here, one subject at a time
    cohort.py pending SCANS OUT [METHOD [SETTINGS]]     name the subjects that are still to do
    cohort.py run SCANS OUT METHOD SETTINGS NAME...     do these subjects
    cohort.py table SCANS OUT [METHOD [SETTINGS]]       write the table, and any report or model

SCANS is a list or a BIDS folder. METHOD and SETTINGS may be empty.
"""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path


def main(action, *words):
    from studies import open_study

    study, names = open_study(*words[:4]), words[4:]
    if action == "pending":
        return sys.stdout.writelines(f"{name}\n" for name in study.pending())
    succeeded = [study.run(name) for name in (study.pending() if action == "all" else names)]
    if action == "run":
        sys.exit(not all(succeeded))
    if failures := study.finish():
        sys.exit("\n".join(f"Error: {failure}" for failure in failures))


if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[1] not in ("all", "pending", "run", "table"):
        sys.exit(__doc__)
    if not (program := shutil.which("anamode")):
        sys.exit("Error: anamode is not on the PATH.")
    if not find_spec("anamode"):  # as with pipx, or where Snakemake has an environment of its own
        python = Path(program).resolve().with_name("python")
        if not python.exists() or python.parent == Path(sys.executable).parent:
            sys.exit("Error: put the python3 that has anamode first on the PATH.")
        os.execv(python, [python, *sys.argv])

    from anamode import AnamodeError

    try:
        main(*sys.argv[1:])
    except AnamodeError as error:
        sys.exit(f"Error: {error}")
