"""Measure the CPU time of calls of the Python API beside their peers', without imports or reading.

python api.py DATA MADE prints a Markdown table. MADE is a folder for inputs that have to be made.
"""

import io
import sys
from contextlib import redirect_stdout
from pathlib import Path
from time import process_time
from timeit import repeat

import numpy as np
from inputs import Inputs
from peers import plain
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA, FactorAnalysis

import anamode


def seconds(call):
    """The first call, which may import, is repeated unless it was slow."""
    with redirect_stdout(io.StringIO()):
        (first,) = repeat(call, timer=process_time, number=1, repeat=1)
        return min([first, *repeat(call, timer=process_time, number=1, repeat=2 * (first < 2))])


inputs = Inputs(*map(Path, sys.argv[1:]))
population = anamode.read_population(inputs.femurs)
group = anamode.aligned(population)
model = anamode.fit_pca(group)
table = anamode.read_subjects(inputs.groups(inputs.femurs), population)
field = model.field(2)
scan, head = (
    anamode.read_volume(inputs.scan(name))
    for name in ("simulated/t1_noise2_field0", "traced/1002_t1")
)
mask, settings = scan.data > 0, anamode.Settings(plain=True)
skulls = inputs.data / "shapes/mouse-skulls"
template, skull = (anamode.read_mesh(skulls / f"{name}.ply", raw=True) for name in ("AKR_J", "A_J"))
marks = anamode.read_landmarks(skulls / "AKR_J.mrk.json")
fragments = list(anamode.read_meshes(inputs.fragments()))
calls = {
    "aligned": (lambda: anamode.aligned(population), lambda: plain.procrustes(population.shapes)),
    "fit_pca": (lambda: anamode.fit_pca(group, 5), lambda: PCA(5).fit(group.deviations)),
    "fit_pfa": (
        lambda: anamode.fit_pfa(group, 5),
        lambda: FactorAnalysis(5, rotation="varimax").fit(group.deviations),
    ),
    "fit_local": (lambda: anamode.fit_local(group), None),
    "ShapeModes": (
        lambda: anamode.ShapeModes("pca", n_modes=5).fit_transform(population.shapes),
        lambda: PCA(5).fit_transform(
            plain.procrustes(population.shapes).reshape(len(inputs.femurs), -1)
        ),
    ),
    "correspond": (lambda: anamode.correspond(inputs.raw[1:], template=inputs.raw[0]), None),
    "hierarchy": (
        lambda: anamode.hierarchy(field).at_count(30),
        lambda: plain.ward(field.vectors, field.faces),
    ),
    "regress": (
        lambda: anamode.regress(group, table, "age + group"),
        lambda: plain.permutation_loop(io.BytesIO(), group.deviations),
    ),
    "show": (lambda: anamode.show({"Femurs": model}, "png"), None),
    "transfer_landmarks": (lambda: anamode.transfer_landmarks([skull], [(template, marks)]), None),
    "reconstruct": (lambda: anamode.reconstruct(model, fragments), None),
    "classify_tissue": (
        lambda: anamode.classify_tissue([scan.data], mask, scan.voxel_size, settings),
        lambda: KMeans(3, random_state=0).fit(scan.data[mask].astype(np.float32)[:, None]),
    ),
    "segment, in MNI space": (lambda: anamode.segment(head, mni=True).to_nibabel("mni_gm"), None),
    "segment": (lambda: anamode.segment(head), None),
}
print("| Call | anamode, s | Peer, s | Ratio |\n|---|--:|--:|--:|")
for name, (call, rival) in calls.items():
    ours, peer = seconds(call), rival and seconds(rival)
    print(f"| `{name}` | {ours:.3g} |", f"{peer:.3g} | {peer / ours:.3g} |" if peer else "| |")
