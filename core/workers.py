"""Work that gains from other processes: it holds Python's lock, or its library may crash.

The library never starts a process, since forking a notebook or a program with threads can
deadlock it. By default all runs in the caller's own; the command line supplies workers that fork.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from anamode.core.errors import AnamodeError
from anamode.core.resources import Item, Result


class WorkerLost(AnamodeError):
    """The process that had an item died."""

    def __init__(self, message: str = "A worker process died; it may have run out of memory."):
        super().__init__(message)


class Workers:
    """Does everything in this process, one item after another."""

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return map(function, items)

    def each(
        self, function: Callable[[Item], Result], items: Sequence[Item], memory: float
    ) -> Iterator[tuple[Item, Result | WorkerLost]]:
        """Each item with its result, in any order, for long jobs that need `memory` bytes each."""
        return ((item, function(item)) for item in items)

    def read(
        self, read: Callable[[Path], Result], paths: Sequence[Path], expected: str
    ) -> Iterator[Result]:
        """`map`, for a reader that may crash or hang on a file that is not what was `expected`."""
        return map(read, paths)

    def allow_time_for(self, size: float) -> None:
        """Inside `read`: the file has turned out to hold this many bytes."""


current: ContextVar[Workers] = ContextVar("workers", default=Workers())  # noqa: B039


@contextmanager
def using(workers: Workers) -> Iterator[None]:
    """Holds for this thread alone, so that no other thread forks."""
    token = current.set(workers)
    try:
        yield
    finally:
        current.reset(token)


def process_stream(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map`, in order: over the granted cores on the command line, and else in this process."""
    return current.get().map(function, items)
