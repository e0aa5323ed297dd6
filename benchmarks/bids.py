"""Time `anamode bids` on simulated 2 mm heads against a `segment` call for each, on one thread.

Then time the group level on larger studies, whose results are copies. Prints a Markdown table.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from bids_datasets import add, multiply

ANAMODE = Path(sys.executable).with_name("anamode")
# Each head is simulated once, and serves for several subjects.
HEADS = 5


def cost(*words):
    """CPU seconds, and the peak megabytes of the largest process."""
    command = [ANAMODE, *map(str, words), "--threads", "1", "--quiet"]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"anamode {words[0]} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def report(name, costs):
    seconds, megabytes = zip(*costs, strict=True)
    print(f"| {name} | {sum(seconds):.1f} | {max(megabytes):.0f} |", flush=True)


def segment(scan, folder):
    """With the outputs that `bids` writes."""
    outputs = {"-o": "l.nii.gz", "--structures": "s.nii.gz", "--brain-mask": "m.nii.gz"}
    outputs |= {"--pve": "p", "--volumes": "v.csv", "--picture": "qc.png"}
    return cost("segment", scan, *(w for flag, n in outputs.items() for w in (flag, folder / n)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a scratch folder")
    parser.add_argument("--subjects", type=int, default=100)
    parser.add_argument("--copies", type=int, nargs="*", default=[2000, 20000])
    options = parser.parse_args()
    folder, count = options.output / "bids-benchmark", options.subjects
    shutil.rmtree(folder, ignore_errors=True)
    for seed in range(min(HEADS, count)):
        cost("phantom", "head", "-o", folder / f"head{seed}", "--seed", seed)
    raw, out = folder / "raw", folder / "out"
    scans = [
        add(raw, f"sub-{n:03}_T1w.nii.gz", folder / f"head{n % HEADS}/t1.nii.gz")
        for n in range(count)
    ]
    print("| Case | CPU seconds | MB |\n|---|--:|--:|")
    report(f"`participant`, {count} subjects", [cost("bids", raw, out, "participant")])
    report("The same again", [cost("bids", raw, out, "participant")])
    report(f"{count} calls of `segment`", [segment(s, folder / "each" / s.name) for s in scans])
    report(f"`group`, {count} scans", [cost("bids", raw, out, "group")])
    for copies in options.copies:
        large = multiply(raw, out, "sub-000", copies, folder / str(copies))
        report(f"`group`, {copies:,} scans", [cost("bids", *large, "group")])


if __name__ == "__main__":
    main()
