"""Stochastic sampling as one would first write it in SciPy: python scipy_ss.py IMAGE MASK OUT"""

import sys

import nibabel
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans

CLASSES, PARTNERS = 3, 30

image_path, mask_path, output_path = sys.argv[1:]
image = nibabel.load(image_path)
mask = np.asarray(nibabel.load(mask_path).dataobj) > 0
intensities = np.asarray(image.dataobj, np.float32)[mask]
intensities = np.clip(intensities, *np.percentile(intensities, (0.5, 99.5)).astype(np.float32))
voxels, rng = len(intensities), np.random.default_rng(0)

partners = rng.integers(voxels, size=(voxels, PARTNERS), dtype=np.int32)
weights = np.exp(
    -(((intensities[:, None] - intensities[partners]) / (0.6 * intensities.std())) ** 2)
)
starts = np.arange(0, weights.size + 1, PARTNERS, dtype=np.int32)
graph = sparse.csr_array((weights.ravel(), partners.ravel(), starts), shape=(voxels, voxels))
graph = graph + graph.T
degrees = graph.sum(axis=1)
scale = 1 / np.sqrt(degrees + 0.05 * degrees.mean())
graph.data *= np.repeat(scale, np.diff(graph.indptr)) * scale[graph.indices]

values, vectors = eigsh(graph, CLASSES, which="LA", tol=1e-2, v0=rng.random(voxels, np.float32))
features = vectors * values
features /= np.linalg.norm(features, axis=1, keepdims=True)
fit = KMeans(CLASSES, n_init=50, random_state=0).fit(features[rng.choice(voxels, 20_000)])
classes = fit.predict(features)
rank = np.argsort(np.argsort(np.bincount(classes, intensities) / np.bincount(classes)))

labels = np.zeros(mask.shape, np.uint8)
labels[mask] = rank[classes] + 1
nibabel.save(nibabel.Nifti1Image(labels, image.affine), output_path)
