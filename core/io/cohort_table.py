"""A table with a row for each subject, which separate jobs add to."""

import csv
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from anamode.core.io.outputs import together
from anamode.core.io.tables import write_table

# A job holds the lock for milliseconds, so one this old was left by a job that was killed.
STALE_SECONDS = 30
RETRY_SECONDS = 0.02


def update_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write `rows` now, keeping the table's rows for any other `subject`."""
    with _locked(path), together():
        merged: dict[str, Mapping[str, object]] = {}
        with (
            suppress(FileNotFoundError, csv.Error),
            path.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file,
        ):
            for old in csv.DictReader(file):
                if old.get("subject"):
                    merged[_key(old["subject"])] = {key: _value(old[key]) for key in old if key}
        merged |= {_key(row["subject"]): row for row in rows}
        write_table(path, merged.values())


def _key(subject: object) -> str:
    """A name without the apostrophe that keeps a spreadsheet from running it."""
    return str(subject).lstrip("'")


def _value(cell: str | None) -> object:
    """A negative number as a number: as text it would be guarded like a formula."""
    with suppress(ValueError):
        if cell and cell.startswith("-"):
            return float(cell)
    return cell


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Creating a file is atomic on the file systems of clusters, where `flock` often is not."""
    lock = path.with_name(f".{path.name}.lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with suppress(FileExistsError):
            lock.touch(exist_ok=False)
            break
        with suppress(FileNotFoundError):
            if abs(time.time() - lock.stat().st_mtime) > STALE_SECONDS:
                lock.unlink()
        time.sleep(RETRY_SECONDS)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)
