"""The command line's workers: child processes, which also survive a native library's crash."""

import faulthandler
import os
import resource
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from anamode.cli.forking import fork_each, fork_stream
from anamode.core.errors import about
from anamode.core.io.outputs import note_input
from anamode.core.io.reading import damaged
from anamode.core.resources import Item, Result, memory_limit, thread_count
from anamode.core.workers import WorkerLost, Workers

# A reader has hung once it has had this much CPU; the slowest healthy one takes 0.1 s a megabyte.
PATIENCE_SECONDS = 5.0
PATIENCE_SECONDS_PER_BYTE = 2e-6


class ForkedWorkers(Workers):
    """One child for each granted core."""

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        shared = min(thread_count(), len(items)) > 1
        return fork_stream(function, items) if shared else map(function, items)

    def each(
        self, function: Callable[[Item], Result], items: Sequence[Item], memory: float
    ) -> Iterator[tuple[Item, Result | WorkerLost]]:
        workers = min(thread_count(), len(items), memory_limit() / memory)
        return fork_each(function, items, max(int(workers), 1))

    def read(
        self, read: Callable[[Path], Result], paths: Sequence[Path], expected: str
    ) -> Iterator[Result]:
        """A reader's crash, loop or printed complaint becomes an error that names the file."""
        captured = cache(_capture_printing)  # once in each child
        attempts = fork_stream(lambda path: self._attempt(read, path, captured()), paths)
        with closing(attempts):
            for path in paths:
                try:
                    content, complaint = next(attempts)
                except WorkerLost:
                    complaint = "its reader crashed, hung or ran out of memory"
                if complaint:
                    with about(path):
                        raise damaged(expected, complaint)
                if isinstance(content, Exception):
                    raise content
                note_input(path)
                yield content

    def allow_time_for(self, size: float) -> None:
        if signal.getitimer(signal.ITIMER_PROF)[0]:  # only a reading child's clock runs
            _start_clock(size)

    def _attempt(
        self, read: Callable[[Path], Result], path: Path, printed: int
    ) -> tuple[Result | Exception, str]:
        """What was read or raised, and the gist of anything that the library printed meanwhile."""
        content: Result | Exception
        try:
            _start_clock(path.stat().st_size if os.access(path, os.F_OK) else 0)
            content = read(path)
        except Exception as error:
            return error, ""
        try:
            message = os.read(printed, 1 << 16).decode(errors="replace").strip()
        except BlockingIOError:
            return content, ""
        return content, message.partition("\n")[0]


def _start_clock(size: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS + PATIENCE_SECONDS_PER_BYTE * size)


def _capture_printing() -> int:
    """Set a child up for reading; returns a descriptor that yields whatever it prints."""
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
