"""A set of shapes in correspondence, and its alignment."""

from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.mesh import centroid
from anamode.core.shape.alignment import Similarity, align_population, each_shape, superimpose
from anamode.core.shape.screening import screen

REFLECTION = np.array([-1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Population:
    """`shapes` (N, V, 3) that share `faces` (F, 3), each in its own pose.

    `mirrored` holds the indices of subjects from the other side, which are reflected before
    they are aligned. `sources` are the file names to use in messages.
    """

    shapes: Floats
    faces: Ints
    subjects: tuple[str, ...]
    space: str = ""
    mirrored: tuple[int, ...] = ()
    sources: tuple[str, ...] = ()


@dataclass(frozen=True)
class Aligned:
    """A population as `mean` (V, 3) and `deviations` (N, 3V), in the frame of the fit.

    `placement` takes that frame to the first subject's. `sizes` (N,) are the centroid sizes
    before any scaling.
    """

    mean: Floats
    deviations: Floats
    placement: Similarity
    sizes: Floats
    align: str
    faces: Ints
    subjects: tuple[str, ...]
    space: str

    def resampled(self, picks: Ints) -> "Aligned":
        """The chosen subjects, repeats allowed, about their own mean."""
        deviations = self.deviations[picks]
        shift = deviations.mean(axis=0)
        deviations -= shift
        return replace(
            self,
            mean=self.mean + shift.reshape(-1, 3),
            deviations=deviations,
            sizes=self.sizes[picks],
            subjects=tuple(self.subjects[pick] for pick in picks),
        )


def aligned(population: Population, align: str = "rigid", overwrite: bool = False) -> Aligned:
    """Check the population and superimpose it: "rigid", "similarity" or "none".

    With `overwrite`, the population's array is reused, which halves the memory.
    """
    count = len(population.shapes)
    if count < 2:
        raise AnamodeError(f"A population needs at least 2 meshes, and {count} was given.")
    shapes = np.array(population.shapes, dtype=float, order="C", copy=None if overwrite else True)
    names = population.sources or population.subjects
    if align == "none":
        if 0 < len(population.mirrored) < count:
            raise AnamodeError(
                f"{names[population.mirrored[0]]} is marked as from the other side, so it can't "
                "be used as it lies. Use --align rigid or similarity."
            )
    else:
        for index in population.mirrored:
            shapes[index] *= REFLECTION
    sizes = screen(shapes, population.faces, names, any_size=align == "similarity")
    if align == "none":
        mean, placement = shapes.mean(axis=0), Similarity(np.eye(3), 1.0, np.zeros(3))
    else:
        # A reflected subject has no pose of its own to lend to the result.
        first = min(set(range(count)) - set(population.mirrored), default=0)
        pose = shapes[first].copy()
        mean = align_population(shapes, scaling=align == "similarity")
        placement = Similarity(superimpose(mean, pose).rotation, 1.0, centroid(pose))
    each_shape(lambda index: np.subtract(shapes[index], mean, out=shapes[index]), shapes)
    return Aligned(
        mean,
        shapes.reshape(count, -1),
        placement,
        sizes,
        align,
        population.faces,
        population.subjects,
        population.space,
    )
