"""Which vertices an analysis uses, when some subjects are cut short or lack landmarks."""

from collections.abc import Sequence

import numpy as np

from anamode.core.arrays import Bools
from anamode.core.errors import AnamodeError, listed, warn
from anamode.core.shape.completion import MIN_POINTS
from anamode.core.shape.outliers import refuse

# Of the vertices that a model would cover: a test on less is not a test of that shape.
MIN_SHARED = 0.5


def modelled_part(observed: Bools, names: Sequence[str]) -> Bools:
    """(V,): the vertices that at least half the subjects have, and at least two."""
    if observed.all():
        return np.array(observed[0])
    used = _common(observed)
    too_few = (observed & used).sum(axis=1) < MIN_POINTS
    refuse(too_few, names, f"it has under {MIN_POINTS} of the points that most subjects have.")
    partial = [names[index] for index in np.flatnonzero(~observed[:, used].all(axis=1)).tolist()]
    notes = []
    if partial:
        notes.append(
            f"{len(partial)} of {len(names)} subjects lack some points ({listed(partial)}); those "
            "are treated as missing values."
        )
    if not used.all():
        notes.append(
            f"{np.sum(~used):,} of the {len(used):,} points are left out, since most subjects lack "
            "them."
        )
    if notes:
        warn(" ".join(notes))
    return used


def shared_part(observed: Bools, names: Sequence[str]) -> Bools:
    """(V,): the vertices that every subject has."""
    used = np.asarray(observed.all(axis=0))
    if used.all():
        return used
    common = _common(observed)
    lacking = (~observed & (common if (common != used).any() else True)).sum(axis=1)
    worst = [
        f"{names[i]} ({lacking[i]:,})" for i in np.argsort(-lacking, kind="stable") if lacking[i]
    ]
    facts = f"{used.sum():,} of the {len(used):,} points are in every subject"
    culprits = f"Most are lacking in {listed(worst)}"
    if used.sum() < max(MIN_SHARED * common.sum(), MIN_POINTS):
        raise AnamodeError(
            f"Only {facts}, which is too little of the shape to analyse. {culprits}: leave out "
            "the least complete."
        )
    warn(f"{facts}, and only those are analysed. {culprits}.")
    return used


def _common(observed: Bools) -> Bools:
    return np.asarray(observed.sum(axis=0) >= max(len(observed) / 2, 2))
