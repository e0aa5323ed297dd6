"""The pool of processes, for work that holds Python's lock or may crash.

Only the command line forks. From Python, the same calls run in the caller's process. A forked
child shares its parent's arrays and takes any function, and each has a pipe of its own. So, unlike
in `multiprocessing.Pool`, a death is traced to its item, and no child outlives its parent for more
than one item.
"""

import os
import signal
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NoReturn, cast

from anamode.core.errors import AnamodeError
from anamode.core.resources import Item, Result, memory_limit, set_thread_count, thread_count

# For each child, the results that may wait in memory behind a slow item.
_AHEAD = 4

may_fork: ContextVar[bool] = ContextVar("may_fork", default=False)


class WorkerLost(AnamodeError):
    """The process that had an item died."""

    def __init__(self, message: str = "A worker process died; it may have run out of memory."):
        super().__init__(message)


@contextmanager
def forking() -> Iterator[None]:
    """Let this thread, and no other, fork inside the block."""
    token = may_fork.set(hasattr(os, "fork"))
    try:
        yield
    finally:
        may_fork.reset(token)


def process_stream(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map`, in order, over the granted cores."""
    if min(thread_count(), len(items)) <= 1:
        yield from map(function, items)
        return
    with closing(isolated(function, items)) as results:
        for result in results:
            if isinstance(result, WorkerLost):
                raise result
            yield result


def isolated(
    function: Callable[[Item], Result], items: Sequence[Item], memory: float = 1
) -> Generator[Result | WorkerLost, None, None]:
    """`map`, in order, in children that need `memory` bytes each. A death costs only its item."""
    if not may_fork.get():
        yield from map(function, items)
        return
    from multiprocessing.connection import wait

    children = max(int(min(thread_count(), len(items), memory_limit() / memory)), 1)
    threads = max(thread_count() // children, 1)
    waiting, pipes, idle = deque(range(len(items))), list[Any](), list[Any]()
    busy: dict[Any, int] = {}
    done: dict[int, tuple[Any, Exception | None]] = {}
    with ExitStack() as stack:
        for wanted in range(len(items)):
            while True:
                while waiting and len(busy) < children and len(done) < _AHEAD * children:
                    pipe = idle.pop() if idle else _fork(function, items, threads, pipes, stack)
                    busy[pipe] = waiting.popleft()
                    with suppress(OSError):  # its death is seen when its result is read
                        pipe.send(busy[pipe])
                if wanted in done:
                    break
                for pipe in cast(list[Any], wait([*busy])):
                    index = busy.pop(pipe)
                    try:
                        done[index] = pipe.recv()
                        idle.append(pipe)
                    except (EOFError, OSError):
                        done[index] = WorkerLost(), None
                        pipe.close()
            result, error = done.pop(wanted)
            if error:
                raise error
            yield result


def _fork(
    function: Callable[[Item], object],
    items: Sequence[Item],
    threads: int,
    pipes: list[Any],
    stack: ExitStack,
) -> Any:
    """Start a child that lasts as long as the `stack`. Its pipe is returned, and joins `pipes`."""
    from multiprocessing import Pipe

    ours, theirs = Pipe()
    pipes.append(stack.enter_context(ours))
    with theirs:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()  # the child uses none of the threads that Python warns about
        if child == 0:
            _serve(lambda index: function(items[index]), threads, theirs, pipes)
        stack.callback(_stop, child)
    return ours


def _serve(
    work: Callable[[int], object], threads: int, pipe: Any, inherited: list[Any]
) -> NoReturn:
    try:
        for end in inherited:  # so that the parent's death breaks the pipes
            end.close()
        set_thread_count(threads)
        while True:
            index = pipe.recv()
            outcome: tuple[object, Exception | None]
            try:
                outcome = work(index), None
            except Exception as error:
                outcome = None, error
            pipe.send(outcome)
    finally:
        os._exit(0)


def _stop(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # gone already if SIGCHLD is ignored
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
