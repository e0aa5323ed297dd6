"""A BIDS derivative of segmentations: its files, and the record of how each scan went."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from anamode.core.errors import AnamodeError
from anamode.core.io.bids_inputs import Scan
from anamode.core.io.outputs import check_folder, remove, together, write_bytes

BIDS_VERSION = "1.10.0"
_GROUP_FILES = "volumes.tsv", "volumes.json", "report.html"
# What BIDS has no rule for, and its validator is told to pass over.
_IGNORED = ("log", "figures", *_GROUP_FILES)
# Each tissue's abbreviation, and its number in BIDS's own table.
TISSUES = {"CSF": 3, "GM": 1, "WM": 2}
LABELS, STRUCTURES, MASK = "dseg", "desc-aseg_dseg", "desc-brain_mask"
FRACTIONS = tuple(f"label-{tissue}_probseg" for tissue in TISSUES)
_ENDINGS = (
    *(
        kind + end
        for kind in (LABELS, STRUCTURES, MASK, *FRACTIONS)
        for end in (".nii.gz", ".json")
    ),
    *(f"{kind}.tsv" for kind in (LABELS, STRUCTURES)),
)
_README = """Tissues and structures of each anatomical scan, from `anamode bids`.

sub-*/[ses-*/]anat holds the labels, the brain mask and the partial volumes, on each scan's grid.
After the group level, volumes.tsv has a row for each scan, volumes.json explains its columns, and
report.html shows which scans to check.
"""


@dataclass(frozen=True)
class Record:
    """What was done with one scan.

    Attributes:
        version: Of anamode.
        atlas: The fingerprint of the user's own atlas, if there was one.
        contrasts: Those that were asked for.
        inputs: The fingerprint of each of the scan's files.
        absent: How many of them had no content.
        used: The contrasts that the result rests on.
        totals, structures, quality: The measures, by their columns' names.
        notes: What the user was warned of.
        error: Why there is no result, if there is none.
    """

    version: str
    atlas: str
    contrasts: list[str]
    inputs: list[str]
    absent: int
    used: list[str] = field(default_factory=list)
    totals: dict[str, float] = field(default_factory=dict)
    structures: dict[str, float] = field(default_factory=dict)
    quality: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str = ""

    @property
    def settings(self) -> tuple[str, str, tuple[str, ...]]:
        return self.version, self.atlas, tuple(self.contrasts)

    def is_of(self, scan: Scan) -> bool:
        """Whether no image has changed or been fetched since. Dropping one changes nothing."""
        return self.inputs == scan.fingerprints() and self.absent <= scan.absent()


@dataclass(frozen=True)
class Derivative:
    """The output `folder` for a `dataset`. A scan's files are all under its participant's."""

    folder: Path
    dataset: Path

    def result(self, scan: Scan, ending: str) -> Path:
        return self.folder / scan.folder / f"{scan.name}_{ending}"

    def picture(self, scan: Scan) -> Path:
        return self.folder / scan.participant / "figures" / f"{scan.name}.png"

    def record_path(self, scan: Scan) -> Path:
        return self.folder / scan.participant / "log" / f"{scan.name}.json"

    def files(self, scan: Scan) -> list[Path]:
        """Those of a finished scan, but for its record."""
        return [*(self.result(scan, ending) for ending in _ENDINGS), self.picture(scan)]

    def is_whole(self, scan: Scan) -> bool:
        """A link counts even if DataLad has dropped its content."""
        return all(map(os.path.lexists, self.files(scan)))

    def record(self, scan: Scan) -> Record | None:
        return _read_record(self.record_path(scan))

    def records(self) -> dict[Path, Record]:
        """All that there are, by their paths."""
        paths = sorted(self.folder.glob("sub-*/log/sub-*.json"))
        return {path: record for path in paths if (record := _read_record(path))}

    def keep(self, scan: Scan, files: Mapping[Path, bytes], record: Record) -> None:
        """Replace all of a scan's files. The record comes last, and vouches for the others."""
        with together():
            for path in self.files(scan):
                if path in files:
                    write_bytes(path, files[path])
                else:
                    remove(path)
            write_bytes(self.record_path(scan), _as_json(asdict(record)))

    def group_files(self) -> list[Path]:
        """The table, the meanings of its columns, and the report."""
        return [self.folder / name for name in _GROUP_FILES]

    def keep_group(self, table: bytes, columns: object, report: bytes) -> list[Path]:
        paths = self.group_files()
        with together():
            for path, content in zip(paths, (table, _as_json(columns), report), strict=True):
                write_bytes(path, content)
        return paths

    def sidecar(self, description: str, sources: Sequence[Path], **more: str) -> bytes:
        names = [f"bids:raw:{path.relative_to(self.dataset).as_posix()}" for path in sources]
        fields = {"Description": description, "Sources": names, "SpatialReference": names[0]}
        return _as_json(fields | more)

    def check(self) -> None:
        """Refuse a folder that holds another dataset, whose files could be replaced."""
        check_folder(self.folder)
        if self.folder.exists() and self.folder.samefile(self.dataset):
            cause = "is the dataset itself"
        elif (description := self._description()) and not _our_entry(description):
            cause = "holds a dataset that anamode did not make"
        else:
            return
        raise AnamodeError(
            f"{self.folder} {cause}. Give the results a folder of their own, such as "
            f"{self.dataset / 'derivatives' / 'anamode'}."
        )

    def describe(self, version: str) -> None:
        """Write the files of the top folder. What the user has added to them stays."""
        link = os.path.relpath(self.dataset.resolve(), self.folder.resolve())
        description = self._description() or {
            "Name": "anamode: tissues and structures of the brain",
            "BIDSVersion": BIDS_VERSION,
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "anamode"}],
            "DatasetLinks": {"raw": Path(link).as_posix()},
        }
        entry = _our_entry(description)
        with together():
            if entry.get("Version") != version:
                entry["Version"] = version
                write_bytes(self.folder / "dataset_description.json", _as_json(description))
            for name, text in (("README", _README), (".bidsignore", "\n".join([*_IGNORED, ""]))):
                if not os.path.lexists(self.folder / name):
                    write_bytes(self.folder / name, text.encode())

    def _description(self) -> dict[str, Any] | None:
        path = self.folder / "dataset_description.json"
        if not path.exists():
            return None
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise AnamodeError(
                f"{path}: not a JSON object ({error}). Mend or delete it."
            ) from error


def _read_record(path: Path) -> Record | None:
    """One that is damaged is as good as none: its scan is done again."""
    with suppress(OSError, ValueError, TypeError):
        return Record(**json.loads(path.read_bytes()))
    return None


def _our_entry(description: Mapping[str, Any]) -> dict[str, Any]:
    makers = description.get("GeneratedBy")
    entries = (
        [each for each in makers if isinstance(each, dict)] if isinstance(makers, list) else []
    )
    return next((entry for entry in entries if entry.get("Name") == "anamode"), {})


def _as_json(content: object) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"
