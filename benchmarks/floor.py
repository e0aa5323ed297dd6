"""The floor of a command: python floor.py OUTPUTS INPUT...

Starts Python, reads each input with anamode's reader, and copies the files that the command
wrote into OUTPUTS. It computes and compresses nothing.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

from anamode.core.io import names

outputs, *inputs = map(Path, sys.argv[1:])
meshes = []
for path in inputs:
    if names.suffix(path) in names.VOLUME_INPUTS:
        from anamode.core.io.volumes import read_volume

        read_volume(path, frames=True)
    elif path.suffix == ".npz":
        dict(np.load(path))
    elif path.suffix in (".tps", ".json"):
        from anamode.core.io.landmarks import read_specimens

        read_specimens(path)
    elif path.suffix != ".csv":
        meshes.append(path)
if meshes:
    from anamode.core.io.meshes import read_meshes

    sum(1 for _ in read_meshes(meshes))
shutil.copytree(outputs, outputs.with_name("floor"), dirs_exist_ok=True)
