"""Benchmark inputs: real data, and larger or reformatted copies made from it on first use."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import meshio
import numpy as np
from scipy.spatial.transform import Rotation

from anamode.core.io import names
from anamode.core.io.meshes import read_mesh, write_mesh
from anamode.core.io.models import write_field, write_model
from anamode.core.io.population import read_population
from anamode.core.io.tables import write_table
from anamode.core.io.volumes import Volume, read_volume, write_volume
from anamode.core.mesh import Mesh, edge_ends, edge_keys
from anamode.core.shape.alignment import principal_axes
from anamode.core.shape.clustering.field import Field
from anamode.core.shape.fitting import fit_local, fit_pca, fit_pfa
from anamode.core.shape.population import aligned


def subdivided(values, faces):
    """Each triangle as four, with `values` (V, k) interpolated along the edges."""
    keys, side = np.unique(edge_keys(faces), return_inverse=True)
    (a, b, c), (ab, bc, ca) = faces.T, side.reshape(-1, 3).T + len(values)
    finer = np.concatenate([[a, ab, ca], [b, bc, ab], [c, ca, bc], [ab, bc, ca]], axis=1).T
    return np.vstack([values, values[edge_ends(keys)].mean(axis=0)]), finer


class Inputs:
    def __init__(self, data: Path, made: Path):
        self.data, self.folder = data, made
        self.femurs = sorted(data.glob("shapes/femur/*.ply"))
        self.spharm = sorted(data.glob("shapes/spharm/*.vtk"))
        self.raw = [data / f"shapes/femur-raw/{index}.stl" for index in range(12)]
        self.population = cache(lambda: aligned(read_population(self.femurs)))
        self.pca = cache(lambda: fit_pca(self.population()))

    def made(self, name, make):
        if not (self.folder / name).exists():
            make(self.folder / name)
        return self.folder / name

    def scan(self, name):
        return self.data / "brains" / f"{name}.nii.gz"

    def model(self, method):
        fit = {
            "pca": self.pca,
            "pfa": lambda: fit_pfa(self.population())[0],
            "local": lambda: fit_local(self.population()),
        }[method]
        return self.made(f"{method}.npz", lambda path: write_model(path, fit()))

    def fine_model(self):
        def make(path):
            meshes = self.meshes(self.femurs, halvings=2)
            write_model(path, fit_pca(aligned(read_population(meshes)), 5))

        return self.made("fine.npz", make)

    def field(self, halvings=0):
        def make(path):
            field = self.pca().field(2)
            values, faces = np.hstack([field.points, field.vectors]), field.faces
            for _ in range(halvings):
                values, faces = subdivided(values, faces)
            write_field(path, Field(values[:, :3], faces, values[:, 3:]))

        return self.made(f"field{halvings}.npz", make)

    def meshes(self, sources, suffix=".ply", halvings=0):
        def make(path, source):
            mesh = read_mesh(source)
            for _ in range(halvings):
                mesh = Mesh(*subdivided(mesh.points, mesh.faces))
            write_mesh(path, mesh)

        return [
            self.made(f"meshes{halvings}/{source.stem}{suffix}", lambda p, s=source: make(p, s))
            for source in sources
        ]

    def as_text(self, suffix):
        def make(path, source):
            path.parent.mkdir(parents=True, exist_ok=True)
            meshio.write(path, meshio.read(source), binary=False)

        return [
            self.made(f"text/{source.stem}{suffix}", lambda p, s=source: make(p, s))
            for source in self.femurs
        ]

    def scans(self, sources, suffix):
        def make(path, source):
            scan = read_volume(source)
            write_volume(path, scan.data, scan)

        return [
            self.made(f"scans/{names.stem(source)}{suffix}", lambda p, s=source: make(p, s))
            for source in sources
        ]

    def thousand(self):
        """Simulated from the femurs' own model, with noise so that they have full rank."""

        def make(path, seed):
            random, model = np.random.default_rng(seed), self.pca()
            shape = np.tensordot(random.normal(size=len(model.modes)), model.modes, 1)
            write_mesh(path, model.displaced(shape + random.normal(0, 0.1, shape.shape)))

        return [self.made(f"thousand/{n:04}.ply", lambda p, n=n: make(p, n)) for n in range(1000)]

    def specimens(self, count):
        """A TPS file of simulated specimens, each of 1,000 landmarks in a random pose."""

        def make(path):
            random = np.random.default_rng(0)
            mean, lines = random.normal(0, 30, (1000, 3)), "LM3=1000\n" + "%.5f %.5f %.5f\n" * 1000
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("w") as file:
                for number, turn in enumerate(Rotation.random(count, random)):
                    points = turn.apply(mean + random.normal(size=mean.shape))
                    file.write(lines % tuple(points.ravel()) + f"ID=s{number}\n")

        return self.made(f"specimens{count}.tps", make)

    def groups(self, meshes):
        """A table for these meshes, or for one file of many specimens."""
        subjects = read_population(meshes).subjects if isinstance(meshes, Path) else None
        rows = [
            {"subject": name, "group": "ab"[n % 2], "age": 20 + n * 7 % 31}
            for n, name in enumerate(subjects or names.subject_names(meshes))
        ]
        return self.made(f"subjects{len(rows)}.csv", lambda path: write_table(path, rows))

    def fragments(self):
        """Either end of two of the femurs, to 40% of the length."""

        def make(path, source, end):
            mesh = read_mesh(source)
            centred = mesh.points - mesh.points.mean(axis=0)
            along = end * centred @ principal_axes(centred)[:, 0]
            kept = along < along.min() + 0.4 * np.ptp(along)
            used, faces = np.unique(mesh.faces[kept[mesh.faces].all(axis=1)], return_inverse=True)
            write_mesh(path, Mesh(mesh.points[used], faces.reshape(-1, 3)))

        return [
            self.made(f"fragments/part{n}{end}.ply", lambda p, s=source, e=end: make(p, s, e))
            for n, source in enumerate(self.femurs[:2])
            for end in (1, -1)
        ]

    def head(self, voxel_size):
        def make(path):
            words = ["phantom", "head", "--voxel-size", str(voxel_size), "-q", "-o", path.parent]
            subprocess.run([Path(sys.executable).with_name("anamode"), *words], check=True)

        return self.made(f"head{voxel_size}/t1.nii.gz", make)

    def eightfold(self, name, noise=0.0):
        """A scan with each voxel split in eight, and fresh noise so that no two are copies."""

        def make(path):
            scan = read_volume(self.scan(name))
            data = scan.data.repeat(2, 0).repeat(2, 1).repeat(2, 2)
            write_volume(
                path, _noisy(data, noise, 0), Volume(data, scan.affine * [0.5, 0.5, 0.5, 1])
            )

        return self.made(f"eightfold/{name}.nii.gz", make)

    def four_channels(self):
        """The simulated T1 and T2, and a noisier repeat of each."""

        def make(path, source, seed):
            scan = read_volume(source)
            write_volume(path, _noisy(scan.data, 0.03, seed), scan)

        pair = [self.scan(f"simulated/{contrast}_noise2_field0") for contrast in ("t1", "t2")]
        return pair + [
            self.made(f"repeat/{source.name}", lambda p, s=source, n=seed: make(p, s, n))
            for seed, source in enumerate(pair)
        ]


def _noisy(data, share, seed):
    if share:
        inside = data > 0
        noise = np.random.default_rng(seed).normal(0, share * data.max(), np.count_nonzero(inside))
        data = data.copy()
        data[inside] = np.maximum(np.rint(data[inside] + noise), 1)
    return data
