import os
import signal
import threading
import time

import numpy  # noqa: F401  (loads BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from anamode.core.errors import AnamodeError
from anamode.core.resources import (
    _cgroup_limits,
    set_thread_count,
    thread_count,
    thread_map,
    thread_stream,
)
from anamode.core.workers import WorkerLost, process_stream


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("mapper", [process_stream, thread_map])
def test_results_come_in_order_and_errors_come_through(mapper, threads):
    set_thread_count(threads)
    assert list(mapper(lambda n: n * n, range(20))) == [n * n for n in range(20)]

    def fail_at_five(n):
        if n == 5:
            raise AnamodeError("five")

    with pytest.raises(AnamodeError, match="five"):
        list(mapper(fail_at_five, range(20)))


def test_each_worker_keeps_to_one_core_and_is_gone_afterwards():
    set_thread_count(3)
    seen = set(process_stream(lambda _: (os.getpid(), thread_count()), range(9)))
    assert [threads for _, threads in seen] == [1, 1, 1]
    for child, _ in seen:
        with pytest.raises(ProcessLookupError):
            os.kill(child, 0)


def test_workers_keep_blas_to_one_thread_in_a_users_own_process(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    set_thread_count(2)

    def blas_threads(_):
        return {pool["num_threads"] for pool in threadpool_info()}

    with threadpool_limits(2):
        assert list(process_stream(blas_threads, range(2))) == [{1}, {1}]
        assert 2 in blas_threads(None)


def test_a_workers_death_is_an_error_at_its_item():
    set_thread_count(2)
    results = process_stream(lambda n: n == 3 and os.kill(os.getpid(), signal.SIGKILL), range(6))
    assert [next(results) for _ in range(3)] == [False] * 3
    with pytest.raises(WorkerLost):
        next(results)


@pytest.mark.parametrize("variable", ["SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"])
def test_the_least_grant_sets_the_thread_count(monkeypatch, variable):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "64")
    assert thread_count() == 8
    monkeypatch.setenv(variable, "3")
    assert thread_count() == 3


@pytest.mark.parametrize(
    ("line", "folder", "name"),
    [("0::/job/step", "", "memory.max"), ("4:memory:/job/step", "memory", "memory.limit_in_bytes")],
)
def test_a_jobs_memory_limit_is_found_above_its_step(tmp_path, line, folder, name):
    step = tmp_path / folder / "job" / "step"
    step.mkdir(parents=True)
    (step / name).write_text("max\n")
    (step.parent / name).write_text("2000\n")
    assert list(_cgroup_limits(f"3:cpu:/other\n{line}\n", tmp_path)) == [2000]


def test_a_failed_map_leaves_no_work_running_and_its_threads_usable():
    set_thread_count(2)
    running = set()

    def work(n):
        running.add(n)
        time.sleep(0.02 * n)
        running.remove(n)
        return 1 / n

    with pytest.raises(ZeroDivisionError):
        thread_map(work, range(9))
    assert not running
    assert thread_map(work, [1, 2]) == [1, 0.5]


def test_a_forked_child_can_use_threads_after_its_parent_has():
    def in_child(n):
        signal.alarm(20)
        set_thread_count(2)
        return thread_map(abs, [-n, n])

    set_thread_count(2)
    thread_map(time.sleep, [0.01] * 4)
    assert list(process_stream(in_child, [1, 2])) == [[1, 1], [2, 2]]


def test_a_map_between_a_streams_results_does_not_wait_for_the_stream():
    set_thread_count(2)
    released = threading.Event()
    stream = thread_stream(lambda n: n == 0 or released.wait(20), range(4))
    assert next(stream)
    assert thread_map(abs, [-1, -2]) == [1, 2]
    released.set()
    assert all(stream)
