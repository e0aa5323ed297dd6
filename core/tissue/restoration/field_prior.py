"""Which fields are believable, and how much evidence each part of one needs.

Real tissue is uneven: deep grey matter is brighter than cortex, and thin gyri are darker than the
white matter below them. A free fit takes that for bias. So each degree of a field is kept only as
far as it stands out from the unevenness that the fit leaves behind. A scan of even tissue gets a
flexible field, and one of uneven tissue a stiff one.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from anamode.core.arrays import Floats, Ints
from anamode.core.image.region import Region
from anamode.core.tissue.restoration.polynomials import Polynomials

# The part of the field of each degree is halved when its root mean square is this many times the
# tissue's unevenness. Anatomy has little of a linear trend, and more of each higher degree.
DOUBT = (0.07, 0.28, 0.45, 0.7, 0.7)
# Anatomy is arranged in shells about the centre, so a radial field needs this much more evidence
# at 1 mm. Coarser voxels mix more of the thin outer structures, and raise it in proportion.
RADIAL_DOUBT = 1.45
# How sharply a part goes from dropped to kept as it passes its threshold.
SHRINKAGE_POWER = 3
# An axis gets one power of its coordinate for each this many mm that the mask spans along it.
LENGTH_A_POWER = 26.0
# Anatomy varies over about this many mm, and a whole brain's box holds at least this many such
# cubes. In a mask that spans fewer, less of it averages out, and the doubt is greater.
ANATOMY_LENGTH, CUBES_IN_A_BRAIN = 25.0, 120
# Pairs spread over a whole brain see about this share of a term's mean square.
FULL_COVERAGE = 0.25
# Fewer flat patches than this for each term lower the degree.
PATCHES_A_TERM = 30


@dataclass(frozen=True)
class FieldPrior:
    """A basis for log fields, with the doubt on each part of it.

    Attributes:
        basis: The polynomials.
        doubts: (terms,) the threshold of each term's part, in units of unevenness.
    """

    basis: Polynomials
    doubts: Floats

    @classmethod
    def over(cls, region: Region, brain: Ints, patches: int) -> "FieldPrior":
        """For a region with (3, n) positions spread over its mask, and this many flat patches."""
        # A small animal's brain is as many voxels across as a human's, and is treated as one.
        lengths = np.ptp(brain, axis=1) * np.maximum(
            region.spacing, 1 / np.maximum(region.steps, 1)
        )
        affordable = [d for d in range(1, 6) if PATCHES_A_TERM * comb(d + 3, 3) <= patches]
        powers = np.minimum(np.rint(lengths / LENGTH_A_POWER), max(affordable, default=1))
        cubes = np.maximum(lengths / ANATOMY_LENGTH, 1).prod()
        basis = Polynomials.over(brain, powers.astype(int).tolist())
        doubts = np.array(DOUBT)[basis.degrees - 1] * max(CUBES_IN_A_BRAIN / cubes, 1) ** 0.5
        doubts[basis.radial] *= RADIAL_DOUBT * np.exp(np.log(region.distances).mean())
        return cls(basis, doubts)

    def shrink(self, coefficients: Floats, coverage: Floats, unevenness: float) -> Floats:
        """Scale each degree, and apart from it its radial term, by how far it passes its doubt.

        `coverage` is the (terms, terms) covariance of the terms over the patches that were fitted.
        Each degree is judged by what it adds there to the lower ones, and is doubted more if the
        patches see little of it, since it is then extrapolated to the rest of the brain.
        """
        factor = np.linalg.cholesky(coverage).T
        gains = factor @ coefficients
        parts = 2 * self.basis.degrees + self.basis.radial
        seen = np.bincount(parts, np.diag(factor) ** 2)[parts] / np.bincount(parts)[parts]
        squares = np.bincount(parts, gains**2)[parts] * np.minimum(seen / FULL_COVERAGE, 1)
        evidence, doubt = (
            squares ** (SHRINKAGE_POWER / 2),
            (unevenness * self.doubts) ** SHRINKAGE_POWER,
        )
        kept = evidence / np.maximum(evidence + doubt, np.finfo(float).tiny)
        return np.linalg.solve(factor, kept * gains)
