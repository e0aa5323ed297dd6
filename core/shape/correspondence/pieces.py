"""Decide which of a subject's separate pieces answers to each of the template's.

One pose is found for the whole, and the pieces are paired by how near it brings them. Each is
then fitted on its own, so that a joint may bend and no vertex can cross it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError
from anamode.core.mesh.cleaning import Surface
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.correspondence.assessment import MIN_COVERED, OTHER_SIDE, assess_pieces
from anamode.core.shape.correspondence.fit import Fit
from anamode.core.shape.correspondence.levels import COARSE, MEDIUM
from anamode.core.shape.correspondence.orientation import CLEAR_MARGIN, NOISE
from anamode.core.shape.correspondence.pose import NORMAL_WEIGHT, search_poses
from anamode.core.shape.correspondence.subject import Subject, sample_subject
from anamode.core.shape.correspondence.template import MAX_PIECES, Template
from anamode.core.shape.correspondence.transforms import IDENTITY, Pose, landmark_poses, normalising
from anamode.core.shape.correspondence.warp import UNBENT, Warp, fit_warp

# The largest piece of each is also tried on this many of the other's, in case some are missing.
LEADING_PIECES = 3
PAIRING_SAMPLES = 100
# RMS distances, in a piece's size: under the first is a perfect match, and over the next is none.
MATCHED, UNMATCHED = 0.02, 0.3
# Pieces whose sizes differ by more than this factor are never the same bone.
SIZE_RATIO = 2.0
# Between pieces that differ only in size, a pose that keeps the units is preferred by this much.
RESCALING = 0.5


@dataclass(frozen=True)
class Paired:
    """A subject's piece, or None, for each of the template's parts.

    The pieces have been moved by `pose`. `dropped_share` of the subject's area is in none of them.
    """

    pose: Pose
    pieces: list[Subject | None]
    dropped_share: float


def pair_pieces(
    template: Template,
    surface: Surface,
    landmarks: Floats,
    mirror: bool,
    seed: int,
    posed: bool = False,
) -> Paired:
    """Sample a cleaned subject that has (K, 3) `landmarks`, and pair its pieces."""
    pieces = surface.select(surface.pieces < MAX_PIECES).split()
    shares = (1 - surface.dropped_share) / surface.area * np.array([each.area for each in pieces])
    if len(template.parts) == 1:
        only = replace(sample_subject(pieces[0], landmarks, seed), is_placed=posed)
        return Paired(IDENTITY, [only], 1 - shares[0])
    subjects = [sample_subject(piece, landmarks, seed) for piece in pieces]
    fixed = [part.frame.inverse().samples(part.spline.samples) for part in template.parts]
    moving = [subject.samples for subject in subjects]
    poses = landmark_poses(landmarks, template.landmarks)
    if not poses:
        pairs = [(_joined(fixed), _joined(moving[: len(fixed)]))]
        pairs += [(fixed[0], piece) for piece in moving[:LEADING_PIECES]]
        pairs += [(part, moving[0]) for part in fixed[1:LEADING_PIECES]]
        poses = [pose for pair in pairs for pose in _poses(*pair)]
    ranked = sorted(((*_pair(fixed, moving, pose), pose) for pose in poses), key=lambda e: e[0])

    def best_of(reflects: bool) -> Paired:
        _, partners, pose = next(entry for entry in ranked if entry[2].reflects == reflects)
        placed: list[Subject | None] = [None] * len(fixed)
        for part, index in partners.items():
            surface, samples = subjects[index].surface, subjects[index].samples
            placed[part] = Subject(
                pose.surface(surface), pose.samples(samples), pose(landmarks), True
            )
        return Paired(pose, placed, 1 - shares[list(partners.values())].sum())

    same, other = best_of(False), best_of(True)
    margin = _energy(template, other) / _energy(template, same)
    if margin < 1 / CLEAR_MARGIN and not mirror:
        raise AnamodeError(OTHER_SIDE)
    paired = other if mirror and margin < 1 / NOISE else same
    if (present := _share_present(template, paired)) < MIN_COVERED:
        raise AnamodeError(f"its pieces answer to only {present:.0%} of the template's surface.")
    return paired


def _share_present(template: Template, subject: Paired) -> float:
    pairs = zip(template.parts, subject.pieces, strict=True)
    return sum(part.frame.scale**-2 for part, piece in pairs if piece) / template.size**2


def _energy(template: Template, subject: Paired) -> float:
    """The geometric mean of the parts' energies after a quick warp, which tells the sides apart."""
    energies = []
    for part, piece in zip(template.parts, subject.pieces, strict=True):
        if piece:
            warp = fit_warp(part.spline, piece, Warp(part.frame, UNBENT), UNBENT, COARSE)
            energies.append(fit_warp(part.spline, piece, warp, UNBENT, MEDIUM).energy)
    return float(np.exp(np.log(energies or [1e30]).mean()))


