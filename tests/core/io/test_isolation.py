import os
import signal

import pytest

from anamode.core.errors import AnamodeError
from anamode.core.io import isolation
from anamode.core.resources import set_thread_count
from anamode.core.workers import forking


@pytest.fixture(autouse=True)
def as_on_the_command_line():
    with forking():
        yield


def crash(_):
    signal.raise_signal(signal.SIGSEGV)


def loop(_):
    while True:
        pass


def complain(_):
    os.write(2, b"Short read\nmore")
    return "half of the data"


@pytest.mark.parametrize(
    ("read", "cause"), [(crash, "crashed"), (loop, "hung"), (complain, r"\(Short read\)")]
)
def test_a_readers_crash_hang_or_complaint_becomes_an_error(
    tmp_path, monkeypatch, capfd, read, cause
):
    monkeypatch.setattr(isolation, "PATIENCE_SECONDS", 0.1)
    with pytest.raises(AnamodeError, match=f"a.vtk: cannot be read as a mesh.*{cause}"):
        list(isolation.read_isolated(read, [tmp_path / "a.vtk"], "a mesh"))
    assert capfd.readouterr() == ("", "")


def test_no_child_outlives_a_reading_that_is_abandoned(tmp_path):
    set_thread_count(2)
    results = isolation.read_isolated(
        lambda _: (os.getpid(), bytes(1 << 20)), [tmp_path] * 6, "a mesh"
    )
    children = {next(results)[0], next(results)[0]}
    results.close()
    assert len(children - {os.getpid()}) == 2
    for child in children:
        with pytest.raises(ProcessLookupError):
            os.kill(child, 0)
