"""Measure a finished fit against its subject."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.mesh import lengths, vertex_areas
from anamode.core.mesh.closest import Locator
from anamode.core.shape.correspondence.surface_projection import Projected


@dataclass(frozen=True)
class SurfaceDistance:
    """How a fit lies on its subject, where both have surface. Lengths are in the subject's units.

    Attributes:
        mean_distance: From each mesh's vertices to the other's triangles, averaged both ways.
        max_distance: The greatest of those distances.
        flipped_triangles: How many face against the nearest triangle of the subject.
        template_covered: The share of the fit's area that does not span an opening.
        subject_covered: The share of the subject's area that is not beyond the template's rim.
    """

    mean_distance: float
    max_distance: float
    flipped_triangles: int
    template_covered: float
    subject_covered: float


def measure(projected: Projected, subject: Locator, unit: float) -> SurfaceDistance:
    """Compare a fit with its subject, in a frame where a length of one is `unit` of its own."""
    fit, own = projected.surface, subject.surface
    there, back = subject.walk(fit.points, projected.triangles), Locator(fit).locate(own.points)
    forward = lengths(there.points - fit.points) * unit
    backward = lengths(back.points - own.points) * unit
    # Where two rims meet, half the vertices lie a hair beyond: that is not a gap.
    beyond = back.beyond_rim & (backward > unit / np.sqrt(len(fit.points)))
    template_covered = np.average(~projected.spanning, weights=vertex_areas(fit.points, fit.faces))
    subject_covered = np.average(~beyond, weights=vertex_areas(own.points, own.faces))
    if template_covered and subject_covered:
        forward, backward = forward[~projected.spanning], backward[~beyond]
    return SurfaceDistance(
        float(forward.mean() + backward.mean()) / 2,
        float(max(forward.max(), backward.max())),
        projected.flipped,
        float(template_covered),
        float(subject_covered),
    )


def combined(
    parts: Sequence[SurfaceDistance], areas: Sequence[float], whole: float, unit: float
) -> SurfaceDistance:
    """The distance over parts with these areas, out of the `whole` area, times `unit`."""
    return SurfaceDistance(
        unit * float(np.average([part.mean_distance for part in parts], weights=areas)),
        unit * max(part.max_distance for part in parts),
        sum(part.flipped_triangles for part in parts),
        float(np.dot([part.template_covered for part in parts], areas) / whole),
        float(np.average([part.subject_covered for part in parts], weights=areas)),
    )
