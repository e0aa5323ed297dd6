"""Find the landmark file that belongs to each mesh."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from anamode.core.errors import AnamodeError, listed, warn
from anamode.core.io.landmarks import SUFFIXES, read_landmarks
from anamode.core.io.names import stem, subject_names
from anamode.core.shape.landmarks import Landmarks


def landmarks_of(meshes: Sequence[Path], folder: Path) -> dict[Path, Landmarks]:
    """Those of each mesh that has a file in `folder`, named as the mesh or as its result is."""
    stems = Counter(map(stem, meshes))
    found = {}
    for mesh, name in zip(meshes, subject_names(meshes), strict=True):
        names = [name, stem(mesh)] if stems[stem(mesh)] == 1 else [name]
        if path := _first([folder / each for each in names]):
            found[mesh] = read_landmarks(path)
    if not found:
        raise AnamodeError(
            f"{folder} has no landmark file named as a mesh is, such as "
            f"{subject_names(meshes)[0]}{SUFFIXES[0]}."
        )
    if unguided := [str(mesh) for mesh in meshes if mesh not in found]:
        warn(f"{folder} has no landmarks for {listed(unguided)}; those fits are not guided.")
    return found


def template_landmarks(template: Path, folder: Path) -> Landmarks:
    """A template's, from `folder` or else from beside it."""
    path = _first([folder / stem(template), template.parent / stem(template)])
    if not path:
        raise AnamodeError(
            f"The template needs landmarks too, such as {folder / stem(template)}{SUFFIXES[0]}."
        )
    return read_landmarks(path)


def _first(stems: Sequence[Path]) -> Path | None:
    suffixes = [*SUFFIXES, *map(str.upper, SUFFIXES)]
    paths = (Path(f"{each}{suffix}") for each in stems for suffix in suffixes)
    return next((path for path in paths if path.is_file()), None)
