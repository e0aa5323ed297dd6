"""A lazy map over the granted threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from anamode.core.resources import Item, Result, thread_count


def thread_stream(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` over the granted threads, in order, never far ahead of whoever takes the results."""
    threads = thread_count()
    if threads <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="anamode")
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
