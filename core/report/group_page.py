"""The page by which a study's segmentations are checked: the worst scans first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.report import group_outliers
from anamode.core.report.group_outliers import OUTLIER, Measure, Visits
from anamode.core.report.pages import filled

# So many of the worst scans have their picture on the page; the others' are a click away.
CARDS = 24
# A chart marks this many scans, the farthest from the median, under a histogram of them all.
MARKS = 40
BARS = (8, 40)


@dataclass(frozen=True)
class Entry:
    """A scan, with the `number` of its row among the measures, and the address of its `picture`."""

    number: int
    name: str
    contrasts: str
    picture: str | None
    score: float
    reasons: list[str]
    error: str

    @property
    def status(self) -> str:
        return "failed" if self.error else "check" if self.reasons else "ok"


def group_page(
    entries: Sequence[Entry],
    measures: Sequence[Measure],
    scores: Floats,
    visits: Sequence[Visits],
    meanings: Mapping[str, str],
    remarks: Sequence[str],
) -> bytes:
    """The HTML, from the (scans, measures) `scores` and some `remarks` on the whole study."""
    outlying = np.abs(scores) > OUTLIER
    # Healthy anatomy has far outliers too, as in the ventricles of the old, so faults go first.
    faulty = [row[[measure.kind == "quality" for measure in measures]].any() for row in outlying]
    ranked = sorted(
        entries,
        key=lambda e: (not e.error, not faulty[e.number], not e.reasons, -np.nan_to_num(e.score)),
    )
    columns = [n for n, measure in enumerate(measures) if measure.kind != "structure"]
    return filled(
        "group_page.html",
        {"figure": _figure},
        entries=ranked,
        by_number=entries,
        visits=sorted(visits, key=lambda each: (not each.disagree, -each.skull)),
        columns=[(measures[n], outlying[:, n].tolist()) for n in columns],
        charts=[
            _chart(measure, scores[:, n], entries)
            for n, measure in enumerate(measures)
            if np.isfinite(measure.values).any()
        ],
        meanings=meanings,
        remarks=remarks,
        cards=CARDS,
        limits=group_outliers,
    )


def _chart(measure: Measure, scores: Floats, entries: Sequence[Entry]) -> dict[str, Any]:
    """A histogram and its marks, with places and heights in percent."""
    known = np.flatnonzero(np.isfinite(measure.values))
    values = measure.values[known]
    span = float(np.max([np.ptp(values), measure.slight / 10, values.max() / 10]))
    low = float(np.clip(values.max() - span, np.minimum(values.min(), 0), values.min()))
    ends = low, max(low + span, float(values.max()))
    counts, edges = np.histogram(values, int(np.clip(2 * len(values) ** 0.5, *BARS)), ends)
    places = 100 * (measure.values - edges[0]) / (edges[-1] - edges[0])
    farthest = known[np.argsort(np.nan_to_num(np.abs(scores[known])), kind="stable")[-MARKS:]]
    return {
        "measure": measure,
        "ends": (edges[0], edges[-1]),
        "median": (np.median(values), np.median(places[known])),
        "bars": (100 * counts / counts.max()).tolist(),
        "marks": [(entries[n], places[n], abs(scores[n]) > OUTLIER) for n in farthest],
    }


def _figure(value: float) -> str:
    """Two decimals, or fewer from 10 up, with no exponent."""
    if not np.isfinite(value):
        return ""
    return f"{value:.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"
