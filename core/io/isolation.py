"""Reading in a child process, to survive a native library's crash."""

import faulthandler
import os
import re
import resource
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TypeVar

from anamode.core.errors import about
from anamode.core.io.reading import damaged
from anamode.core.workers import WorkerLost, fork_stream

Content = TypeVar("Content")

# A reader has hung once it has had this much CPU; the slowest healthy one takes 0.1 s a megabyte.
PATIENCE_SECONDS = 5.0
PATIENCE_SECONDS_PER_BYTE = 2e-6
# VTK leads a message with the time, its own source line and an address, and colours it.
_VTK_DECORATION = re.compile(r"^.*?(ERR|WARN)\| (\w+ \(0x\w+\): )?|\x1b\[\d+m")


def read_apart(
    read: Callable[[Path], Content], paths: Sequence[Path], expected: str
) -> Iterator[Content]:
    """`read` of each path, in order, done in forked children: one for each granted thread.

    On a damaged file VTK and ITK may crash, loop, or print a complaint and return part of the
    data. Here each of those becomes an error that names the file.
    """
    captured = cache(_capture_printing)  # once in each child
    with closing(fork_stream(lambda path: _attempt(read, path, captured()), paths)) as attempts:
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
            yield content


def allow_time_for(size: float) -> None:
    """Inside `read_apart`: restart the clock, with enough CPU time to read this many bytes."""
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


def _attempt(
    read: Callable[[Path], Content], path: Path, printed: int
) -> tuple[Content | Exception, str]:
    """What was read or raised, and the gist of anything that the library printed meanwhile."""
    content: Content | Exception
    try:
        allow_time_for(path.stat().st_size if os.access(path, os.F_OK) else 0)
        content = read(path)
    except Exception as error:
        content = error
    try:
        message = os.read(printed, 1 << 16).decode(errors="replace").strip()
    except BlockingIOError:
        return content, ""
    return content, _VTK_DECORATION.sub("", message.partition("\n")[0]) or message
