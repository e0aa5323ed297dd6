"""How alike a model's modes are. Rotation can lower the spread just by making them alike."""

import numpy as np

from anamode.core.arrays import Floats


def likeness(modes: Floats) -> Floats:
    """(L, L): the absolute cosine between each two modes (L, ...), from 0 to 1."""
    flat = modes.reshape(len(modes), -1)
    return np.abs(cosines(flat @ flat.T))


def cosines(gram: Floats) -> Floats:
    norms = np.sqrt(np.diag(gram))
    return np.asarray(gram / np.outer(norms, norms))
