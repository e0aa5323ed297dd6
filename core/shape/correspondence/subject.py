"""A subject as the fit sees it: one piece of surface, without its caps."""

from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh.caps import open_caps
from anamode.core.mesh.cleaning import Surface
from anamode.core.mesh.sampling import SurfaceSamples, sample_surface

# How many of a subject's samples are evenly spread: those that the search for its pose uses.
EVEN_SAMPLES = 256
NO_LANDMARKS = np.zeros((0, 3))


@dataclass(frozen=True)
class Subject:
    """One piece of a subject.

    Attributes:
        surface: Its triangles, open at any cut.
        samples: Points on them.
        landmarks: (K, 3), a row for each of the template's; NaN where one is missing.
        is_placed: Whether the user, or the pieces beside it, put it roughly in the template's pose.
    """

    surface: Surface
    samples: SurfaceSamples
    landmarks: Floats
    is_placed: bool = False


def sample_subject(piece: Surface, landmarks: Floats, seed: int) -> Subject:
    opened = open_caps(piece)
    return Subject(opened, sample_surface(opened, EVEN_SAMPLES, seed + 1), landmarks)
