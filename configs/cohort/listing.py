"""A cohort's list: a line for each subject, with a scan, then optionally a mask and channels."""

import hashlib
import re
import unicodedata
from collections import Counter
from pathlib import Path

from anamode import AnamodeError
from anamode.core.io.reading import reading
from anamode.core.io.sheets import splittings

NAME_BYTES = 80
FILE = r"(?i)\.(nii|hdr|img|mg[hz]|mnc|nrrd|nhdr|mh[ad]|vt[kpu]|ply|stl|obj|off|gii)(\.gz)?$"
CHANNEL = r"(?i)t[12]|pd|flair|channel"
ID = r"(?i)id|(subject|participant|session)([ _]?id)?"


class Line:
    """One subject."""

    def __init__(self, fields, identifier="", lesion_mask=""):
        while fields and not fields[-1]:
            fields.pop()
        self.identifier, self.lesion_mask = unicodedata.normalize("NFC", identifier), lesion_mask
        self.scan, self.mask, *self.channels = fields + [""] * (2 - len(fields))
        self.files = [self.scan, self.mask, lesion_mask, *self.channels]
        self.digest = hashlib.sha256("\t".join(fields).encode(errors="replace")).hexdigest()[:10]


def absolute(name):
    """Also keeps a name that starts with - or @ from being taken as an option or a list."""
    return str(Path(name).expanduser().absolute())


def read_lines(listing):
    """Its cells are between tabs, commas or semicolons: whichever parts most files and titles."""
    with reading(listing, "a list of scans"):
        readings = [
            {number: cells for number, cells in rows if any(cells) and cells[0][:1] != "#"}
            for delimiter in "\t,;"
            for rows in splittings(listing, delimiter)
        ]
        lines = {}
        for number, line in _without_header(max(readings, key=_parts)).items():
            if not line.scan or lines.setdefault(line.digest, line) is not line:
                raise AnamodeError(f"line {number} has no scan, or repeats another line.")
        if not lines:
            raise AnamodeError("it names no scans.")
    return list(lines.values())


def _parts(rows):
    return sum(
        len(cells) if _is_header(cells) else sum(bool(re.search(FILE, cell)) for cell in cells)
        for cells in rows.values()
    )


def _is_header(cells):
    return not any(re.search(FILE, cell) or "/" in cell for cell in cells)


def hashed_names(lines):
    """Each depends on its line alone, so editing the list renames nothing."""
    scans = [Path(line.scan) for line in lines]
    return [
        _joined([scan.parent.name, scan.name.split(".")[0], line.digest], "[A-Za-z0-9-]+")
        for scan, line in zip(scans, lines, strict=True)
    ]


def readable_names(lines):
    """Each line's id, or else its file's stem, led by as many folders as it takes to differ."""
    choices = []
    for line in lines:
        scan = Path(unicodedata.normalize("NFC", line.scan))
        parts = [*scan.parent.parts, re.sub(FILE, "", scan.name)]
        tails = [parts[-depth:] for depth in range(1, len(parts) + 1)]
        if line.identifier:
            tails = [[line.identifier], *([line.identifier, *tail] for tail in tails)]
        choices.append([*filter(None, map(_joined, tails)), _joined([*tails[0], line.digest])])
    while True:
        counts = Counter(names[0].lower() for names in choices)
        clashing = [names for names in choices if names[1:] and counts[names[0].lower()] > 1]
        if not clashing:
            return [names[0] for names in choices]
        for names in clashing:
            del names[0]


def _joined(parts, word=r"[\w.-]+"):
    name = "_".join(re.findall(word, " ".join(parts)))
    return name.encode()[-NAME_BYTES:].decode(errors="ignore").lstrip("-_.")


def _without_header(rows):
    """Each `Line` by its number. A header may order the columns, and add some with no files."""
    header = None
    while rows and _is_header(next(iter(rows.values()))):
        header = rows.pop(next(iter(rows)))
    if header is None:
        return {number: Line(cells) for number, cells in rows.items()}
    width = max(map(len, [header, *rows.values()]))
    header, *table = (cells + [""] * (width - len(cells)) for cells in [header, *rows.values()])
    images = [n for n in range(width) if any(re.search(FILE, row[n]) for row in table)]
    images.sort(key=lambda n: not re.fullmatch(r"(?i)scans?|t1w?", header[n]))
    lesions = [n for n in images if "lesion" in header[n].lower()]
    images = [n for n in images if n not in lesions]
    masks = [n for n in images if "mask" in header[n].lower()]
    if not masks and images[1:] and images[1] == images[0] + 1:
        masks = [] if re.search(CHANNEL, header[images[1]]) else [images[1]]
    scan, *channels = [n for n in images if n not in masks] or [0]
    if masks[1:] or lesions[1:]:
        raise AnamodeError("its header names more than one column of masks.")
    ids = [n for n in range(width) if n not in images and re.fullmatch(ID, header[n])]
    return {
        number: Line(
            [row[scan], "".join(row[n] for n in masks), *(row[n] for n in channels)],
            "_".join(row[n] for n in ids if row[n]),
            "".join(row[n] for n in lesions),
        )
        for number, row in zip(rows, table, strict=True)
    }
