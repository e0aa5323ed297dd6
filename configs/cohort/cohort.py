#!/usr/bin/env python3
"""The two ends of a cohort's run. Needs only the standard library, and anamode on the PATH.

    cohort.py pending SCANS OUT [METHOD [SETTINGS]]   print the log and command of each job to do
    cohort.py table SCANS OUT [METHOD [SETTINGS]]     write the table, and any report or model

SCANS is a list or a BIDS folder. See docs/cohorts.md.
"""

import sys

from studies import open_study


def pending(study):
    for name in study.pending():
        print(study.log(name), *study.command(name), sep="\t")


def table(study):
    if failures := study.finish():
        sys.exit("\n".join(f"Error: {failure}" for failure in failures))


if __name__ == "__main__":
    if not 4 <= len(sys.argv) <= 6 or sys.argv[1] not in ("pending", "table"):
        sys.exit(__doc__)
    {"pending": pending, "table": table}[sys.argv[1]](open_study(*sys.argv[2:]))
