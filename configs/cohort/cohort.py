#!/usr/bin/env python3
"""A cohort's list of scans, and its table of volumes. Needs only the standard library.

    cohort.py pending LIST OUT METHOD [SETTINGS]   print a line for each scan still to classify
    cohort.py table LIST OUT                       write OUT/volumes.csv

LIST has a line for each subject: a scan, then optionally a mask and further channels.
"""

import csv
import functools
import hashlib
import os
import re
import sys
from pathlib import Path

# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@")
NAME_CHARACTERS = 80
IMAGE = r"(?i)\.(nii|hdr|img|mg[hz]|mnc|nrrd|nhdr|mh[ad])(\.gz)?"
CHANNEL = r"(?i)t[12]|pd|flair|channel"
# Options that name a file to write. Each subject gets its own, in a folder of the option's name.
FURTHER_OUTPUTS = ("pve", "bias", "corrected", "picture", "features", "structures", "brain-mask")


class Subject:
    """One line of the list, and the files that come of it."""

    def __init__(self, fields, out):
        self.scan, self.mask, *self.channels = fields + [""] * (2 - len(fields))
        self.inputs = [absolute(field) for field in fields if field]
        # The name depends on this line alone, so editing the list never mixes up results.
        scan = Path(self.scan)
        words = re.findall(r"[A-Za-z0-9-]+", f"{scan.parent.name} {scan.name.split('.')[0]}")
        digest = hashlib.sha256("\t".join(fields).encode()).hexdigest()[:10]
        self.name = "_".join([*words, digest])[-NAME_CHARACTERS:].lstrip("-_")
        self.out = out
        self.labels = out / "labels" / f"{self.name}.nii.gz"
        self.volumes = out / "volumes" / f"{self.name}.csv"
        self.log = out / "logs" / f"{self.name}.log"

    def command(self, method, settings=None):
        return [
            *("anamode", *(("--config", absolute(settings)) if settings else ()), method),
            *(absolute(image) for image in (self.scan, *self.channels) if image),
            *(("--mask", absolute(self.mask)) if self.mask else ()),
            *("--output", str(self.labels), "--volumes", str(self.volumes)),
            *(
                word
                for option, suffix in further_outputs(method, settings).items()
                for word in (f"--{option}", str(self.out / option / f"{self.name}{suffix}"))
            ),
        ]

    def is_done(self):
        return self.labels.exists() and self.volumes.exists()

    def is_stale(self, since):
        """Whether an input has gone, or has changed since the labels were made."""
        changed = [Path(path).stat().st_mtime for path in self.inputs if Path(path).exists()]
        return len(changed) < len(self.inputs) or max(since, *changed) > self.labels.stat().st_mtime


def absolute(name):
    """Also keeps a name that starts with - or @ from being taken as an option or a list."""
    return str(Path(name).expanduser().absolute())


@functools.cache
def further_outputs(method, settings):
    """The suffix of each output that the settings ask for."""
    if not settings:
        return {}
    import tomllib

    try:
        table = tomllib.loads(Path(settings).read_text(encoding="utf-8-sig")).get(method, {})
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {settings} cannot be read as a TOML file: {error}")
    asked = {key.replace("_", "-"): str(value) for key, value in table.items()}
    return {
        option: "" if option == "pve" else re.search(r"(?i)(\.\w+(\.gz)?)?$", asked[option])[0]
        for option in FURTHER_OUTPUTS
        if option in asked
    }


