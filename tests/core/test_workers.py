import os
import signal
import threading
import time

import pytest

from anamode.core import resources
from anamode.core.errors import AnamodeError
from anamode.core.resources import (
    set_thread_count,
    thread_count,
    thread_map,
    thread_stream,
)
from anamode.core.workers import WorkerLost, forking, isolated, process_stream


@pytest.fixture(autouse=True)
def as_on_the_command_line():
    with forking():
        yield


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def write(line, files):
        for name, content in {"own": f"3:pids:/other\n{line}\n", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    monkeypatch.setattr(resources, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_cpu_quotas", resources._cpu_quotas.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "64")
    return write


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


def test_a_workers_death_is_an_error_at_its_item():
    set_thread_count(2)
    results = process_stream(lambda n: n == 3 and os.kill(os.getpid(), signal.SIGKILL), range(6))
    assert [next(results) for _ in range(3)] == [False] * 3
    with pytest.raises(WorkerLost):
        next(results)


@pytest.mark.parametrize("threads", [1, 2])
def test_in_isolation_a_death_costs_only_its_item(threads):
    set_thread_count(threads)
    results = isolated(lambda n: n if n % 5 else os.kill(os.getpid(), signal.SIGKILL), range(20))
    kept = [None if isinstance(result, WorkerLost) else result for result in results]
    assert kept == [n if n % 5 else None for n in range(20)]


def test_a_free_worker_goes_on_while_another_has_a_slow_item(tmp_path):
    def work(n):
        signal.alarm(20)
        (tmp_path / str(n)).touch()
        while n == 0 and not (tmp_path / "4").exists():
            time.sleep(0.01)
        return n

    set_thread_count(2)
    assert list(process_stream(work, range(30))) == [*range(30)]


@pytest.mark.parametrize(
    ("variable", "value"),
    [("SLURM_CPUS_PER_TASK", "3"), ("OMP_NUM_THREADS", "3"), ("OMP_NUM_THREADS", " 3,1")],
)
def test_the_least_grant_sets_the_thread_count(monkeypatch, cgroups, variable, value):
    assert thread_count() == 8
    monkeypatch.setenv(variable, value)
    assert thread_count() == 3


def test_a_jobs_limits_are_found_above_its_step(cgroups):
    step = {"job/step/memory.max": "max\n", "job/step/cpu.max": "max 100000\n"}
    cgroups("0::/job/step", {**step, "job/memory.max": "2000\n", "cpu.max": "250000 100000\n"})
    assert (resources.memory_limit(), thread_count()) == (2000, 3)


def test_limits_are_found_in_the_first_version_of_cgroups(cgroups):
    files = {
        "memory/job/memory.limit_in_bytes": "2000\n",
        "cpu,cpuacct/job/cpu.cfs_quota_us": "-1\n",
        "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
        "cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
        "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    }
    cgroups("4:memory:/job/step\n2:cpu,cpuacct:/job", files)
    assert (resources.memory_limit(), thread_count()) == (2000, 1)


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
