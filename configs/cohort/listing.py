"""A cohort's list: a line for each subject, with a scan, then optionally a mask and channels."""

import csv
import hashlib
import re
import sys
import unicodedata
from collections import Counter
from pathlib import Path

NAME_BYTES = 80
IMAGES = r"nii|hdr|img|mg[hz]|mnc|nrrd|nhdr|mh[ad]"
IMAGE = rf"(?i)\.({IMAGES})(\.gz)?"
FILE = rf"(?i)\.({IMAGES}|vt[kpu]|ply|stl|obj|off|gii)(\.gz)?"
CHANNEL = r"(?i)t[12]|pd|flair|channel"
ID = r"(?i)id|(subject|participant|session)([ _]?id)?"


class Line:
    """One subject."""

    def __init__(self, fields, identifier):
        self.fields, self.identifier = fields, unicodedata.normalize("NFC", identifier)
        self.scan, self.mask, *self.channels = fields + [""] * (2 - len(fields))
        self.digest = hashlib.sha256("\t".join(fields).encode()).hexdigest()[:10]


def absolute(name):
    """Also keeps a name that starts with - or @ from being taken as an option or a list."""
    return str(Path(name).expanduser().absolute())


def read_lines(listing):
    lines = {}
    for number, (identifier, fields) in without_header(read_rows(listing)).items():
        while fields and not fields[-1]:
            fields.pop()
        line = Line(fields, identifier)
        if not line.scan or lines.setdefault(line.digest, line) is not line:
            sys.exit(f"Error: {listing}: line {number} has no scan, or repeats another line.")
    if not lines:
        sys.exit(f"Error: {listing} names no scans.")
    return list(lines.values())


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
        parts = [*scan.parent.parts, re.sub(FILE + "$", "", scan.name)]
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


def read_rows(listing):
    """Each line's cells by its number, without blank lines and # comments."""
    try:
        text = Path(listing).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        sys.exit(f"Error: {listing} cannot be read as a UTF-8 list of scans: {error}")
    # A comma or a semicolon may be part of a name, but not after a suffix or in a header.
    plain = re.sub(r"(?m)^\s*#.*\n?", "", text)
    between = re.search(FILE + r'"? *([,;])', plain) or re.match(r"[^./]*([,;])[^./]*\n", plain)
    delimiter = "\t" if "\t" in plain or not between else between[between.lastindex]
    rows = {}
    for number, line in enumerate(text.split("\n"), 1):
        (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        cells = [cell.strip() for cell in cells]
        if any(cells) and not cells[0].startswith("#"):
            rows[number] = cells
    return rows


def without_header(rows):
    """A header may move the mask to any column, and add columns that hold no files.

    Returns each line's id, if a column has them, and its files.
    """
    header = None
    for number, cells in list(rows.items()):
        if any(re.search(FILE + "$", cell) or Path(cell).parent != Path() for cell in cells):
            break
        header = rows.pop(number)
    if header is None:
        return {number: ("", cells) for number, cells in rows.items()}
    width = max(map(len, [header, *rows.values()]))
    header, *table = (cells + [""] * (width - len(cells)) for cells in [header, *rows.values()])
    images = [n for n in range(width) if any(re.search(FILE + "$", row[n]) for row in table)]
    images.sort(key=lambda n: not re.fullmatch(r"(?i)scans?|t1w?", header[n]))
    masks = [n for n in images if "mask" in header[n].lower()]
    if not masks and images[1:] and images[1] == images[0] + 1:
        masks = [] if re.search(CHANNEL, header[images[1]]) else [images[1]]
    scan, *channels = [n for n in images if n not in masks] or [0]
    if len(masks) > 1:
        sys.exit("Error: the list's header names more than one column of masks.")
    ids = [n for n in range(width) if n not in images and re.fullmatch(ID, header[n])]
    return {
        number: (
            "_".join(row[n] for n in ids if row[n]),
            [row[scan], row[masks[0]] if masks else "", *(row[n] for n in channels)],
        )
        for number, row in zip(rows, table, strict=True)
    }
