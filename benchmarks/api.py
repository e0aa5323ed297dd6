"""Time calls of the Python API beside scikit-learn's, imports and reading aside.

python api.py FEMUR_FOLDER SCAN prints a Markdown table.
"""

import sys
from pathlib import Path
from timeit import repeat

import numpy as np
from peers.plain import ward
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA, FactorAnalysis

from anamode import (
    Settings,
    aligned,
    classify_tissue,
    fit_pca,
    fit_pfa,
    hierarchy,
    read_population,
    read_volume,
)

group = aligned(read_population(sorted(Path(sys.argv[1]).glob("*.ply"))))
field, scan = fit_pca(group, 5).field(2), read_volume(Path(sys.argv[2]))
mask = scan.data > 0
calls = {
    "fit_pca": (lambda: fit_pca(group, 5), lambda: PCA(5).fit(group.deviations)),
    "fit_pfa": (
        lambda: fit_pfa(group, 5),
        lambda: FactorAnalysis(5, rotation="varimax").fit(group.deviations),
    ),
    "hierarchy, at_count": (
        lambda: hierarchy(field).at_count(30),
        lambda: ward(field.vectors, field.faces),
    ),
    "classify_tissue, plain": (
        lambda: classify_tissue([scan.data], mask, scan.voxel_size, Settings(plain=True)),
        lambda: KMeans(3, random_state=0).fit(scan.data[mask].astype(np.float32)[:, None]),
    ),
}
print("| Call | anamode, s | scikit-learn, s | Ratio |\n|---|--:|--:|--:|")
for name, pair in calls.items():
    ours, peer = (min(repeat(call, number=1, repeat=3)) for call in pair)
    print(f"| `{name}` | {ours:.3f} | {peer:.3f} | {peer / ours:.1f} |")