def joined_fit(template: Template, subject: Paired, fits: Mapping[int, Fit]) -> Fit:
    """A subject's status, from the fits of the template's parts that it has, by their number."""

    def named(number: int, text: str) -> str:
        return f"in the template's piece {number + 1}, " * (len(template.parts) > 1) + text

    present = _share_present(template, subject)
    warnings = [named(number, text) for number, fit in fits.items() for text in fit.warnings]
    return Fit(
        failure=next((named(n, fit.failure) for n, fit in fits.items() if fit.failure), ""),
        warnings=(*warnings, *assess_pieces(1 - present, subject.dropped_share)),
        mirrored=subject.pose.reflects or any(fit.mirrored for fit in fits.values()),
        pose_margin=min(fit.pose_margin for fit in fits.values()),
        side_margin=min(fit.side_margin for fit in fits.values()),
    )


def _poses(fixed: SurfaceSamples, moving: SurfaceSamples) -> list[Pose]:
    frame = normalising(fixed)
    return [pose.then(frame.inverse()) for _, pose in search_poses(frame.samples(fixed), moving)]


def _joined(pieces: Sequence[SurfaceSamples]) -> SurfaceSamples:
    """The samples of several pieces as those of one surface, every prefix shared out by area."""
    places = np.concatenate([(np.arange(len(p.points)) + 0.5) / p.size**2 for p in pieces])
    order = np.argsort(places, kind="stable")[: min(len(piece.points) for piece in pieces)]
    size = float(np.linalg.norm([piece.size for piece in pieces]))
    far = [np.full_like(p.points, 100 * size) if p.to_rim is None else p.to_rim for p in pieces]
    return SurfaceSamples(
        np.concatenate([piece.points for piece in pieces])[order],
        np.concatenate([piece.normals for piece in pieces])[order],
        size,
        np.concatenate(far)[order],
    )


def _pair(
    fixed: Sequence[SurfaceSamples], moving: Sequence[SurfaceSamples], pose: Pose
) -> tuple[float, dict[int, int]]:
    """The mean log cost of the best pairing in one pose, and the moving piece of each fixed one."""
    from scipy.optimize import linear_sum_assignment

    posed = [pose.samples(piece.first(PAIRING_SAMPLES)) for piece in moving]
    costs = np.array(
        [[_cost(own.first(PAIRING_SAMPLES), other) for other in posed] for own in fixed]
    )
    # The cost levels off, so that a piece that is far away does not decide the pose.
    levelled = -np.log(1 / (costs + MATCHED**2) + 1 / UNMATCHED**2)
    rows, columns = linear_sum_assignment(levelled)
    partners = {int(r): int(c) for r, c in zip(rows, columns, strict=True) if costs[r, c] < 1}
    rescaling = RESCALING * min(abs(np.log(pose.scale)), 1)
    return float(levelled[rows, columns].mean() + rescaling), partners


def _cost(first: SurfaceSamples, second: SurfaceSamples) -> float:
    """The mean squared distance both ways, by position and normal, in the first's size."""
    if not 1 / SIZE_RATIO < first.size / second.size < SIZE_RATIO:
        return np.inf
    features = (
        np.hstack([s.points / first.size, NORMAL_WEIGHT * s.normals]) for s in (first, second)
    )
    table = cdist(next(features), next(features), "sqeuclidean")
    overhang = np.r_[
        second.overhang(table.argmin(axis=1), first.points),
        first.overhang(table.argmin(axis=0), second.points),
    ]
    squares = np.r_[table.min(axis=1), table.min(axis=0)]
    return float(np.average(squares, weights=np.where(overhang, 0.05, 1)))
