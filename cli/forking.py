"""A map over forked processes, for work that holds Python's lock or may crash.

A forked child shares its parent's arrays and takes any function, and each here has a pipe of its
own. So, unlike in a `multiprocessing` pool, a death is traced to its item, and no child outlives
its parent for more than one item.
"""

import os
import pickle
import signal
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from typing import NoReturn

from anamode.core.errors import AnamodeError
from anamode.core.resources import Item, Result, set_thread_count, thread_count


class WorkerLost(AnamodeError):
    """The process that had the next item died."""


def fork_stream(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Generator[Result, None, None]:
    """`map` in children alone, one for each granted core. What they raise is raised here."""
    workers = min(thread_count(), len(items))
    with ExitStack() as stack:
        pipes = []
        for worker in range(workers):
            receiving, sending = os.pipe()
            pipes.append(stack.enter_context(os.fdopen(receiving, "rb")))
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()  # the child uses none of the threads that Python warns about
            if child == 0:
                _serve(function, items[worker::workers], sending, [pipe.fileno() for pipe in pipes])
            stack.callback(_stop, child)
            os.close(sending)
        for index in range(len(items)):
            try:
                result, error = pickle.load(pipes[index % workers])
            except (EOFError, pickle.UnpicklingError):
                raise WorkerLost("A worker process died; it may have run out of memory.") from None
            if error:
                raise error
            yield result


def _stop(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # gone already if SIGCHLD is ignored
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _serve(
    function: Callable[[Item], object], items: Sequence[Item], sending: int, inherited: list[int]
) -> NoReturn:
    try:
        for descriptor in inherited:  # so that the parent's death breaks the pipe
            os.close(descriptor)
        set_thread_count(1)
        with os.fdopen(sending, "wb") as pipe:
            for item in items:
                outcome: tuple[object, Exception | None]
                try:
                    outcome = function(item), None
                except Exception as error:
                    outcome = None, error
                pickle.dump(outcome, pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()
    finally:
        os._exit(0)
