"""One subject's result."""

from dataclasses import asdict, dataclass, fields

from anamode.core.mesh import Mesh
from anamode.core.shape.correspondence.surface_distance import SurfaceDistance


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
        """Its row of `quality.csv`."""
        unmeasured = dict.fromkeys(each.name for each in fields(SurfaceDistance))
        return {
            "status": self.status,
            "side": {None: None, False: "same", True: "mirrored"}[self.mirrored],
            **(asdict(self.distance) if self.distance else unmeasured),
            "pose_margin": round(self.pose_margin, 2),
            "side_margin": round(self.side_margin, 2),
            "note": self.note,
        }
