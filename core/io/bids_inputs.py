"""The anatomical scans of a BIDS dataset, found by the naming rules of the BIDS schema."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from anamode.core.errors import AnamodeError, listed, warn
from anamode.core.io.names import BIDS_CONTRASTS

_POINTER = b"/annex/objects/"
_POINTER_BYTES = 1024


@dataclass(frozen=True)
class Image:
    """A file, and the parts of its name under the schema's names: `subject`, `run`, `suffix`..."""

    path: Path
    parts: Mapping[str, str]

    @property
    def contrast(self) -> str:
        return self.parts["suffix"]

    @property
    def entities(self) -> str:
        """Such as `sub-01_ses-a_run-2`."""
        return self.path.name.rpartition("_")[0]


@dataclass(frozen=True)
class Scan:
    """An image to segment, and its session's images of other contrasts.

    Attributes:
        image: The results take its name and its grid.
        folder: Where it lies in the dataset, such as `sub-01/ses-a/anat`.
        others: By contrast, and within each the one whose name is most like the image's first.
        twins: Other files of the image's name, as a `.nii` beside a `.nii.gz`.
    """

    image: Image
    folder: Path
    others: tuple[Image, ...]
    twins: tuple[Path, ...]

    @property
    def name(self) -> str:
        return self.image.entities

    @property
    def participant(self) -> str:
        return self.folder.parts[0]

    @property
    def paths(self) -> list[Path]:
        return [self.image.path, *self.twins, *(other.path for other in self.others)]

    def fingerprints(self) -> list[str]:
        return list(map(fingerprint, self.paths))

    def absent(self) -> int:
        """How many of its files have no content here."""
        return sum(bool(absence(path)) for path in self.paths)


def find_scans(
    dataset: Path, participants: Sequence[str] = (), contrasts: Sequence[str] = BIDS_CONTRASTS
) -> list[Scan]:
    """In each session, a scan for each image of the first of the `contrasts` that it has."""
    folders = sorted(path for path in dataset.glob("sub-*") if path.is_dir())
    if not folders:
        raise AnamodeError(f"{dataset} has no sub-* folders. Give the top of a BIDS dataset.")
    wanted = {f"sub-{label.removeprefix('sub-')}" for label in participants}
    if unknown := sorted(wanted - {folder.name for folder in folders}):
        known = listed([folder.name for folder in folders])
        raise AnamodeError(f"{dataset} has no {listed(unknown)}; it has {known}.")

    scans: list[Scan] = []
    misnamed: list[str] = []
    without = []
    for subject in (folder for folder in folders if not wanted or folder.name in wanted):
        before = len(scans)
        for session in (subject, *sorted(subject.glob("ses-*"))):
            images = list(_images(dataset, session / "anat", contrasts, misnamed))
            scans += _scans(images, session.relative_to(dataset) / "anat", contrasts)
        without += [subject.name] * (len(scans) == before)
    if misnamed:
        warn(f"These names are not those of raw BIDS images, and are skipped: {listed(misnamed)}.")
    lack = f"no {' or '.join(contrasts)} image in an anat folder"
    if not scans:
        raise AnamodeError(f"{dataset} has {lack} of {listed(without)}.")
    if without:
        warn(f"There is {lack} of {listed(without)}.")
    return scans


@cache
def _naming_rules() -> list[re.Pattern[str]]:
    from bidsschematools.rules import regexify_filename_rules
    from bidsschematools.schema import load_schema

    schema = load_schema()
    rules = regexify_filename_rules(schema.rules.files.raw.anat, schema, level=1)
    return [re.compile(rule["regex"]) for rule in rules]


def _images(
    dataset: Path, folder: Path, contrasts: Sequence[str], misnamed: list[str]
) -> Iterator[Image]:
    """The magnitude images of these contrasts. Files that only look like one join `misnamed`."""
    for path in sorted(folder.glob("[!.]*.nii*")):
        name = path.relative_to(dataset).as_posix()
        if found := next(filter(None, (rule.match(name) for rule in _naming_rules())), None):
            parts = {key: value for key, value in found.groupdict().items() if value}
            if parts["suffix"] in contrasts and parts.get("part", "mag") == "mag":
                yield Image(path, parts)
        elif any(contrast.lower() in path.name.lower() for contrast in contrasts):
            misnamed.append(name)


def _scans(images: Sequence[Image], folder: Path, contrasts: Sequence[str]) -> Iterator[Scan]:
    first = min((image.contrast for image in images), key=contrasts.index, default=None)
    by_name = defaultdict(list)
    for image in images:
        if image.contrast == first:
            by_name[image.entities].append(image)
    for image, *twins in by_name.values():
        ranked = sorted(
            (contrasts.index(other.contrast), _unlikeness(image, other), number)
            for number, other in enumerate(images)
            if other.contrast != first
        )
        others = tuple(images[number] for *_, number in ranked)
        yield Scan(image, folder, others, tuple(twin.path for twin in twins))


def _unlikeness(image: Image, other: Image) -> int:
    keys = {*image.parts, *other.parts} - {"extension"}
    return sum(image.parts.get(key) != other.parts.get(key) for key in keys)


def fingerprint(path: Path) -> str:
    """Text that changes with a file's content, and not with its date, place or being fetched.

    It is the MD5 sum, which DataLad's links hold too, so saving or unlocking a file keeps it.
    """
    try:
        if key := _annex_key(path):
            return re.sub(r"^MD5E?-.*--([0-9a-f]{32}).*", r"\1", key)
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    except OSError:
        return "unreadable"


def _annex_key(path: Path) -> str | None:
    """What git-annex calls the content, if the file is its link or its placeholder for it."""
    if path.is_symlink() and "annex/objects/" in (target := path.readlink()).as_posix():
        return target.name
    if path.is_file() and path.stat().st_size < _POINTER_BYTES:
        content = path.read_bytes()
        if content.startswith(_POINTER):
            return content.removeprefix(_POINTER).decode(errors="replace").strip()
    return None


def absence(path: Path) -> str | None:
    """Why a file that is listed has no content here, if it has none."""
    if not path.exists() or path.stat().st_size < _POINTER_BYTES:
        if _annex_key(path):
            return "its content has not been fetched. Run `datalad get` on it."
        if path.is_symlink() and not path.exists():
            return f"it is a link to {path.readlink()}, which does not exist."
    return None
