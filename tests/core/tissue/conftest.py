from functools import cache

import numpy as np
import pytest

from anamode.core.phantom.brain import scan_brain
from anamode.core.phantom.brain_anatomy import folded_brain
from anamode.core.phantom.brain_conditions import Conditions


@pytest.fixture(scope="session")
def brain():
    """A 2 mm phantom scanned under the given conditions. Its arrays are shared: copy to change."""
    anatomy = folded_brain(2.0, np.random.default_rng(0))
    return cache(
        lambda **given: scan_brain(*anatomy, Conditions(**given), np.random.default_rng(1))
    )
