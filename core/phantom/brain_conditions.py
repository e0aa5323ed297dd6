"""The conditions under which a brain phantom is scanned."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Conditions:
    """How a brain is scanned and labelled. The defaults are a good research scan.

    Attributes:
        noise: Rician noise, in % of the brightest tissue.
        field: Span of the multiplicative bias field over the brain, in %.
        slice_thickness: Spacing along the third axis in mm, if thicker than the anatomy's.
        blur: Full width at half maximum of the point spread in mm, as resampling adds. It blurs
            the noise too, which keeps its size.
        levels: Grey levels from black to the brightest voxels; by default about a thousand.
        deep_grey: How far deep grey matter lies from cortex towards white matter, from 0 to 1.
        texture: Smooth variation within grey and white matter, independent in the two, as a
            standard deviation in % of their intensity.
        csf: If given, the mask hugs the cortex, and keeps only the central CSF, as this % of its
            volume. CSF left in narrow sulci is labelled grey, as manual tracings label it.
        zeros: % of the mask's voxels set to zero, half of them at its edge.
    """

    noise: float = 3.0
    field: float = 20.0
    slice_thickness: float | None = None
    blur: float = 0.0
    levels: int | None = None
    deep_grey: float = 0.0
    texture: float = 0.0
    csf: float | None = None
    zeros: float = 0.0
