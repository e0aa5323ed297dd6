"""The likeliest structure of a given tissue, at any place in an atlas."""

import numpy as np

from anamode.core.arrays import Array, Floats, Ints
from anamode.core.image.lattice import blurred, spacing_of, transformed
from anamode.core.tissue.atlas import CSF, GREY, LESION, WHITE, Atlas
from anamode.core.tissue.partial_volumes import likeliest

# Where the atlas has none of a tissue, its nearest structure is found under a blur of this many mm.
REACH = 8.0


def likeliest_structures(atlas: Atlas, points: Floats, classes: Ints) -> Ints:
    """(n,) int16 labels at (3, n) points in mm, whose `classes` are 0 CSF, 1 grey or 2 white."""
    shape = np.array(atlas.probabilities.shape[1:])
    places = transformed(np.linalg.inv(atlas.affine), points)
    np.clip(places, 0, shape[:, None].astype(np.float32) - np.float32(1.001), out=places)
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    x, y, z = places.astype(np.int32)
    cells = (x * int(shape[1]) + y) * int(shape[2]) + z
    corners = strides @ np.indices((2, 2, 2)).reshape(3, 8)
    found = np.zeros(len(classes), np.int16)
    for tissue in (CSF, GREY, WHITE):
        labels, shares, best = _of_tissue(atlas, tissue)
        chosen = np.flatnonzero(classes == tissue - CSF)
        own = cells[chosen]
        winners = best.take(own)
        # Probabilities are interpolated only in the cells whose corners disagree.
        differs = np.zeros(len(best), bool)
        for corner in corners[1:]:
            differs[:-corner] |= best[:-corner] != best[corner:]
        edge = np.flatnonzero(differs.take(own))
        around = own[edge] + corners[:, None]
        rivals = best.take(around)
        a, b, c = (np.array([1 - part, part]) for part in places[:, chosen[edge]] % 1)
        weights = (a[:, None, None] * b[:, None] * c).reshape(8, -1)
        scores = [
            np.einsum("cn,cn->n", weights, shares.take(rival * np.intp(len(best)) + around))
            for rival in rivals
        ]
        winners[edge] = rivals[likeliest(np.array(scores)), np.arange(len(edge))]
        found[chosen] = labels.take(winners)
    return found


def _of_tissue(atlas: Atlas, tissue: int) -> tuple[Ints, Array, Ints]:
    """A tissue's labels, their (labels, x, y, z) 255ths, and the likeliest at each flat voxel."""
    own = (atlas.tissues == tissue) & (atlas.labels != LESION)
    labels = np.unique(atlas.labels[own])
    shares = np.array([atlas.summed(own & (atlas.labels == label)) for label in labels])
    coarse = shares[:, ::3, ::3, ::3].astype(np.float32)
    nearest = likeliest(blurred(coarse, REACH / 3 / spacing_of(atlas.affine)))
    for axis, count in enumerate(shares.shape[1:]):
        nearest = nearest.take((np.arange(count) + 1) // 3, axis, mode="clip")
    return labels, shares, np.where(shares.any(axis=0), likeliest(shares), nearest).ravel()
