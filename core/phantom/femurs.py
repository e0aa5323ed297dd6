"""A simulated population of femur-like bones, with planted modes. Lengths are in mm."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Array, Bools, Floats
from anamode.core.checks import require_count, require_number
from anamode.core.image.volume import Volume
from anamode.core.mesh import Mesh, centroid, lengths
from anamode.core.resources import require_memory
from anamode.core.shape.alignment import Similarity, best_rotations
from anamode.core.shape.model import ShapeModel

# The bone is a smooth union of capsules: (one end, other end, radius). x is medial, y is
# anterior, and z runs from the knee to the hip.
HEAD, TROCHANTER, CONDYLE = (46, 12, 405), (-22, -6, 385), (25, -12, 22)
_CAPSULES = (
    ((0, 0, 45), (-2, 10, 200), 14),
    ((-2, 10, 200), (-6, 0, 360), 14),
    ((-6, 0, 360), HEAD, 14),
    (HEAD, HEAD, 24),
    ((-12, -2, 362), TROCHANTER, 15),
    ((9, -13, 335), (9, -13, 335), 7),
    ((22, 10, 24), CONDYLE, 20),
    ((-21, 14, 26), (-24, -9, 24), 18),
    ((0, 2, 85), (0, 4, 40), 17),
)
_BLEND = 3.0
_BOX = np.array([[-55.0, -45.0, -10.0], [85.0, 50.0, 440.0]])
# The isosurface of this bone has about this many vertices at 1 mm.
_VERTICES_AT_1_MM = 81_000

MODE_NAMES = ("length", "head offset", "condyle depth", "shaft bow", "trochanter height")
_GROWTH_SD = (0.025, 0.025, 0.035)  # along each axis: longer bones are somewhat wider
# (centre, reach, displacement for one standard deviation) of each local mode.
LOCAL_MODES = (
    (HEAD, 62, (5.0, 0.0, 0.0)),
    (CONDYLE, 50, (0.0, -4.0, 0.0)),
    ((-2, 10, 200), 110, (0.0, 2.6, 0.0)),
    (TROCHANTER, 40, (0.0, 0.0, 3.5)),
)
# The two groups differ in the last mode: this is the correlation of its score with the group.
GROUP_CORRELATION = 0.9


@dataclass(frozen=True)
class Femurs:
    """`truth` holds the planted modes and scores; `meshes` have noise, and are not yet posed.

    `table` has a row for each bone, with its group, age and sex.
    """

    truth: ShapeModel
    meshes: list[Mesh]
    poses: list[Similarity]
    table: list[dict[str, object]]

    def posed(self, index: int) -> Mesh:
        """One bone in its random pose, as the command writes it."""
        mesh = self.meshes[index]
        return Mesh(self.poses[index](mesh.points), mesh.faces, mesh.space)

    def volume(self, index: int, voxel_size: float = 1.5) -> Volume:
        """The same as a label volume, with voxels of `voxel_size` mm."""
        from anamode.core.phantom.voxels import voxelise

        require_number("voxel_size", voxel_size, 0.1, 10)
        return Volume(*voxelise(self.meshes[index], self.poses[index], voxel_size))


def phantom_femurs(
    subjects: int = 24, vertices: int = 4000, noise: float = 0.1, seed: int = 0
) -> Femurs:
    """Bones in correspondence with about this many vertices, and white `noise` on each.

    The planted scores are uncorrelated in the sample itself, if there are enough subjects.
    """
    require_count("subjects", subjects)
    require_count("vertices", vertices, 50)
    require_number("noise", noise, 0)
    require_memory(24 * subjects * vertices, f"Making {subjects:,} bones of {vertices:,} vertices")
    random = np.random.default_rng(seed)
    template = _template(vertices)
    modes = _planted_modes(template.points)
    group = np.arange(subjects) % 2
    scores = _scores(random, group, len(modes))
    digits = max(len(str(subjects)), 2)
    truth = ShapeModel(
        mean=template.points,
        faces=template.faces,
        modes=modes,
        scores=scores,
        subjects=tuple(f"femur_{number:0{digits}}" for number in range(1, subjects + 1)),
        align="rigid",
        frame=np.eye(3),
        total_variance=float(np.vdot(modes, modes) + noise**2 * template.points.size),
        size=float(np.linalg.norm(template.points - centroid(template.points))),
        space=template.space,
    )
    meshes = [
        truth.displaced(np.tensordot(row, modes, 1) + random.normal(0, noise, truth.mean.shape))
        for row in scores
    ]
    turns = best_rotations(random.standard_normal((subjects, 3, 3)))
    poses = [Similarity(turn, 1.0, random.uniform(-100, 100, 3)) for turn in turns]
    table: list[dict[str, object]] = [
        {
            "subject": name,
            "group": ("control", "treated")[member],
            "age": int(random.integers(20, 81)),
            "sex": "FM"[random.integers(2)],
        }
        for name, member in zip(truth.subjects, group, strict=True)
    ]
    return Femurs(truth, meshes, poses, table)


def _scores(random: np.random.Generator, group: Array, count: int) -> Floats:
    draws = random.standard_normal((len(group), count))
    if len(group) > count + 1:
        basis = np.linalg.qr(np.column_stack([np.ones(len(group)), group, draws]))[0]
        draws = basis[:, 2:] * np.sqrt(len(group))
    contrast = (group - group.mean()) / (group.std() or 1)
    draws[:, -1] = GROUP_CORRELATION * contrast + np.sqrt(1 - GROUP_CORRELATION**2) * draws[:, -1]
    return draws


def _planted_modes(points: Floats) -> Floats:
    modes = [(points - centroid(points)) * _GROWTH_SD]
    for centre, reach, displacement in LOCAL_MODES:
        # Full within 40% of the reach, and easing to nothing at the reach.
        ease = np.clip((1 - lengths(points - centre) / reach) / 0.6, 0, 1)
        modes.append(np.outer(ease**2 * (3 - 2 * ease), displacement))
    return np.array(modes)


def _depth(points: Floats) -> Floats:
    """Roughly the distance inside the bone's surface; negative outside."""
    total = np.zeros(points.shape[:-1])
    for start, end, radius in _CAPSULES:
        axis, offset = np.subtract(end, start), points - start
        along = np.clip(offset @ axis / max(axis @ axis, 1), 0, 1)
        total += np.exp((radius - lengths(offset - along[..., None] * axis)) / _BLEND)
    return np.asarray(_BLEND * np.log(total))


def _template(vertices: int) -> Mesh:
    from anamode.core.mesh.isosurface import label_surface

    spacing = np.sqrt(_VERTICES_AT_1_MM / vertices)
    xs, ys, zs = (np.arange(low, high, spacing) for low, high in _BOX.T)
    plane = np.stack(np.meshgrid([0.0], ys, zs, indexing="ij"), axis=-1)[0]
    inside: Bools = np.array([_depth(plane + np.array([x, 0, 0])) > 0 for x in xs])
    affine = np.diag([spacing, spacing, spacing, 1])
    affine[:3, 3] = _BOX[0]
    mesh = label_surface(inside, affine)
    points = mesh.points
    for _ in range(3):  # Newton's steps onto the exact surface
        depth = _depth(points)[:, None]
        slope = (_depth(points[:, None] + 1e-3 * np.eye(3)) - depth) / 1e-3
        points = points - depth * slope / np.maximum(lengths(slope)[:, None] ** 2, 0.25)
    return Mesh(points, mesh.faces, mesh.space)
