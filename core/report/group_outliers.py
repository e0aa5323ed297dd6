"""How far each scan's measures lie from those of the scans like it."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats

# A measure is an outlier past this many robust standard deviations.
OUTLIER = 4.0
# Fewer scans than this tell nothing of what is usual.
FEWEST_SCANS = 4
# A protocol with this many scans is judged by its own; a rarer one by the whole study's.
PROTOCOL_SCANS = 10
# The spread of a logarithm that is assumed before any scan is seen, and how many scans that counts
# as. It steadies a small study's estimate, and stands in where most scans have one value.
PRIOR_SPREAD, PRIOR_SCANS, LEAST_SPREAD = 0.1, 3, 0.03


@dataclass(frozen=True)
class Measure:
    """A column of the table.

    Attributes:
        name: Its title.
        kind: "total", "structure" or "quality".
        values: (scans,) NaN where a scan has none.
        slight: An amount that is too small to matter, which keeps changes near 0 from counting.
    """

    name: str
    kind: str
    values: Floats
    slight: float


def robust_scores(measure: Measure, sizes: Floats, protocols: Sequence[Hashable]) -> Floats:
    """(scans,) the distance of each value's logarithm from the median, in robust SDs.

    A structure is judged as a share of the (scans,) `sizes`. NaN where it can't be told.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        logs = np.log(np.maximum(measure.values, 0) + measure.slight)
        logs -= np.log(sizes) if measure.kind == "structure" else 0
    scores, known = np.full(len(logs), np.nan), np.isfinite(logs)
    counts = Counter(each for each, has in zip(protocols, known, strict=True) if has)
    common = [protocol for protocol, count in counts.items() if count >= PROTOCOL_SCANS]
    for members in (known, *(known & [each == own for each in protocols] for own in common)):
        if (count := np.count_nonzero(members)) >= FEWEST_SCANS:
            offsets = logs[members] - np.median(logs[members])
            seen = max(1.4826 * np.median(np.abs(offsets)), LEAST_SPREAD)
            variance = (count * seen**2 + PRIOR_SCANS * PRIOR_SPREAD**2) / (count + PRIOR_SCANS)
            scores[members] = offsets / np.sqrt(variance)
    return scores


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
