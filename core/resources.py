"""The cores and the memory that this process was granted."""

import os
import resource
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from anamode.core.errors import AnamodeError

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from anamode.core.arrays import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")

_LOCKED_ENTRIES = 500  # NumPy's threshold for releasing the lock

_chosen_threads: int | None = None
# By thread count. Starting threads for each step of an iteration would cost a fifth of their gain.
_idle_pools: "defaultdict[int, list[ThreadPoolExecutor]]" = defaultdict(list)
os.register_at_fork(after_in_child=_idle_pools.clear)


def set_thread_count(threads: int | None) -> None:
    """Use this many threads from now on; None returns to what was granted."""
    global _chosen_threads
    _chosen_threads = threads


def thread_count() -> int:
    """The chosen count, else the least of CPU affinity, SLURM_CPUS_PER_TASK and OMP_NUM_THREADS."""
    if _chosen_threads is not None:
        return _chosen_threads
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    grants = [os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS")]
    return min([cores or 1, *(int(text) for text in grants if text.isdecimal() and int(text) > 0)])


def thread_stream(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` over the granted threads, in order, never far ahead of whoever takes the results.

    A single item starts no thread, and a call from inside another runs serially.
    """
    threads, rest = thread_count(), iter(items)
    nested = threading.current_thread().name.startswith("anamode")
    head = [] if threads <= 1 or nested else list(islice(rest, 2))
    items, alone = chain(iter(head), rest), len(head) < 2
    del head  # or its items would be held to the end
    if alone:
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor, wait

    try:
        pool = _idle_pools[threads].pop()
    except IndexError:
        pool = ThreadPoolExecutor(threads, thread_name_prefix="anamode")
    pending: deque[Future[Result]] = deque()

    def oldest() -> Result:
        pending[0].exception()  # waits while it is still listed, in case of a signal
        return pending.popleft().result()

    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        wait([future for future in pending if not future.cancel()])
        _idle_pools[threads].append(pool)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """All the results of `thread_stream`."""
    return list(thread_stream(function, items))


def blocks(count: int, size: int) -> list[slice]:
    """Cut `count` items into runs of `size`: fixed, so that sums ignore the thread count."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def product(left: "Floats", right: "Floats") -> "Floats":
    """`left @ right` in a thread: `@` holds Python's lock if the result is small, however slow."""
    small = len(left) * right.size // len(right) <= _LOCKED_ENTRIES
    result: Floats = left.dot(right) if small else left @ right  # `dot` copies a strided view
    return result


def memory_limit() -> int:
    """Bytes: the least of the machine's memory, the job's cgroup and what `ulimit -v` leaves."""
    page = os.sysconf("SC_PAGE_SIZE")
    limits = [page * os.sysconf("SC_PHYS_PAGES")]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    with suppress(OSError):  # only Linux has /proc
        if address_space != resource.RLIM_INFINITY:
            mapped = int(Path("/proc/self/statm").read_text().split()[0])
            limits.append(address_space - page * mapped)
        limits += _cgroup_limits(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
    return max(min(limits), 0)


def _cgroup_limits(memberships: str, mount: Path) -> Iterator[int]:
    """The memory limit of the process's group and of each above it, in cgroup v2 or v1."""
    for line in memberships.splitlines():
        _, controller, group = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents) if name else ():
            with suppress(OSError, ValueError):  # an unlimited group says "max"
                yield int((mount / controller / level / str(name)).read_text())


def require_memory(needed: float, what: str) -> None:
    """Refuse work that needs more bytes than the process can have."""
    limit = memory_limit()
    if needed > limit:
        raise AnamodeError(
            f"{what} needs about {needed / 1e9:,.2f} GB of memory, and this process can have "
            f"{limit / 1e9:,.2f} GB. Ask for less, or grant the job more."
        )
