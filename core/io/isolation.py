"""Reading in child processes, since VTK, HDF5 and meshio can crash or loop on a damaged file."""

import faulthandler
import os
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from anamode.core.errors import about
from anamode.core.io.outputs import note_input
from anamode.core.io.reading import damaged
from anamode.core.resources import Result
from anamode.core.workers import WorkerLost, isolated, may_fork

# A reader has hung once it has had this much CPU; the slowest healthy one takes 0.1 s a megabyte.
PATIENCE_SECONDS = 5.0
PATIENCE_SECONDS_PER_BYTE = 2e-6


def read_isolated(
    read: Callable[[Path], Result], paths: Sequence[Path], expected: str
) -> Iterator[Result]:
    """`map`, in which a reader's crash, loop or printed complaint is an error about its file."""
    if not may_fork.get():
        yield from map(read, paths)
        return
    printed = cache(_capture_printing)  # once in each child

    def attempt(path: Path) -> Result:
        descriptor = printed()
        _start_clock(path.stat().st_size if os.access(path, os.F_OK) else 0)
        content = read(path)
        with suppress(BlockingIOError), about(path):
            if complaint := os.read(descriptor, 1 << 16).decode(errors="replace").strip():
                raise damaged(expected, complaint.partition("\n")[0])
        return content

    with closing(isolated(attempt, paths)) as contents:
        for path, content in zip(paths, contents, strict=True):
            if isinstance(content, WorkerLost):
                with about(path):
                    raise damaged(expected, "its reader crashed, hung or ran out of memory")
            note_input(path)
            yield content


def allow_time_for(size: float) -> None:
    """Inside a reader: the file has turned out to hold this many bytes."""
    if may_fork.get() and signal.getitimer(signal.ITIMER_PROF)[0]:
        _start_clock(size)


def _start_clock(size: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS + PATIENCE_SECONDS_PER_BYTE * size)


def _capture_printing() -> int:
    """Set a child up for reading; returns a descriptor that yields whatever it prints."""
    import resource

    printed, printing = os.pipe()
    for descriptor in (printed, printing):
        os.set_blocking(descriptor, False)
    for descriptor in (1, 2):
        os.dup2(printing, descriptor)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash here is expected, and reported
    faulthandler.disable()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    return printed
