"""A field of displacement vectors on a surface."""

from dataclasses import dataclass

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError


@dataclass(frozen=True)
class Field:
    """One of `vectors` (V, 3) at each of `points` (V, 3), on `faces` (F, 3) or on none.

    `contrast` says in words what the vectors are.
    """

    points: Floats
    faces: Ints
    vectors: Floats
    space: str = ""
    contrast: str = ""


def require_faces(faces: Ints) -> None:
    if not len(faces):
        raise AnamodeError(
            "landmarks and point lists have no faces, and this needs a surface. Give the "
            "faces of a mesh with the same vertices where the points are read, as `faces_from` in "
            "Python or --faces in a fit command."
        )
