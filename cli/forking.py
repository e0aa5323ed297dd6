"""A map over forked processes, for work that holds Python's lock or may crash.

A forked child shares its parent's arrays and takes any function, and each here has a pipe of its
own. So, unlike in a `multiprocessing` pool, a death is traced to its item, and no child outlives
its parent for more than one item.
"""

import os
import pickle
import selectors
import signal
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO, NoReturn, cast

from anamode.core.resources import Item, Result, set_thread_count, thread_count
from anamode.core.workers import WorkerLost


def fork_stream(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Generator[Result, None, None]:
    """`map` in children alone, one for each granted core. What they raise is raised here."""
    workers = min(thread_count(), len(items))
    with ExitStack() as stack:
        pipes: list[BinaryIO] = []
        for worker in range(workers):
            pipes.append(_start(function, items[worker::workers], 1, pipes, stack))
        for index in range(len(items)):
            yield _receive(pipes[index % workers])


def fork_each(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Generator[tuple[Item, Result | WorkerLost], None, None]:
    """Each item with its result, as they finish. A child that dies costs only its own item.

    The children share the granted cores, and each is handed an item whenever it is free.
    """
    threads, waiting = max(thread_count() // workers, 1), deque(range(len(items)))
    busy: dict[BinaryIO, int] = {}
    orders: dict[BinaryIO, BinaryIO] = {}
    with ExitStack() as stack, selectors.DefaultSelector() as selector:

        def recruit() -> BinaryIO:
            taking, giving = _pipe()
            with taking:
                handed = (items[int(line)] for line in taking)
                pipe = _start(function, handed, threads, [*orders, *orders.values(), giving], stack)
            orders[pipe] = stack.enter_context(giving)
            return pipe

        def hand_next(pipe: BinaryIO) -> None:
            busy[pipe] = waiting.popleft()
            selector.register(pipe, selectors.EVENT_READ)
            with suppress(BrokenPipeError):  # its death is seen when its result is read
                os.write(orders[pipe].fileno(), b"%d\n" % busy[pipe])

        while waiting or busy:
            while waiting and len(busy) < workers:
                hand_next(recruit())
            for key, _ in selector.select():
                pipe = cast(BinaryIO, selector.unregister(key.fileobj).fileobj)
                item = items[busy.pop(pipe)]
                try:
                    result = _receive(pipe)
                except WorkerLost as lost:
                    for end in (orders.pop(pipe), pipe):
                        end.close()
                    yield item, lost
                    continue
                if waiting:
                    hand_next(pipe)
                yield item, result


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")


def _start(
    function: Callable[[Item], object],
    items: Iterable[Item],
    threads: int,
    others: Sequence[BinaryIO],
    stack: ExitStack,
) -> BinaryIO:
    """Fork a child that lasts as long as the `stack`; returns the pipe of its results."""
    receiving, sending = _pipe()
    stack.enter_context(receiving)
    with sending:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()  # the child uses none of the threads that Python warns about
        if child == 0:
            _serve(function, items, threads, sending, [*others, receiving])
        stack.callback(_stop, child)
    return receiving


def _receive(pipe: BinaryIO) -> Any:
    try:
        result, error = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        raise WorkerLost from None
    if error:
        raise error
    return result


def _stop(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # gone already if SIGCHLD is ignored
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _serve(
    function: Callable[[Item], object],
    items: Iterable[Item],
    threads: int,
    pipe: BinaryIO,
    inherited: Sequence[BinaryIO],
) -> NoReturn:
    try:
        for end in inherited:  # so that the parent's death breaks the pipes
            end.close()
        set_thread_count(threads)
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
