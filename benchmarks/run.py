"""Measure the CPU time of each command as a whole process on one thread, beside its peer.

ANAMODE_DATA names the folder of real data. Writes results.json and results.md; a run of some
cases keeps the others' results.
"""

import argparse
import compileall
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from cases import BESIDE, OUT, TABLE, cases
from inputs import Inputs

HERE = Path(__file__).resolve().parent
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
# A program is run again until it has had this long, up to --repeats times.
ENOUGH_SECONDS = 5
# With --two-cores, commands slower than this are also timed on two threads.
SLOW_SECONDS = 3
# A child inherits its parent's peak memory, so a small process does the starting and measuring.
STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
wall = time.perf_counter() - start
print("\\n", usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024, end="")
sys.exit(status != 0)
"""
COLUMNS = {
    "seconds": "anamode, s",
    "floor": "Floor, s",
    "peer_seconds": "Peer, s",
    "ratio": "Ratio",
    "target": "Target",
    "second_core": "Gain, 2 cores",
    "megabytes": "MB",
    "peer_megabytes": "Peer MB",
    "quality": "Quality",
    "peer_quality": "Peer's",
}


def timed(command, threads=1):
    """CPU seconds, wall seconds, peak megabytes and what was printed."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    words = [sys.executable, "-Sc", STOPWATCH, *map(str, command)]
    done = subprocess.run(words, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words[3:7])} failed:\n{done.stderr}")
    printed, _, figures = done.stdout.rpartition("\n")
    return *map(float, figures.split()), printed.strip()


def measure(case, scratch, options):
    """Of a peer's several settings, the one with the best quality counts."""
    shutil.rmtree(scratch, ignore_errors=True)
    outputs = {"ours": scratch / "ours" / (case.output or "none")}
    summary = ["--json"] if case.measure else []
    commands = {"ours": [Path(sys.executable).with_name("anamode"), *case.ours, *summary]}
    if case.ours[1:]:
        inputs = [word for word in case.ours if isinstance(word, Path)]
        commands["floor"] = [sys.executable, HERE / "floor.py", scratch / "ours", *inputs]
    if case.peer and not (options.skip_peers and re.search(options.skip_peers, case.peer[0])):
        script, *words = case.peer
        apart = {"n4_atropos.py": options.ants_python, "samseg_head.py": options.samseg_python}
        for setting in case.peer_settings:
            who = "peer" + "".join(map(str, setting))
            outputs[who] = scratch / who / (case.peer_output or case.output or "none")
            python = apart.get(script, sys.executable)
            commands[who] = [python, HERE / "peers" / script, *words, *setting]

    def afresh(who, threads=1):
        """Replacing files makes some file systems flush them, which would time the disk."""
        shutil.rmtree(scratch / who, ignore_errors=True)
        (scratch / who).mkdir(parents=True)
        places = {
            OUT: outputs.get(who),
            BESIDE: scratch / who / "a",
            TABLE: scratch / who / "a.csv",
        }
        return timed([places.get(word, word) for word in commands[who]], threads)

    runs = {who: [] for who in commands}
    for _ in range(options.repeats):
        for who in commands:
            if sum(run[0] for run in runs[who]) < ENOUGH_SECONDS:
                runs[who].append(afresh(who))

    def figures(who):
        seconds, _, megabytes, printed = min(runs[who])
        quality = case.measure(outputs[who], printed) if case.measure else ""
        return {"seconds": seconds, "megabytes": megabytes, "quality": quality}

    row = figures("ours") | ({"floor": min(runs["floor"])[0]} if "floor" in runs else {})
    if peers := [figures(who) for who in outputs if who != "ours"]:
        peer = max(peers, key=lambda found: found["quality"])
        row |= {f"peer_{key}": value for key, value in peer.items()}
        row |= {"ratio": peer["seconds"] / row["seconds"], "target": case.target}
    if options.two_cores and row["seconds"] > SLOW_SECONDS:
        row["second_core"] = min(runs["ours"])[1] / min(afresh("ours", 2)[1] for _ in range(2))
    return row


def line(name, row):
    def cell(key):
        value = row.get(key, "")
        text = f"{value:.0f}" if key.endswith("megabytes") and value else value
        text = f"{value:.3g}" if isinstance(text, float) else str(text)
        return f"**{text}**" if key == "ratio" and value and value < row["target"] else text

    return "| " + " | ".join([name, *map(cell, COLUMNS)]) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="run the cases that match this regex"
    )
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ants-python", default=sys.executable, help="a Python that has antspyx")
    parser.add_argument("--samseg-python", default=sys.executable, help="one that has samseg")
    parser.add_argument("--skip-peers", metavar="REGEX", help="peers' scripts not to run")
    parser.add_argument("--two-cores", action="store_true", help="needs an idle machine")
    options = parser.parse_args()
    if not os.environ.get("ANAMODE_DATA"):
        parser.error("the benchmarks need real data: make bench DATA=FOLDER")
    for package in ("cli", "core", "src"):
        compileall.compile_dir(HERE.parent / package, quiet=1)
    inputs = Inputs(Path(os.environ["ANAMODE_DATA"]), options.output / "inputs")
    store, builders = options.output / "results.json", cases(inputs)
    results = json.loads(store.read_text()) if store.exists() else {}
    table = [f"| Case | {' | '.join(COLUMNS.values())} |", "|---" + "|--:" * len(COLUMNS) + "|"]
    print(*table, sep="\n")
    for name in filter(re.compile(options.pattern).search, builders):
        results[name] = measure(builders[name](), options.output / "scratch", options)
        print(line(name, results[name]), flush=True)
        store.write_text(json.dumps(results, indent=1))
    table += [line(name, results[name]) for name in builders if name in results]
    others = {"api": [inputs.data, inputs.folder], "bids": ["-o", options.output]}
    for name in filter(re.compile(options.pattern).search, others):
        table += ["", timed([sys.executable, HERE / f"{name}.py", *others[name]])[-1]]
        print(table[-1])
    (options.output / "results.md").write_text("\n".join(table) + "\n")


if __name__ == "__main__":
    main()
