"""Poses that may reflect, and the Procrustes fit of many of them at once."""

from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh.cleaning import Surface
from anamode.core.mesh.sampling import SurfaceSamples
from anamode.core.shape.alignment import Similarity, best_rotations


@dataclass(frozen=True)
class Pose(Similarity):
    """A similarity whose `rotation` may include a reflection."""

    @property
    def reflects(self) -> bool:
        return bool(np.linalg.det(self.rotation) < 0)

    def then(self, other: Similarity) -> "Pose":
        """This map followed by `other`."""
        return Pose(self.rotation @ other.rotation, self.scale * other.scale, other(self.shift))

    def surface(self, surface: Surface) -> Surface:
        """The surface in the new frame, still facing outward after a reflection."""
        order = slice(None, None, -1 if self.reflects else 1)
        faces, neighbours = (
            np.ascontiguousarray(a[:, order]) for a in (surface.faces, surface.neighbours)
        )
        return replace(surface, points=self(surface.points), faces=faces, neighbours=neighbours)

    def samples(self, samples: SurfaceSamples) -> SurfaceSamples:
        """The samples in the new frame."""
        return SurfaceSamples(
            self(samples.points),
            samples.normals @ self.rotation,
            samples.rim_distances * self.scale,
            samples.size * self.scale,
            {rim: self(points) for rim, points in samples.cuts.items()},
        )


def fit_similarities(
    source: Floats, target: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Solve a stack of weighted Procrustes problems, never reflecting.

    `source` and `target` are (S, n, 3) and `weights` (S, n). Returns the scales (S,),
    rotations (S, 3, 3) and shifts (S, 3). The scale is the ratio of the two spreads, which
    poor matches do not shrink as they do the least-squares scale.
    """
    share = (weights / weights.sum(axis=1, keepdims=True))[:, None]
    source_centre, target_centre = share @ source, share @ target
    source, target = source - source_centre, target - target_centre
    rotations = best_rotations((source.swapaxes(1, 2) * share) @ target)
    spreads = [np.vecdot(share[:, 0], np.vecdot(points, points)) for points in (source, target)]
    scales = np.sqrt(spreads[1] / spreads[0])
    shifts = target_centre - scales[:, None, None] * source_centre @ rotations
    return scales, rotations, shifts[:, 0]
