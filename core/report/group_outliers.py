"""How far each scan's measures lie from those of the scans like it, and of the same person."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats

# A measure is an outlier past this many robust standard deviations.
OUTLIER = 4.0
# Fewer scans than this tell nothing of what is usual.
FEWEST_SCANS = 4
# A protocol with this many scans is judged by its own; a rarer one by all of its contrast.
PROTOCOL_SCANS = 10
# The spread of a logarithm that is assumed before any scan is seen, and how many scans that counts
# as. It steadies a small study's estimate, and stands in where most scans have one value.
PRIOR_SPREAD, PRIOR_SCANS, LEAST_SPREAD = 0.1, 3, 0.03
# A person's scans disagree past these percentages, of the skull and of the median structure.
# Rescans differ by about 1 in each, and two people by about 10.
SKULL_PERCENT, STRUCTURE_PERCENT = 3.0, 5.0


@dataclass(frozen=True)
class Measure:
    """A column of the table.

    Attributes:
        name: Its title.
        kind: "total", "structure", "region" or "quality".
        values: (scans,) NaN where a scan has none.
        slight: An amount that is too small to matter, which keeps changes near 0 from counting.
    """

    name: str
    kind: str
    values: Floats
    slight: float

    def logs(self) -> Floats:
        logs: Floats = np.log(np.maximum(self.values, 0) + self.slight)
        return logs


@dataclass(frozen=True)
class Visits:
    """A person's `scans` by number, and the range in percent of their `skull` and `structures`."""

    person: str
    scans: list[int]
    skull: float
    structures: float

    @property
    def disagree(self) -> bool:
        return self.skull > SKULL_PERCENT or self.structures > STRUCTURE_PERCENT

    def finding(self) -> str:
        return (
            f"{self.person}'s visits disagree: by {self.skull:.1f}% in intracranial volume, and by "
            f"{self.structures:.1f}% in the median structure"
        )


def robust_scores(
    measure: Measure, sizes: Floats, protocols: Sequence[Sequence[Hashable]]
) -> Floats:
    """(scans,) the distance of each value's logarithm from the median, in robust SDs.

    A structure is judged as a share of the (scans,) `sizes`. Scans are compared only if their
    `protocols` start with the same contrast. NaN where too few are alike.
    """
    logs = measure.logs() - (np.log(sizes) if measure.kind == "structure" else 0)
    scores, known = np.full(len(logs), np.nan), np.flatnonzero(np.isfinite(logs)).tolist()
    for parts, fewest in ((1, FEWEST_SCANS), (None, PROTOCOL_SCANS)):
        groups = defaultdict(list)
        for number in known:
            groups[tuple(protocols[number][:parts])].append(number)
        for members in (group for group in groups.values() if len(group) >= fewest):
            offsets, count = logs[members] - np.median(logs[members]), len(members)
            seen = max(1.4826 * np.median(np.abs(offsets)), LEAST_SPREAD)
            variance = (count * seen**2 + PRIOR_SCANS * PRIOR_SPREAD**2) / (count + PRIOR_SCANS)
            scores[members] = offsets / np.sqrt(variance)
    return scores


def compare_visits(
    people: Sequence[str], sizes: Floats, measures: Sequence[Measure]
) -> list[Visits]:
    """Of each of the (scans,) `people` who has several results. An adult's skull does not grow."""
    scans = defaultdict(list)
    for number in np.flatnonzero(np.isfinite(sizes)).tolist():
        scans[people[number]].append(number)
    logs = np.array([np.log(sizes), *(m.logs() for m in measures if m.kind == "structure")])
    found = []
    for person, own in scans.items():
        if len(own) > 1:
            skull, *others = 100 * np.expm1(np.ptp(logs[:, own], axis=1))
            whole = [percent for percent in others if np.isfinite(percent)]
            found.append(Visits(person, own, float(skull), float(np.median(whole or [0]))))
    return found


def findings(measures: Sequence[Measure], scores: Floats) -> list[str]:
    """One scan's outlying measures in words, worst first, from its (measures,) `scores`."""
    outlying = np.flatnonzero(np.abs(scores) > OUTLIER).tolist()
    # A faulty scan upsets many structures, and its quality tells why.
    kinds = ("quality", "total", "structure")
    order = sorted(outlying, key=lambda n: (kinds.index(measures[n].kind), -abs(scores[n])))
    return [
        f"{measures[n].name} is {'high' if scores[n] > 0 else 'low'} ({abs(scores[n]):.1f} SD)"
        for n in order
    ]
