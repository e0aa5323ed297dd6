"""The coarse-to-fine schedule of a warp. Lengths are in template sizes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Level:
    """One stage of the coarse-to-fine schedule.

    Attributes:
        samples: How many of the template's samples are matched.
        bases: How many of the smoothest basis functions may move.
        rounds: Rounds of matching and solving.
        tolerance: The RMS misfit that costs as much as one unit of bending energy.
        normal_weight: The distance that weighs as much as a 60 degree turn of the normal.
        point_weight: The weight of point-to-point distances, beside point-to-plane ones.
        distortion: Where there is a cut, the RMS change of shape that costs as much again.
    """

    samples: int
    bases: int
    rounds: int
    tolerance: float
    normal_weight: float
    point_weight: float
    distortion: float


# Chosen on the landmarks of real femurs and on populations of known correspondence.
COARSE = Level(500, 40, 5, tolerance=0.03, normal_weight=0.07, point_weight=0.03, distortion=0.02)
MEDIUM = Level(1200, 150, 5, tolerance=0.01, normal_weight=0.05, point_weight=0.01, distortion=0.02)
FINE = Level(3000, 400, 3, tolerance=0.003, normal_weight=0.03, point_weight=0.005, distortion=0.06)
# After sliding, a stiff fit puts the warp back on the surface and on its strongest features.
SETTLE = Level(3000, 400, 1, tolerance=0.02, normal_weight=0.01, point_weight=0.01, distortion=0.06)
