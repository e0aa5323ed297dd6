"""How much of a smooth variation in intensity is bias, and how much is anatomy.

Real tissue is uneven: deep grey matter is brighter than cortex, and thin gyri are darker than the
white matter below them. So the smooth variation that a scan shows is taken for the sum of two
Gaussian fields. That of anatomy is as large as the tissue's unevenness in every degree, while that
of the coils falls off with the degree. The bias field is its posterior mean given the sum: nearly
all of a strong or low-order variation, and little of a weak or intricate one.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.image.region import Region
from anamode.core.tissue.restoration.polynomials import Polynomials

# The expected size of each degree of a coil's field, relative to the first, and the least size of
# the first.
COIL_SIZES = (1.0, 0.5, 0.25, 0.1, 0.067)
WEAKEST_COIL = 0.02
# The penalty on each degree of the sum, for each unit of variance within tissues.
PENALTIES = (1.0, 2.0, 20.0, 100.0, 160.0)
# An axis gets one power of its coordinate for each this many mm that the mask spans along it.
LENGTH_A_POWER = 26.0
# Anatomy varies over about this many mm, and a whole brain's box holds at least this many such
# cubes. In a mask that spans fewer, less of it averages out.
ANATOMY_LENGTH, CUBES_IN_A_BRAIN = 25.0, 120
# Thin outer structures mix in coarse voxels, and mimic a field this large for each mm past 1.
MIXING = 0.016
# Fewer flat patches than this for each term lower the degree.
PATCHES_A_TERM = 30


@dataclass(frozen=True)
class FieldPrior:
    """A basis for log fields, and the prior on its coefficients.

    Attributes:
        basis: The polynomials.
        anatomy: The variance of anatomy's part of each degree, in units of that within tissues.
        mixing: The variance that partial volumes add to anatomy's, even where tissue is even.
    """

    basis: Polynomials
    anatomy: float
    mixing: float

    @classmethod
    def over(cls, region: Region, brain: Ints, patches: int) -> "FieldPrior":
        """For a region with (3, n) positions spread over its mask, and this many flat patches."""
        # A small animal's brain is as many voxels across as a human's, and is treated as one.
        lengths = np.ptp(brain, axis=1) * np.maximum(
            region.spacing, 1 / np.maximum(region.steps, 1)
        )
        affordable = [d for d in range(1, 6) if PATCHES_A_TERM * comb(d + 3, 3) <= patches]
        powers = np.minimum(np.rint(lengths / LENGTH_A_POWER), max(affordable, default=1))
        powers[lengths.argmax()] = max(powers.max(), 1)
        cubes = np.maximum(lengths / ANATOMY_LENGTH, 1).prod()
        basis = Polynomials.over(brain, powers.astype(int).tolist())
        mixing = MIXING * float(np.exp(np.log(region.distances).mean()) - 1)
        return cls(basis, max(CUBES_IN_A_BRAIN / cubes, 1), mixing**2)

    def penalties(self, variance: float) -> Floats:
        """(terms,) the weight of each squared coefficient of the sum."""
        weights: Floats = variance * self.anatomy * np.take(PENALTIES, self.basis.degrees - 1)
        return weights

    def bias_in(self, total: Floats, variance: float) -> Floats:
        """The coils' part of a sum's (terms,) coefficients, given the variance within tissues.

        The coils' strength is read from the first two degrees, where they outweigh anatomy.
        """
        low = total[self.basis.degrees <= 2]
        coils = (WEAKEST_COIL**2 + low @ low) * np.take(COIL_SIZES, self.basis.degrees - 1) ** 2
        part: Floats = total * coils / (coils + (variance + self.mixing) * self.anatomy)
        return part
