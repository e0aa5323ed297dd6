"""The cores and the memory that this process was granted."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from anamode.core.checks import require_count
from anamode.core.errors import AnamodeError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# Under `ulimit -v`, libraries that can't map their code and buffers may exit or loop. Those of
# Python and one thread fit in this many bytes, and each further thread is allowed as many again.
_ADDRESS_SPACE_PER_THREAD = 750e6

_chosen_threads: int | None = None


def set_thread_count(threads: int | None) -> None:
    """Use this many threads from now on; None returns to what was granted."""
    global _chosen_threads
    if threads is not None:
        require_count("threads", threads)
    _chosen_threads = threads


def thread_count() -> int:
    """The chosen count, else the least that affinity, a container, Slurm and OpenMP allow."""
    room = max(address_space_limit() / _ADDRESS_SPACE_PER_THREAD, 1)
    if _chosen_threads is not None:
        return int(min(_chosen_threads, room))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    variables = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"))
    grants = [text.partition(",")[0].strip() for text in variables]  # OpenMP's outermost level
    counts = (int(text) for text in grants if text.isdecimal() and int(text) > 0)
    return int(min([cores or 1, room, *_cpu_quotas(), *counts]))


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
    from concurrent.futures import Future, ThreadPoolExecutor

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


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """All the results of `thread_stream`."""
    return list(thread_stream(function, items))


def blocks(count: int, size: int) -> list[slice]:
    """Cut `count` items into runs of `size`: fixed, so that sums ignore the thread count."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def address_space_limit() -> float:
    """Bytes, as `ulimit -v` set them."""
    with suppress(ImportError):  # Windows has no such limit
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            return limit
    return math.inf


def require_address_space() -> None:
    if (limit := address_space_limit()) < _ADDRESS_SPACE_PER_THREAD:
        raise AnamodeError(
            f"Not enough memory: `ulimit -v` grants this process {limit / 1e9:.2f} GB, and anamode "
            f"needs {_ADDRESS_SPACE_PER_THREAD / 1e9:.2f} GB to start."
        )


def memory_limit() -> float:
    """Bytes: the least of the machine's memory, the job's cgroup and what `ulimit -v` leaves."""
    limits = [address_space_limit()]
    if hasattr(os, "sysconf"):
        page = os.sysconf("SC_PAGE_SIZE")
        limits.append(page * os.sysconf("SC_PHYS_PAGES"))
        with suppress(OSError):  # only Linux has /proc
            limits[0] -= page * int(Path("/proc/self/statm").read_text().split()[0])
    settings = _cgroup_settings("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return max(min(limits + [size for (size,) in settings]), 0)


@cache
def _cpu_quotas() -> list[int]:
    """As `docker --cpus` and Kubernetes set them, in whole cores."""
    settings = _cgroup_settings("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return [math.ceil(quota / period) for quota, period in settings if quota > 0]


def _cgroup_settings(controller: str, second: list[str], first: list[str]) -> Iterator[list[int]]:
    """The numbers in these files of cgroup v2 or v1, for our group and each one above it."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents) if {"", controller} & {*controllers.split(",")} else ():
            files = (_CGROUPS / controllers / level / n for n in (first if controllers else second))
            with suppress(OSError, ValueError):  # an unlimited group says "max"
                yield [int(word) for file in files for word in file.read_text().split()]


def require_memory(needed: float, what: str) -> None:
    """Refuse work that needs more bytes than the process can have."""
    limit = memory_limit()
    if needed > limit:
        raise AnamodeError(
            f"{what} needs about {needed / 1e9:,.2f} GB of memory, and this process can have "
            f"{limit / 1e9:,.2f} GB. Ask for less, or grant the job more."
        )
