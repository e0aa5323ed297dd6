"""Small BIDS datasets of simulated heads, and large ones whose results are copies."""

import csv
import json
import shutil

import numpy as np


def add(dataset, name, source):
    """Copy an image to where its BIDS name puts it."""
    folders = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
    path = dataset.joinpath(*folders, "anat", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(source, path)


def table(output):
    """The rows of volumes.tsv, by scan."""
    with (output / "volumes.tsv").open(newline="", encoding="utf-8") as file:
        return {row["scan"]: row for row in csv.DictReader(file, delimiter="\t")}


def stamps(output):
    """When each scan's labels were written."""
    ending = "_desc-tissue_dseg.nii.gz"
    return {p.name.removesuffix(ending): p.stat().st_mtime_ns for p in output.rglob(f"*{ending}")}


def multiply(dataset, output, subject, count, folder, spread=0.02):
    """`folder`/raw and `folder`/out: links to one subject's files, with measures that vary."""
    rng = np.random.default_rng(0)
    for name in (f"sub-{number:05}" for number in range(count)):
        for top, into in ((dataset, "raw"), (output, "out")):
            for source in (top / subject).glob("*/*"):
                copy = folder / into / str(source.relative_to(top)).replace(subject, name)
                copy.parent.mkdir(parents=True, exist_ok=True)
                if source.parent.name != "log":
                    copy.symlink_to(source.absolute())
                    continue
                record = json.loads(source.read_text())
                for values in record["measures"].values():
                    values.update({k: v * rng.lognormal(0, spread) for k, v in values.items()})
                copy.write_text(json.dumps(record))
    return folder / "raw", folder / "out"
