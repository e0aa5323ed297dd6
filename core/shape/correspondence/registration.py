"""Register a subject: search for its pose and side, and say how sure the choice is.

A rigid fit cannot tell the poses of a round or variable shape apart, but the wrong ones need much
more bending. So the likely poses are all fitted, ever more finely, until one leads.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from anamode.core.shape.correspondence.pose import (
    Pose,
    PoseSearch,
    distinct,
    is_turned,
    landmark_poses,
    normalising,
)
from anamode.core.shape.correspondence.posterior import (
    COARSE,
    FINE,
    MEDIUM,
    Posterior,
    Problem,
    fit,
)

# Of each side, this many poses at most are fitted: those whose rigid cost is within this many
# times the best. On the most variable real shapes tried, the true pose always made the cut.
STARTS, RIGID_CUT = 5, 1.6
# Under the first energy, a coarse fit that is near all over is not tried with a break. Under the
# second, it is not tried at other sizes.
WELL_FITTED = (1.0, 2.0)
# Sizes within this ratio lead to the same fits. No surface is matched with one that is the next
# ratio larger.
SAME_SIZE, MAX_SIZE_RATIO = 1.15, 4.0
# A margin is one fit's energy over another's. Under the first, the two may change places with other
# samples; under the second, they tie; over the third, the worse is beaten. Wrong poses of femurs
# and tali have over twice the energy of the right one.
NOISE_MARGIN, TIE_MARGIN, CLEAR_MARGIN = 1.1, 1.2, 1.5
# Added to both energies of a margin: a smaller gap between two poses proves nothing.
ENERGY_FLOOR = 0.1
# Scans of one study rarely differ by more than this turn, in degrees, in the scanner's frame.
SCANNER_ANGLE = 45.0


@dataclass(frozen=True)
class Registration:
    """The chosen fit, and how many times worse its nearest rivals are.

    Attributes:
        posterior: The fit, at the finest level.
        rivals: The other fits of an allowed side that it has not beaten.
        pose_margin: For another pose of the same side.
        side_margin: For the other side; under one if that fits better but was not allowed.
    """

    posterior: Posterior
    rivals: list[Posterior]
    pose_margin: float
    side_margin: float


def register(problem: Problem, mirror: bool, frame: Pose, is_placed: bool = False) -> Registration:
    """Fit a subject in any pose; of the other side too, if `mirror`.

    `frame` maps the template's file to the prior, and so hints at the subject's size and pose.
    If the subject `is_placed` in about that pose, no rival that only ties with it counts.
    """

    def is_barred(each: Posterior) -> bool:
        return each.pose.reflects and not mirror

    fits: list[Posterior] = []
    for attempt, starts in enumerate(_starts(problem, mirror, frame)):
        fits += [fit(problem, start, COARSE) for start in starts]
        best = min(fits, key=lambda each: (is_barred(each), each.energy))
        if best.energy < WELL_FITTED[min(attempt, 1)] and (attempt or best.is_near):
            break
    margins: list[tuple[float, Posterior]] = []
    for level, most in ((MEDIUM, STARTS + 1), (FINE, STARTS - 1), (None, 0)):
        fits = sorted(_distinct(fits, problem), key=lambda each: (is_barred(each), each.energy))
        ranked = sorted(((margin(each, fits[0]), each) for each in fits), key=lambda e: e[0])
        count = min(sum(ratio < CLEAR_MARGIN for ratio, _ in ranked), most)
        margins += ranked[count:]
        if level:
            # A coarse fit can't follow an unusual subject, so a break is not yet a fair rival.
            unbroken = [each for each in fits if not each.is_broken and level is MEDIUM]
            going = [fits[0], *unbroken[:1], *(each for _, each in ranked[:count])]
            fits = [fit(problem, each, level) for each in dict.fromkeys(going)]

    # Shape cannot settle a tie, but the frame that the files came in may. Failing that, a subject
    # is not reflected for the sake of a difference that is only noise.
    allowed = [(margin(each, fits[0]), each) for each in fits if not is_barred(each)]
    chosen = [
        *(each for ratio, each in allowed if ratio < TIE_MARGIN and _is_as_scanned(each, frame)),
        *(each for ratio, each in allowed if ratio < NOISE_MARGIN and not each.pose.reflects),
        fits[0],
    ][0]
    nearest = {False: np.inf, True: np.inf}
    for ratio, rival in margins:
        if is_turned(rival.pose, chosen.pose):
            is_other_side = rival.pose.reflects != chosen.pose.reflects
            nearest[is_other_side] = min(nearest[is_other_side], ratio / margin(chosen, fits[0]))
    if is_placed and _is_as_scanned(chosen, frame):
        nearest = {
            side: ratio if ratio < 1 / TIE_MARGIN else max(ratio, CLEAR_MARGIN)
            for side, ratio in nearest.items()
        }
    rivals = [each for _, each in allowed if each is not chosen]
    return Registration(chosen, rivals, nearest[False], nearest[True])


def margin(rival: Posterior, best: Posterior) -> float:
    return (rival.energy + ENERGY_FLOOR) / (best.energy + ENERGY_FLOOR)


def _is_as_scanned(found: Posterior, frame: Pose) -> bool:
    """Whether a fit is near the pose in which the subject's file and the template's already lie."""
    return not is_turned(found.pose, frame, SCANNER_ANGLE)


def _distinct(fits: list[Posterior], problem: Problem) -> Iterator[Posterior]:
    """The best fit in each pose with a break, and without one."""
    for is_broken in (False, True):
        alike = sorted((f for f in fits if f.is_broken == is_broken), key=lambda f: f.energy)
        yield from (alike[n] for n in distinct([each.pose for each in alike], problem.subject))


def _starts(problem: Problem, mirror: bool, frame: Pose) -> Iterator[list[Posterior]]:
    """Starts for an intact subject, then for a broken one at each size that it may have."""
    guided = landmark_poses(problem.goals, problem.landmarks)
    scales = [problem.scale] if problem.scale else _scales(problem, frame.scale)
    for scale in scales[:1] if guided else scales:
        poses = guided or _likely_poses(problem, scale, mirror)
        for is_intact in (True, False) if problem.may_be_intact and scale == scales[0] else [False]:
            yield [Posterior(pose, problem.prior.rest, is_intact) for pose in poses]


def _likely_poses(problem: Problem, scale: float, mirror: bool) -> list[Pose]:
    if scale * problem.subject.size < SAME_SIZE:
        found = problem.prior.search(problem.subject, scale)
    else:
        reverse = PoseSearch(problem.subject)(problem.prior.samples, 1 / scale)
        found = [(cost, pose.inverse()) for cost, pose in reverse]
    least, poses = next(cost for cost, pose in found if mirror or not pose.reflects), []
    for reflects in (False, True):
        side = [entry for entry in found if entry[1].reflects == reflects][:STARTS]
        # The best of each side is always fitted, to give the side's margin.
        poses += [pose for cost, pose in side if cost < RIGID_CUT * least or cost == side[0][0]]
    return poses


def _scales(problem: Problem, own: float) -> list[float]:
    """The scales at which a subject has the template's area, units or girth, or half its area."""
    template, subject = problem.prior.samples, problem.subject
    template_girth, girth = (
        np.sqrt(np.linalg.eigvalsh(np.cov(each.points.T))[:2].sum()) for each in (template, subject)
    )
    whole = normalising(subject).scale
    scales = [whole]
    for scale in (own, template_girth / girth, whole / np.sqrt(2)):
        ratios = np.abs(np.log(np.divide(scales, scale)))
        if ratios.min() > np.log(SAME_SIZE) and ratios[0] < np.log(MAX_SIZE_RATIO):
            scales.append(float(scale))
    return scales
