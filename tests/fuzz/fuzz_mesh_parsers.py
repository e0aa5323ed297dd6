"""Fuzz one of anamode's own mesh parsers with atheris. Not run by pytest.

    pip install atheris
    python tests/fuzz/fuzz_mesh_parsers.py .ply -max_total_time=60

A finding is a crash, a hang, a large allocation, an exception that is not the parser's own
refusal, or a mesh that changes when it is written and read again.
"""

import struct
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["anamode.core.io"]):
    from anamode.core.io.mesh_formats import obj
    from anamode.core.io.meshes import PARSERS, checked

from anamode.core.errors import AnamodeError

sys.path.insert(0, str(Path(__file__).parent.parent))
from mesh_files import POINTS, WRITERS, written


def check(parse, content):
    try:
        with np.errstate(all="ignore"):
            mesh = checked(parse(content))
    except (AnamodeError, ValueError, OverflowError, struct.error):
        return
    assert (mesh.points.dtype, mesh.faces.dtype) == (np.float64, np.int64)
    if len(mesh.faces):
        again = obj.parse(obj.encode(mesh))
        assert np.array_equal(again.points, mesh.points) and np.array_equal(again.faces, mesh.faces)


def main(suffix, *options):
    warnings.simplefilter("error")  # a library's warning would reach the user's terminal
    with tempfile.TemporaryDirectory() as corpus:
        np.savetxt(Path(corpus, "seed.particles"), POINTS[:3], "%g")
        for name in WRITERS:
            if name.lower().endswith(suffix):
                written(Path(corpus), name)
        limits = ["-timeout=10", "-malloc_limit_mb=200", "-max_len=4096"]
        atheris.Setup([sys.argv[0], *limits, *options, corpus], lambda c: check(PARSERS[suffix], c))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
