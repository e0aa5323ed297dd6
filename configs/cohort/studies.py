"""The kinds of cohort. Each has a job for each subject, and a last step that gathers them."""

import csv
import functools
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from listing import IMAGE, absolute, hashed_names, read_lines, readable_names

# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@")
# Options that name a file to write. Each subject gets its own, in a folder of the option's name.
FURTHER_OUTPUTS = ("pve", "bias", "corrected", "picture", "features", "structures", "brain-mask")


def open_study(scans, out, method="", settings=""):
    if Path(scans).is_dir():
        if method not in ("", "segment", "bids"):
            sys.exit(f"Error: {scans} is a folder, so its method is segment, and not {method}.")
        return Bids(scans, out, "bids", settings)
    kinds = {"segment": Heads, "fit-pca": Shapes, "fit-pfa": Shapes}
    kinds |= dict.fromkeys(("spectral-nystrom", "spectral-ss", "spectral-exact"), Tissues)
    method = method or "spectral-nystrom"
    if method not in kinds:
        sys.exit(f"Error: the method for a list is one of {', '.join(kinds)}, and not {method}.")
    return kinds[method](scans, out, method, settings)


class Study:
    """What the workflows ask of a cohort.

    A subclass gives `names`, each job's `command`, `inputs` and `outputs`, the names that are
    `pending`, and `finish`, which writes the `results` and returns what went wrong.
    """

    def __init__(self, scans, out, method, settings):
        self.scans, self.out, self.method, self.settings = scans, Path(out), method, settings
        self.anamode = ["anamode", *(("--config", absolute(settings)) if settings else ())]

    def log(self, name):
        return self.out / "logs" / f"{name}.log"

    def options(self, command):
        """What the settings give that command."""
        return {k.replace("_", "-"): v for k, v in self._tables.get(command, {}).items()}

    @functools.cached_property
    def _tables(self):
        if not self.settings:
            return {}
        import tomllib

        try:
            return tomllib.loads(Path(self.settings).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            sys.exit(f"Error: {self.settings} cannot be read as a TOML file: {error}")

    def run(self, *words):
        """The summary of an anamode command; None if it failed. Its messages go to stderr."""
        done = subprocess.run([*self.anamode, *words, "--json"], stdout=subprocess.PIPE)
        return None if done.returncode else json.loads(done.stdout)


class Bids(Study):
    """A BIDS dataset: a job for each participant. anamode itself knows what is still to do."""

    @property
    def results(self):
        return [self.out / "volumes.tsv", self.out / "report.html"]

    @property
    def names(self):
        return sorted(self._state["done"] + self._state["to_do"])

    def pending(self):
        return self._state["to_do"]

    @functools.cached_property
    def _state(self):
        return self.run(*self._words("participant"), "--dry-run") or sys.exit(1)

    def _words(self, level):
        return ["bids", absolute(self.scans), absolute(self.out), level]

    def command(self, name):
        return [*self.anamode, *self._words("participant"), "--participant-label", name]

    def inputs(self, name):
        return []

    def outputs(self, name):
        return [self.out / "logs" / f"{name}.done"]

    def mark_done(self):
        """For Snakemake, which goes by files."""
        (self.out / "logs").mkdir(parents=True, exist_ok=True)
        for name in self._state["to_do"]:
            self.outputs(name)[0].unlink(missing_ok=True)
        for name in self._state["done"]:
            if not self.outputs(name)[0].exists():
                self.outputs(name)[0].touch()

    def finish(self):
        if not self.run(*self._words("group")):
            return ["There is no table."]
        with self.results[0].open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        return [f"{row['scan']} has no labels: {row['error']}" for row in rows if row["error"]]


class Listed(Study):
    """A list: a job for each line, which is done again if a file that it reads is newer."""

    name_lines = staticmethod(readable_names)

    def __init__(self, *args):
        super().__init__(*args)
        lines = read_lines(self.scans)
        self.names = self.name_lines(lines)
        self.lines = dict(zip(self.names, lines, strict=True))
        self._protect_inputs()

    def _protect_inputs(self):
        """A stale result is deleted before its job runs, so none may be an input."""
        real = functools.cache(os.path.realpath)
        written = {(real(p.parent), p.name) for name in self.names for p in self.written(name)}
        for source in {path for name in self.names for path in self.inputs(name)}:
            if {(real(p.parent), p.name) for p in map(Path, (source, real(source)))} & written:
                sys.exit(f"Error: {source} would be replaced. Choose another output folder.")

    def written(self, name):
        return self.outputs(name)

    def sources(self, name):
        """The files that a job reads, as the user wrote them."""
        return self.lines[name].fields

    def inputs(self, name):
        return [absolute(source) for source in self.sources(name) if source]

    def is_done(self, name):
        return all(path.exists() for path in self.outputs(name))

    def pending(self):
        """Stale results are removed."""
        settings = Path(self.settings).read_text(encoding="utf-8") if self.settings else ""
        chosen = _recorded(self.out / "settings.txt", f"{self.method}\n{settings}")
        names = [name for name in self.names if self._is_stale(name, self.decided(name, chosen))]
        for name in names:
            for path in (*self.outputs(name), self.log(name)):
                path.unlink(missing_ok=True)
        return names

    def decided(self, name, chosen):
        """When the job became what it is. An edit of the list can give its name to other files."""
        sources = "\n".join(self.sources(name))
        return max(chosen, _recorded(self.log(name).with_suffix(".sources"), sources))

    def _is_stale(self, name, since):
        inputs = list(map(Path, self.inputs(name)))
        if not self.is_done(name) or not all(path.exists() for path in inputs):
            return True
        changed = max(since, *(path.stat().st_mtime for path in inputs))
        return changed > self.outputs(name)[0].stat().st_mtime

    def said(self, name):
        log = self.log(name)
        return log.read_text("utf-8", "replace") if log.exists() else ""

    def warnings(self, name):
        return " ".join(re.findall(r"(?m)^Warning: (.*)", self.said(name)))

    def write_table(self, what):
        """A row for each subject, failed or not. Returns why each that failed has no `what`."""
        rows, failures = [], []
        for name, line in self.lines.items():
            if self.is_done(name):
                rows.append({**self.heading(name), what: self.outputs(name)[0], **self.row(name)})
                continue
            errors = re.split(r"(?m)^Error: ", self.said(name))[1:]
            error = (
                " ".join(errors[-1].split()) if errors else f"not finished; see {self.log(name)}"
            )
            rows.append({**self.heading(name), what: "", "error": error})
            failures.append(f"{line.scan} has no {what}: {error}")
        _write_csv(self.results[0], rows)
        return failures


class Tissues(Listed):
    """A spectral command on each scan, then a table of the classes' volumes."""

    name_lines = staticmethod(hashed_names)

    @property
    def results(self):
        return [self.out / "volumes.csv"]

    def decided(self, name, chosen):
        return chosen  # the name is a hash of the line

    def outputs(self, name):
        return [self.out / "labels" / f"{name}.nii.gz", self.out / "volumes" / f"{name}.csv"]

    def further_outputs(self):
        """The suffix of each output that the settings ask for."""
        asked = self.options(self.method)
        return {
            option: "" if option == "pve" else _suffix(str(asked[option]))
            for option in FURTHER_OUTPUTS
            if option in asked
        }

    def command(self, name):
        line, (labels, volumes, *_) = self.lines[name], self.outputs(name)
        words = [*self.anamode, self.method]
        words += [absolute(image) for image in (line.scan, *line.channels) if image]
        words += ["--mask", absolute(line.mask)] if line.mask else []
        words += ["--output", str(labels), "--volumes", str(volumes)]
        for option, suffix in self.further_outputs().items():
            words += [f"--{option}", str(self.out / option / f"{name}{suffix}")]
        return words

    def heading(self, name):
        return {"scan": self.lines[name].scan, "mask": self.lines[name].mask}

    def volumes(self, name):
        with self.outputs(name)[1].open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def row(self, name):
        classes = self.volumes(name)
        return {
            f"{column}_{each['class']}": each[column]
            for column in ("volume_ml", "pve_volume_ml")
            for each in classes
            if column in each
        }

    def finish(self):
        return self.write_table("labels")


class Heads(Tissues):
    """`segment` on each scan, with every output, then a table of volumes and quality measures."""

    name_lines, decided = staticmethod(readable_names), Listed.decided

    def sources(self, name):
        return [*super().sources(name), str(self.options("segment").get("atlas", ""))]

    def further_outputs(self):
        images = dict.fromkeys(("structures", "brain-mask", "bias", "corrected"), ".nii.gz")
        return {**images, "pve": "", "picture": ".png", **super().further_outputs()}

    def outputs(self, name):
        further = [
            self.out / option / f"{name}{ending}"
            for option, suffix in self.further_outputs().items()
            for ending in ([suffix] if suffix else [f"_pve_{n}.nii.gz" for n in range(3)])
        ]
        return super().outputs(name) + further

    def command(self, name):
        return [*super().command(name), "--json"]

    def heading(self, name):
        return {"subject": name, **super().heading(name)}

    def row(self, name):
        totals = iter(("csf_ml", "gm_ml", "wm_ml", "intracranial_ml"))
        row = {
            each["name"] if each["kind"] == "structure" else next(totals): each["volume_ml"]
            for each in self.volumes(name)
        }
        for summary in re.findall(r"(?m)^\{.*\}$", self.said(name)):
            measures = json.loads(summary).items()
            row |= {k: f"{v:.7g}" for k, v in measures if k not in row and isinstance(v, float)}
        return {**row, "warnings": self.warnings(name)}


class Shapes(Listed):
    """`correspond` on each mesh or label volume, then a model of those that have finished."""

    def __init__(self, *args):
        super().__init__(*args)
        if several := [line.scan for line in self.lines.values() if line.fields[1:]]:
            sys.exit(
                f"Error: {self.scans}: a shape is one file, and {several[0]} has more beside it."
            )

    @property
    def results(self):
        return [self.out / name for name in ("subjects.csv", "model.npz", "scores.csv")]

    @functools.cached_property
    def template(self):
        """The one that the settings name, or else the first subject that can be read."""
        if named := self.options("correspond").get("template"):
            return str(named)
        for line in self.lines.values():
            info = subprocess.run(["anamode", "info", absolute(line.scan)], capture_output=True)
            if not info.returncode:
                return line.scan
        sys.exit(f"{info.stderr.decode(errors='replace')}Error: no subject can be read.")

    def sources(self, name):
        return [self.lines[name].scan, self.template]

    def outputs(self, name):
        return [self.out / "meshes" / f"{name}.vtk"]

    def written(self, name):
        return [*self.outputs(name), self._surface(name)]

    def _surface(self, name):
        """Results take their input's name, so a mesh is linked here under its subject's."""
        scan = self.lines[name].scan
        suffix = ".vtk" if re.search(IMAGE + "$", scan) else _suffix(scan)
        return Path(absolute(self.out), "surfaces", name + suffix)

    def command(self, name):
        (source, template), surface = self.inputs(name), self._surface(name)
        folder = surface.parent
        steps = [["mkdir", "-p", folder]]
        if re.search(IMAGE + "$", source):
            steps.append([*self.anamode, "surface", source, "-o", surface])
        else:
            steps.append(["ln", "-sf", source, surface])
        if re.search(IMAGE + "$", template):  # each job makes its own, so that none waits
            volume, template = template, folder / f".template-{name}.vtk"
            steps.append([*self.anamode, "surface", volume, "-o", template])
        meshes = folder.with_name("meshes")
        steps.append([*self.anamode, "correspond", surface, "--template", template, "-o", meshes])
        steps.append(["rm", "-f", folder / f".template-{name}.vtk"])
        return ["sh", "-c", " && ".join(shlex.join(map(str, step)) for step in steps)]

    def heading(self, name):
        return {"subject": name, "file": self.lines[name].scan}

    def row(self, name):
        return {"warnings": self.warnings(name)}

    def finish(self):
        _, model, scores = self.results
        for path in (model, scores):
            path.unlink(missing_ok=True)
        failures = self.write_table("mesh")
        meshes = [absolute(self.outputs(name)[0]) for name in self.names if self.is_done(name)]
        listing = self.out / "meshes.txt"
        _recorded(listing, "".join(f"{mesh}\n" for mesh in meshes))
        fit = [self.method, f"@{listing}", "-o", absolute(model), "--scores", absolute(scores)]
        if not (meshes and self.run(*fit)):
            return [*failures, "There is no model."]
        part = f"The model is of {len(meshes)} of the {len(self.names)} subjects."
        return failures and [*failures, part]


def _suffix(name):
    return re.search(r"(?i)(\.\w+(\.gz)?)?$", name)[0]


def _recorded(path, text):
    """Keep `text` in a file. Returns when it last changed."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")
    return path.stat().st_mtime


def _write_csv(path, rows):
    columns = dict.fromkeys(key for row in rows for key in row if key != "error")
    temporary = path.with_name(f".{path.stem}-{os.urandom(8).hex()}.csv")
    try:
        with temporary.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, [*columns, "error"], lineterminator="\n")
            writer.writeheader()
            for row in rows:
                cells = zip(row, map(str, row.values()), strict=True)
                writer.writerow({k: "'" * v.startswith(FORMULA_STARTS) + v for k, v in cells})
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
