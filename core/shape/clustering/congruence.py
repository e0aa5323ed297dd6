"""How alike a model's modes are. Rotation can lower the spread just by making them alike."""

import numpy as np

from anamode.core.arrays import Floats


def congruence(modes: Floats) -> Floats:
    """(L, L): Tucker's congruence of each two modes (L, ...): their cosine, without its sign."""
    flat = modes.reshape(len(modes), -1)
    return np.abs(cosines(flat @ flat.T))


def cosines(gram: Floats) -> Floats:
    norms = np.sqrt(np.diag(gram))
    return np.asarray(gram / np.outer(norms, norms))
