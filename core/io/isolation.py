"""Reading in a child process, to survive a native library's crash."""

import faulthandler
import os
import pickle
import re
import resource
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from anamode.core.errors import about
from anamode.core.io.reading import damaged
from anamode.core.resources import thread_count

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
    workers = min(thread_count(), len(paths))
    with ExitStack() as stack:
        pipes = []
        for worker in range(workers):
            receiving, sending = os.pipe()
            pipes.append(stack.enter_context(os.fdopen(receiving, "rb")))
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()  # the child uses none of the threads that Python warns about
            if child == 0:
                _serve(read, paths[worker::workers], sending, [pipe.fileno() for pipe in pipes])
            stack.callback(_stop, child)
            os.close(sending)
        for index, path in enumerate(paths):
            try:
                content, complaint = pickle.load(pipes[index % workers])
            except (EOFError, pickle.UnpicklingError):
                content, complaint = None, "its reader crashed, hung or ran out of memory"
            if complaint:
                with about(path):
                    raise damaged(expected, complaint)
            if isinstance(content, Exception):
                raise content
            yield content


def allow_time_for(size: float) -> None:
    """Inside `read_apart`: restart the clock, with enough CPU time to read this many bytes."""
    signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS + PATIENCE_SECONDS_PER_BYTE * size)


def _stop(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # gone already if SIGCHLD is ignored
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _serve(
    read: Callable[[Path], object], paths: Sequence[Path], sending: int, inherited: list[int]
) -> NoReturn:
    try:
        printed, printing = os.pipe()
        for descriptor in (printed, printing):
            os.set_blocking(descriptor, False)
        for descriptor in inherited:  # so that the parent's death breaks the pipe
            os.close(descriptor)
        for descriptor in (1, 2):
            os.dup2(printing, descriptor)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash here is expected, and reported
        faulthandler.disable()
        warnings.simplefilter("ignore")
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        with os.fdopen(sending, "wb") as pipe:
            for path in paths:
                pickle.dump(_attempt(read, path, printed), pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()
    finally:
        os._exit(0)


def _attempt(read: Callable[[Path], object], path: Path, printed: int) -> tuple[object, str]:
    """What was read or raised, and the gist of anything that the library printed meanwhile."""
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
