"""The group level of the BIDS App: one table of every scan's measures, and its report."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError, listed, warn
from anamode.core.io.bids_inputs import Scan, find_scans
from anamode.core.io.bids_outputs import Derivative, Record
from anamode.core.io.outputs import check_outputs
from anamode.core.io.tables import tsv
from anamode.core.report.group_outliers import FEWEST_SCANS, Measure, findings, robust_scores
from anamode.core.report.group_page import Entry, group_page
from anamode.core.resources import thread_map
from anamode.core.tissue.atlas.result import Quality

# A browser is slow to show a longer table.
MOST_SCANS = 20_000
# Amounts too small to matter: of a structure, of another volume, and of a measure with no unit.
SLIGHT_STRUCTURE_ML, SLIGHT_ML, SLIGHT = 1.0, 30.0, 0.01
TOTALS = {
    "csf_ml": "Cerebrospinal fluid.",
    "gm_ml": "Grey matter, with the deep nuclei.",
    "wm_ml": "White matter, with the brainstem.",
    "intracranial_ml": "The volume within the skull.",
}
MEANINGS = {
    "participant_id": "The participant.",
    "session_id": "The session.",
    "scan": "The entities of the scan's name, with which its results' names start.",
    "contrasts": "The contrasts that were segmented together. The results lie on the first.",
    **TOTALS,
    **dict(re.findall(r"^ +(\w+): (.*)$", Quality.__doc__ or "", re.MULTILINE)),
    "outlier_score": "The farthest that any measure lies from the median, in robust SDs.",
    "check": "Why the scan should be looked at, if it should.",
    "error": "Why the scan has no result, if it has none.",
}


def summarise_group(
    dataset: Path, output: Path, participants: Sequence[str] = ()
) -> dict[str, object]:
    """Write the table and the report of these `participants`, or of all. Returns their counts."""
    derivative = Derivative(output, dataset)
    derivative.check()
    check_outputs(derivative.group_files())
    scans, records, remarks = _gather(derivative, participants)

    measures = list(_measures(records))
    sizes = np.array([record.totals.get("intracranial_ml", np.nan) for record in records])
    protocols = [
        (scan.image.parts.get("acquisition"), *record.used)
        for scan, record in zip(scans, records, strict=True)
    ]
    scores = np.transpose([robust_scores(measure, sizes, protocols) for measure in measures])
    entries = [
        _entry(number, scan, record, derivative, measures, scores[number])
        for number, (scan, record) in enumerate(zip(scans, records, strict=True))
    ]
    rows = [_row(scan, entry, measures) for scan, entry in zip(scans, entries, strict=True)]
    meanings = {each.name: f"{each.name}." for each in measures} | MEANINGS
    in_ml = {m.name for m in measures if m.kind == "structure" or m.name.endswith("_ml")}
    dictionary = {
        name: {"Description": meanings[name], **({"Units": "mL"} if name in in_ml else {})}
        for name in rows[0]
    }
    page = group_page(entries, measures, scores, meanings, remarks)
    table, _, report = derivative.keep_group(tsv(rows), dictionary, page)

    failed = [entry.name for entry in entries if entry.error]
    if failed:
        remarks.append(f"{len(failed)} of {len(scans)} scans have no result: {listed(failed)}.")
    for remark in remarks:
        warn(remark)
    to_check = sum(entry.status == "check" for entry in entries)
    counts = {"scans": len(scans), "failed": len(failed), "to_check": to_check}
    return {**counts, "table": table, "report": report}


def _gather(
    derivative: Derivative, participants: Sequence[str]
) -> tuple[list[Scan], list[Record], list[str]]:
    """The dataset's scans, a record for each, and remarks on the study as a whole."""
    found = derivative.records()
    if not found:
        raise AnamodeError(f"{derivative.folder} has no results. Run the participant level first.")
    settings = Counter(record.settings for record in found.values()).most_common(1)[0][0]
    usual = next(record for record in found.values() if record.settings == settings)
    scans = find_scans(derivative.dataset, participants, usual.contrasts)
    if len(scans) > MOST_SCANS:
        raise AnamodeError(
            f"{derivative.dataset} has {len(scans):,} scans, and a report holds {MOST_SCANS:,}. "
            "Take them in parts, with --participant-label."
        )

    def current(scan: Scan) -> Record:
        record = found.get(derivative.record_path(scan))
        if record is None:
            cause = "not finished"
        elif record.contrasts != usual.contrasts:
            cause = f"segmented with other --contrasts than most ({','.join(usual.contrasts)})"
        elif not record.is_of(scan):
            cause = "its images have changed since it was segmented"
        elif not record.error and not derivative.is_whole(scan):
            cause = "some of its results are missing"
        elif record.settings != usual.settings:
            note = "It was segmented by another version or atlas than most."
            return replace(record, notes=[*record.notes, note])
        else:
            return record
        return Record("", "", [], [], 0, error=f"{cause}; run the participant level on it.")

    records = thread_map(current, scans)
    remarks = []
    used = Counter("+".join(record.used) for record in records if not record.error)
    if len(used) > 1:
        mixed = ", ".join(f"{count} on {name}" for name, count in used.most_common())
        remarks.append(
            f"The results rest on different contrasts ({mixed}), which shifts their volumes. "
            "Allow for that column in a model, or segment all alike with --contrasts."
        )
    if used.total() < FEWEST_SCANS:
        remarks.append(
            f"It takes {FEWEST_SCANS} results to tell an outlier. Look at every picture."
        )
    gone = found.keys() - map(derivative.record_path, scans)
    if gone and not participants:
        names = listed(sorted(path.stem for path in gone))
        remarks.append(f"Results whose scans are no longer in the dataset are left out: {names}.")
    return scans, records, remarks


def _measures(records: Sequence[Record]) -> Iterator[Measure]:
    kinds: Mapping[str, list[dict[str, float]]] = {
        "total": [record.totals for record in records],
        "structure": [record.structures for record in records],
        "quality": [record.quality for record in records],
    }
    for kind, rows in kinds.items():
        always = TOTALS if kind == "total" else {}
        for name in dict.fromkeys([*always, *(name for row in rows for name in row)]):
            slight = SLIGHT_ML if name.endswith("_ml") else SLIGHT
            values = np.array([row.get(name, np.nan) for row in rows], float)
            yield Measure(
                name, kind, values, SLIGHT_STRUCTURE_ML if kind == "structure" else slight
            )


def _entry(
    number: int,
    scan: Scan,
    record: Record,
    derivative: Derivative,
    measures: Sequence[Measure],
    scores: Floats,
) -> Entry:
    picture = derivative.picture(scan)
    address = quote(picture.relative_to(derivative.folder).as_posix())
    return Entry(
        number,
        scan.name,
        "+".join(record.used),
        address if record.inputs and os.path.lexists(picture) else None,
        float(np.fmax.reduce(np.abs(scores))),
        [note.rstrip(".") for note in record.notes] + findings(measures, scores),
        record.error,
    )


def _row(scan: Scan, entry: Entry, measures: Sequence[Measure]) -> dict[str, object]:
    session = scan.image.parts.get("session")
    return {
        "participant_id": scan.participant,
        "session_id": session and f"ses-{session}",
        "scan": scan.name,
        "contrasts": entry.contrasts or None,
        **{each.name: float(f"{each.values[entry.number]:.7g}") for each in measures},
        "outlier_score": round(entry.score, 1),
        "check": "; ".join(entry.reasons),
        "error": entry.error,
    }
