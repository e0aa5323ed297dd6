"""Put one specimen's landmarks in the order of another's, and check them against their surface."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError
from anamode.core.mesh import HALF_TURN, lengths
from anamode.core.mesh.cleaning import Surface
from anamode.core.mesh.closest import Locator
from anamode.core.shape.correspondence.pose import landmark_poses
from anamode.core.shape.landmarks import Landmarks, label_order

# Most landmarks lie this near their surface, as a share of the root of its area. A few, such as
# the centre of a joint, need not.
MAX_GAP = 0.02
# On mouse skulls that were aligned beforehand, a skull's own landmarks lie up to 0.001 from it, and
# another's 0.0024 or more.
NOTABLE_GAP = 0.002
# After superimposition, a landmark is misplaced if it is this far from the template's, as a share
# of the root of the area. Those of real femurs and skulls stay under 0.06.
MAX_RESIDUAL = 0.15


def in_order_of(reference: Landmarks, landmarks: Landmarks) -> Floats:
    """(K, 3) in LPS: a row for each of the reference's, by label if the labels agree."""
    points = landmarks.placed_in("").points
    if reference.labels and (
        order := label_order(landmarks.labels, reference.labels, "the template")
    ):
        return np.where(np.asarray(order)[:, None] < 0, np.nan, points[order])
    if len(points) != len(reference.points):
        raise AnamodeError(
            f"it has {len(points)} landmarks and the template has {len(reference.points)}, with "
            "labels that do not pair them."
        )
    return points


def require_on_surface(points: Floats, surface: Surface) -> None:
    """Refuse (K, 3) landmarks that were placed on another mesh, or in another frame."""
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return
    tree = KDTree(surface.points, balanced_tree=False)
    gap, turned = (np.median(tree.query(each)[0]) for each in (points, points * HALF_TURN))
    limit = (MAX_GAP + 1 / np.sqrt(len(surface.points))) * np.sqrt(surface.area)
    if gap > limit:
        advice = (
            "They would fit if RAS and LPS were swapped; a file that names neither is LPS."
            if turned < limit
            else "Check that they are its own, and in its units."
        )
        raise AnamodeError(f"its landmarks lie about {gap:.3g} from its surface. {advice}")


def assess_template(points: Floats, labels: Sequence[str], surface: Surface) -> tuple[str, ...]:
    """Refuse (K, 3) landmarks that a surface can't carry to another, or say what to check."""
    given = np.flatnonzero(np.isfinite(points).all(axis=1))
    if not len(given):
        raise AnamodeError("all of its landmarks are missing.")
    gaps = lengths(Locator(surface).locate(points[given]).points - points[given])
    size = np.sqrt(surface.area)
    if gaps.max() > MAX_GAP * size:
        raise AnamodeError(
            f"its landmark {_name(given[gaps.argmax()], labels)} lies {gaps.max():.3g} from the "
            "template's surface, and only points on it can be transferred. Move or remove it."
        )
    gap = np.median(gaps)
    text = f"a template's landmarks lie about {gap:.2g} off its surface, so may be another mesh's"
    return (text,) if gap > NOTABLE_GAP * size else ()


def require_alike(points: Floats, reference: Floats, labels: Sequence[str], size: float) -> None:
    """Refuse landmarks that are not arranged as the template's are, on a surface of `size`."""
    poses = landmark_poses(points, reference)
    residuals = [np.nan_to_num(lengths(pose(points) - reference)) for pose in poses]
    if residuals and (best := min(residuals, key=np.max)).max() > MAX_RESIDUAL * size:
        name = _name(int(best.argmax()), labels)
        raise AnamodeError(
            f"its landmark {name} is far from where the template has it. Check their order."
        )


def _name(index: int, labels: Sequence[str]) -> str:
    return labels[index] if labels else str(index + 1)
