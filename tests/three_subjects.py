"""Cohorts of each kind in which one subject is sound, one is corrupt, and one's job is killed."""

import csv
import os
import shutil
import time

import nibabel
import numpy as np
import pytest
from bids_datasets import add
from cohorts import environment

KINDS = ["segment", "bids", "meshes", "label volumes"]
NAMES = ["sub-corrupt", "sub-healthy", "sub-killed"]


class Cohort:
    """Its `scans`, `method` and `settings` are for the workflow that is run in `folder`."""

    def __init__(self, kind, run, root, folder, out):
        self.kind, self.folder, self.out = kind, folder, folder / out
        self.scans, self.method, self.settings = "scans.tsv", "fit-pca", ""
        self.names = NAMES if kind in KINDS[:2] else [*NAMES, "sub-third", "sub-z"]
        made = folder / "made"
        if kind in KINDS[:2]:
            run("phantom", "head", "-o", made, "--voxel-size", 3)
            sources, self.method = [made / "t1.nii.gz"] * 3, "segment"
        elif kind == "meshes":
            sources = sorted(root.glob("data-samples/femurs/*.vtk"))
        else:
            run("phantom", "femurs", "-o", made, "--subjects", 5, "--volumes")
            sources, self.settings = sorted(made.glob("*.nii.gz")), "my.toml"
            (folder / "my.toml").write_text("[surface]\nlabel = 1\n[correspond]\nvertices = 500\n")
        if kind == "bids":
            self.scans, self.method = "my study", ""
            self.files = [add(folder / self.scans, f"{n}_T1w.nii.gz", sources[0]) for n in NAMES]
        else:
            name = "it's" + "".join(sources[0].suffixes)
            self.files = [folder / subject / name for subject in self.names]
            for source, file in zip(sources, self.files, strict=False):
                file.parent.mkdir()
                shutil.copyfile(source, file)
            lines = [f"{subject},{subject}/{name}\n" for subject in self.names]
            (folder / self.scans).write_text("".join(["id,file\n", *lines]))
        self.whole = self.files[0].read_bytes()
        self.files[0].write_bytes(self.whole[:3000])

        # In place of anamode: one that stays running at sub-killed, the first time.
        real = shutil.which("anamode", path=environment()["PATH"])
        (folder / "bin").mkdir()
        (folder / "bin/anamode").write_text(
            '#!/bin/sh\ncase "$*" in info*) ;; *sub-killed*) if mkdir held 2> /dev/null; then\n'
            "    echo $$ ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID > held/new\n"
            "    mv held/new held/job; exec sleep 300\n"
            f'fi; esac\nexec "{real}" "$@"\n'
        )
        (folder / "bin/anamode").chmod(0o755)
        self.path = f"{folder / 'bin'}{os.pathsep}{environment()['PATH']}"

    def held_job(self):
        """Waits for sub-killed's job; returns its process's number, and its name in Slurm."""
        for _ in range(3000):
            if (self.folder / "held/job").exists():
                return (self.folder / "held/job").read_text().split()
            time.sleep(0.1)
        pytest.fail("the job never started")

    def mend(self):
        self.files[0].write_bytes(self.whole)

    def result(self, name):
        forms = {"bids": "{0}/anat/{0}_desc-tissue_dseg.nii.gz", "segment": "labels/{0}.nii.gz"}
        return self.out / forms.get(self.kind, "meshes/{0}.vtk").format(name)

    def check(self, *errors):
        """The first rows have these errors, and the others their results. Returns their dates."""
        table = {"bids": "volumes.tsv", "segment": "volumes.csv"}.get(self.kind, "subjects.csv")
        with (self.out / table).open() as file:
            rows = list(csv.DictReader(file, delimiter="\t" if self.kind == "bids" else ","))
        assert [next(iter(row.values())) for row in rows] == self.names
        done = {}
        for name, row, error in zip(self.names, rows, [*errors, *[""] * 5], strict=False):
            assert error in row["error"] and bool(row["error"]) == bool(error)
            assert self.result(name).exists() != bool(error)
            if not error:
                done[name] = self.result(name).stat().st_mtime_ns
            if not error and self.kind in KINDS[:2]:
                grey = np.sum(np.asarray(nibabel.load(self.result(name)).dataobj) == 2) * 0.027
                assert float(row["gm_ml"]) == pytest.approx(grey)
                assert float(row["Left-Hippocampus"]) > 1 and float(row["in_view"]) > 0.9
        if self.kind == "segment":
            assert len(list(self.out.glob("[!l]*/sub-healthy*"))) == 9
        elif self.kind != "bids":
            assert np.load(self.out / "model.npz")["subjects"].tolist() == [*done]
        return done
