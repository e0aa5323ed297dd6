import json
import locale
import os
import threading
import warnings
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from anamode.cli.main import anamode
from anamode.core.resources import set_thread_count

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real meshes and scans."""
    folder = os.environ.get("ANAMODE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("ANAMODE_DATA does not name the folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def root():
    """The top of the checkout."""
    return Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def no_thread_touches_the_warning_filters():
    """Two threads inside `catch_warnings` can leave every later warning ignored."""
    enter = warnings.catch_warnings.__enter__

    def checked(self):
        assert not threading.current_thread().name.startswith("anamode")
        return enter(self)

    with patch.object(warnings.catch_warnings, "__enter__", checked):
        yield


@pytest.fixture(autouse=True)
def granted_threads():
    yield
    set_thread_count(None)


@pytest.fixture(autouse=True)
def own_locale():
    """Tests that call VTK 9.4 themselves are left with the locale "C"."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, before)


@pytest.fixture(scope="session")
def run():
    """Run `anamode ARGS` in this process, require the exit code, and return click's result."""

    def run(*args, code=0):
        result = CliRunner().invoke(anamode, list(map(str, args)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture(scope="session")
def summary(run):
    """Run `anamode ARGS --json` and return the parsed summary."""
    return lambda *args: json.loads(run(*args, "--json").stdout)
