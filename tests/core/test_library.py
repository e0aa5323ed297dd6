"""What a notebook, macOS or Windows needs: no forks, no Unix-only modules, no lasting effects."""

import subprocess
import sys

HIDING = """
import os, sys
sys.modules.update(resource=None, fcntl=None)
for name in ("fork", "register_at_fork", "sysconf", "sched_getaffinity"):
    delattr(os, name)
"""
# On a Unix, the standard library expects what its own build has.
STANDARD = "import asyncio, concurrent.futures.thread, logging, random, threading, uuid\n"
NO_FORKS = """
import sys
def refuse(event, _):
    assert event not in ("os.fork", "subprocess.Popen", "os.posix_spawn"), event
"""
FILES = """
import locale, logging, threading
import nibabel, numpy as np
from vtkmodules.vtkCommonCore import vtkOutputWindow
from anamode.core.io import meshes, names, volumes
from anamode.core.mesh.isosurface import surface
from anamode.core.resources import set_thread_count
from anamode.core.workers import process_stream

def state():
    logger = logging.getLogger("nibabel.global")
    quiet = (logger.disabled, logger.level, [*logger.filters], np.geterr(), locale.getlocale())
    return quiet, threading.active_count(), vtkOutputWindow.GetInstance().GetClassName()

before = state()
set_thread_count(2)
ones = np.ones((4, 4, 4), np.uint8)
for suffix in names.VOLUME_OUTPUTS:
    volumes.write_volume("a" + suffix, ones, volumes.Volume(ones, np.eye(4)))
    mesh = surface(volumes.read_volume("a" + suffix))
for suffix in names.MESH_OUTPUTS:
    meshes.write_meshes([("a" + suffix, mesh), ("b" + suffix, mesh)])
    assert len(list(meshes.read_meshes(["a" + suffix, "b" + suffix]))) == 2
assert list(process_stream(abs, [-1, -2])) == [1, 2]
assert state() == before
"""
EVERYTHING = """
import importlib, pkgutil, anamode.core
for module in pkgutil.walk_packages(anamode.core.__path__, "anamode.core."):
    importlib.import_module(module.name)
from anamode.cli.main import anamode
anamode(["info", "a.vtp"])
"""


def execute(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_starts_no_process_and_leaves_its_caller_as_it_was(tmp_path):
    execute(NO_FORKS + "sys.addaudithook(refuse)" + FILES, tmp_path)


def test_it_runs_without_what_only_unix_has(tmp_path):
    assert "closed: True" in execute(STANDARD + HIDING + FILES + EVERYTHING, tmp_path)
