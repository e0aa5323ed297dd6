"""Match a warped template's samples with a subject's, by position and normal."""

import numpy as np
from scipy.spatial import KDTree

from anamode.core.arrays import Floats, Ints
from anamode.core.mesh import sum_by, unit
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.correspondence.levels import Level

# A match this many times longer than the median one has half the weight.
OUTLIER_MEDIANS = 6.0


def feature_tree(samples: SurfaceSamples, level: Level) -> KDTree:
    features = np.hstack([samples.points, level.normal_weight * samples.normals])
    return KDTree(features, balanced_tree=False)


def match_samples(
    source: SurfaceSamples, target: SurfaceSamples, target_tree: KDTree, level: Level
) -> tuple[Floats, Floats, float, float]:
    """Return the least-squares terms of two-way matches, at the source's n samples.

    They are the (n, 3, 3) Hessians and (n, 3) descents, then the misfit and the overlap.
    """
    count = len(source.points)
    source_tree = feature_tree(source, level)
    forward_distances, forward = map(np.asarray, target_tree.query(source_tree.data))
    backward_distances, backward = map(np.asarray, source_tree.query(target_tree.data[:count]))
    owners: Ints = np.r_[np.arange(count), backward]
    partners: Ints = np.r_[forward, np.arange(count)]
    distances = np.r_[forward_distances, backward_distances]
    valid = ~np.r_[
        target.overhang(forward, source.points), source.overhang(backward, target.points[:count])
    ]

    own_normals, normals = source.normals.take(owners, 0), target.normals.take(partners, 0)
    offsets = target.points.take(partners, 0) - source.points.take(owners, 0)
    agreement = np.vecdot(own_normals, normals)
    normals = unit(own_normals + normals)
    gaps = np.vecdot(offsets, normals)
    typical = max(float(np.median(distances)), source.spacing / 10)
    weights = valid * np.maximum(agreement, 0) / (2 * count)
    weights /= 1 + (distances / (OUTLIER_MEDIANS * typical)) ** 2

    metrics = normals[:, :, None] * normals[:, None, :] + level.point_weight * np.eye(3)
    hessians = sum_by(owners, metrics.reshape(-1, 9) * weights[:, None], count)
    pulls = gaps[:, None] * normals + level.point_weight * offsets
    descents = sum_by(owners, pulls * weights[:, None], count)

    squares = gaps**2 + level.normal_weight**2 * np.abs(1 - agreement) / 2
    misfit = float(np.sqrt(squares[valid].mean())) if valid.any() else np.inf
    return hessians.reshape(-1, 3, 3), descents, misfit, float(valid.mean())
