"""Three tissue classes by scikit-learn's k-means: python kmeans.py IMAGE MASK OUT"""

import sys

import nibabel
import numpy as np
from sklearn.cluster import KMeans

image_path, mask_path, output_path = sys.argv[1:]
image = nibabel.load(image_path)
mask = np.asarray(nibabel.load(mask_path).dataobj) > 0
intensities = np.asarray(image.dataobj, np.float32)[mask]

fit = KMeans(3, random_state=0).fit(intensities[:, None])
rank = np.argsort(np.argsort(fit.cluster_centers_[:, 0]))

labels = np.zeros(mask.shape, np.uint8)
labels[mask] = rank[fit.labels_] + 1
nibabel.save(nibabel.Nifti1Image(labels, image.affine), output_path)
