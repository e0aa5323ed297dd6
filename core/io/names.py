"""File suffixes, and the subject names that come from file names. Imports nothing heavy."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from anamode.core.errors import AnamodeError

PathLike = str | os.PathLike[str]

DATA_MESH_OUTPUTS = (".vtk", ".vtp")  # these carry point and cell data
MESH_OUTPUTS = (*DATA_MESH_OUTPUTS, ".ply", ".stl", ".obj", ".particles", ".pts")
VOLUME_OUTPUTS = (".nii.gz", ".nii", ".mgz", ".nrrd", ".mha")
# Each suffix, and the module of `volume_formats` that knows it.
VOLUME_INPUTS = {
    **dict.fromkeys((".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz"), "nifti"),
    **dict.fromkeys((".mgz", ".mgh", ".mgh.gz"), "mgh"),
    **dict.fromkeys((".mnc", ".mnc.gz"), "minc"),
    **dict.fromkeys((".nrrd", ".nhdr"), "nrrd"),
    **dict.fromkeys((".mha", ".mhd"), "metaimage"),
}


def suffix(path: Path) -> str:
    """The format's suffix in lower case, such as ".vtk" or ".nii.gz"."""
    last = path.suffix.lower()
    both = Path(path.stem).suffix.lower() + last
    return both if last == ".gz" or both == ".mrk.json" else last


def stem(path: Path) -> str:
    """The name without its suffix. FreeSurfer's `lh.white` has no suffix to lose."""
    if path.stem in ("lh", "rh") and suffix(path) not in (*MESH_OUTPUTS, *VOLUME_INPUTS, ".gii"):
        return path.name
    return path.name[: len(path.name) - len(suffix(path))]


def subject_names(paths: Sequence[Path]) -> list[str]:
    """A distinct name for each file: its stem, led by as many folders as it takes.

    `a/femur.ply` and `b/femur.ply` become `a_femur` and `b_femur`.
    """
    parts = [(*path.absolute().parent.parts[1:], path.name) for path in paths]
    for repeated, count in Counter(parts).items():
        if count > 1:
            raise AnamodeError(f"{paths[parts.index(repeated)]} is given {count} times.")
    # Files that share a folder and a stem are told apart by their suffix.
    twins = Counter((part[:-1], stem(path)) for part, path in zip(parts, paths, strict=True))
    parts = [
        (*part[:-1], stem(path) if twins[part[:-1], stem(path)] == 1 else path.name)
        for part, path in zip(parts, paths, strict=True)
    ]
    depths = [1] * len(paths)
    for _ in range(max(map(len, parts), default=1) + 1):
        names = ["_".join(part[-depth:]) for part, depth in zip(parts, depths, strict=True)]
        counts = Counter(names)
        if len(counts) == len(names):
            return names
        depths = [depth + (counts[name] > 1) for depth, name in zip(depths, names, strict=True)]
    return [f"{name}_{number}" for number, name in enumerate(names, 1)]