def read_rows(listing):
    """Each line's cells by its number, without blank lines and # comments."""
    try:
        text = Path(listing).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        sys.exit(f"Error: {listing} cannot be read as a UTF-8 list of scans: {error}")
    # A comma or a semicolon may be part of a name, but not after a suffix or in a header.
    plain = re.sub(r"(?m)^\s*#.*\n?", "", text)
    between = re.search(IMAGE + r'"? *([,;])', plain) or re.match(r"[^./]*([,;])[^./]*\n", plain)
    delimiter = "\t" if "\t" in plain or not between else between[between.lastindex]
    rows = {}
    for number, line in enumerate(text.split("\n"), 1):
        (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        cells = [cell.strip() for cell in cells]
        if any(cells) and not cells[0].startswith("#"):
            rows[number] = cells
    return rows


def without_header(rows):
    """A header may move the mask to any column, and add columns that hold no images."""
    header = None
    for number, cells in list(rows.items()):
        if any(re.search(IMAGE + "$", cell) or Path(cell).parent != Path() for cell in cells):
            break
        header = rows.pop(number)
    if header is None:
        return rows
    width = max(map(len, [header, *rows.values()]))
    header, *table = (cells + [""] * (width - len(cells)) for cells in [header, *rows.values()])
    images = [n for n in range(width) if any(re.search(IMAGE + "$", row[n]) for row in table)]
    images.sort(key=lambda n: not re.fullmatch(r"(?i)scans?|t1w?", header[n]))
    masks = [n for n in images if "mask" in header[n].lower()]
    if not masks and images[1:] and images[1] == images[0] + 1:
        masks = [] if re.search(CHANNEL, header[images[1]]) else [images[1]]
    scan, *channels = [n for n in images if n not in masks] or [0]
    if len(masks) > 1:
        sys.exit("Error: the list's header names more than one column of masks.")
    return {
        number: [row[scan], row[masks[0]] if masks else "", *(row[n] for n in channels)]
        for number, row in zip(rows, table, strict=True)
    }


def read_subjects(listing, out):
    """The subjects by name, in the list's order."""
    subjects = {}
    for number, fields in without_header(read_rows(listing)).items():
        while fields and not fields[-1]:
            fields.pop()
        subject = Subject(fields, Path(out))
        if not subject.scan or subjects.setdefault(subject.name, subject) is not subject:
            sys.exit(f"Error: {listing}: line {number} has no scan, or repeats another line.")
    if not subjects:
        sys.exit(f"Error: {listing} names no scans.")
    return subjects


def pending(listing, out, method, settings=None):
    """Remove stale results. Print each missing one's log and command, between tabs."""
    subjects = read_subjects(listing, out)
    record = Path(out, "settings.txt")
    chosen = f"{method}\n{Path(settings).read_text(encoding='utf-8') if settings else ''}"
    if not record.exists() or record.read_text(encoding="utf-8") != chosen:
        record.write_text(chosen, encoding="utf-8")
    for subject in subjects.values():
        if not subject.is_done() or subject.is_stale(record.stat().st_mtime):
            for path in (subject.labels, subject.volumes, subject.log):
                path.unlink(missing_ok=True)
            print(subject.log, *subject.command(method, settings), sep="\t")


def table_row(subject):
    row = {"scan": subject.scan, "mask": subject.mask, "labels": "", "error": ""}
    if not subject.is_done():
        said = subject.log.read_text("utf-8", "replace") if subject.log.exists() else ""
        errors = re.findall(r"^Error: (.*)", said, re.MULTILINE)
        return {**row, "error": errors[-1] if errors else f"not finished; see {subject.log}"}
    with subject.volumes.open(newline="") as file:
        classes = list(csv.DictReader(file))
    for column in ("volume_ml", "pve_volume_ml"):
        row.update(
            {f"{column}_{each['class']}": each[column] for each in classes if column in each}
        )
    return {**row, "labels": str(subject.labels)}


def write_table(subjects, out):
    """One row for each subject, failed or not. Returns the rows of those that failed."""
    rows = [table_row(subject) for subject in subjects.values()]
    columns = dict.fromkeys(key for row in rows for key in row if key != "error")
    temporary = Path(out, f".volumes-{os.urandom(8).hex()}.csv")
    try:
        with temporary.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, [*columns, "error"], lineterminator="\n")
            writer.writeheader()
            for row in rows:
                writer.writerow({k: "'" * v.startswith(FORMULA_STARTS) + v for k, v in row.items()})
        temporary.replace(Path(out, "volumes.csv"))
    finally:
        temporary.unlink(missing_ok=True)
    return [row for row in rows if row["error"]]


def table(listing, out):
    if failed := write_table(read_subjects(listing, out), out):
        sys.exit("\n".join(f"Error: {row['scan']} has no labels: {row['error']}" for row in failed))


if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[1] not in ("pending", "table"):
        sys.exit(__doc__)
    {"pending": pending, "table": table}[sys.argv[1]](*sys.argv[2:])
