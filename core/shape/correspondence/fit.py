"""One subject's result."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any, TypeVar

from anamode.core.checks import require_instance
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh
from anamode.core.resources import Item, Result
from anamode.core.shape.correspondence.surface_distance import SurfaceDistance
from anamode.core.workers import process_stream

Kind = TypeVar("Kind", bound="Fit")
# Wraps the results of a pass as they arrive: (results, how many, the name of the pass).
Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]


def no_progress(results: Iterable[Any], *_: object) -> Iterable[Any]:
    return results


@dataclass(frozen=True)
class Fit:
    """A template as it lies on one subject, and how far it can be trusted.

    Attributes:
        mesh: The template's faces over the subject; None if it failed.
        failure: Why it failed, or "".
        warnings: What to check in a fit that did not fail.
        mirrored: Whether the subject is from the other side; None if it was never posed.
        pose_margin: How many times worse the next best pose fits.
        side_margin: The same for the other side; under one if that is better but not allowed.
        distance: How the mesh lies on the subject.
        is_template: Whether this subject was chosen as the template.
    """

    mesh: Mesh | None = None
    failure: str = ""
    warnings: tuple[str, ...] = ()
    mirrored: bool | None = None
    pose_margin: float = float("nan")
    side_margin: float = float("nan")
    distance: SurfaceDistance | None = None
    is_template: bool = False

    @property
    def status(self) -> str:
        return "failed" if self.failure else "check" if self.warnings else "ok"

    @property
    def note(self) -> str:
        return self.failure or "; ".join(self.warnings)

    def quality(self) -> dict[str, object]:
        """Its row of the command's table."""
        side = {None: None, False: "same", True: "mirrored"}[self.mirrored]
        return {"status": self.status, "side": side, **self.measures(), "note": self.note}

    def measures(self) -> dict[str, object]:
        unmeasured = dict.fromkeys(each.name for each in fields(SurfaceDistance))
        return {**(asdict(self.distance) if self.distance else unmeasured), **self.margins()}

    def margins(self) -> dict[str, object]:
        return {
            "pose_margin": round(self.pose_margin, 2),
            "side_margin": round(self.side_margin, 2),
        }


def attempt(step: Callable[[Item], Result], item: Item) -> Result | Fit:
    """The result of a step for one subject, or else a fit that says why it failed."""
    try:
        return step(item)
    except AnamodeError as error:
        return Fit(failure=str(error))


def each_subject(
    step: Callable[[Mesh], Kind],
    meshes: Iterable[Mesh],
    kind: type[Kind],
    progress: Progress,
    finished: Callable[[int, Kind], object],
) -> list[Kind]:
    """Fit subjects that do not depend on each other."""
    subjects, results = list(meshes), list[Kind]()
    for mesh in subjects:
        require_instance("each mesh", mesh, Mesh, "read_mesh")
    stream = process_stream(partial(attempt, step), subjects)
    for index, fit in enumerate(progress(stream, len(subjects), "fitting")):
        results.append(kind(**vars(fit)))
        finished(index, results[-1])
    return results
