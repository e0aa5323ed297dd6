"""The conditions under which a brain phantom is scanned."""

from dataclasses import dataclass

from anamode.core.checks import require_number

MAX_LEVELS = 32767  # scans are stored as int16
# What the command line and Python both allow of a simulated scan.
RANGES = {
    **dict.fromkeys(("noise", "field", "csf", "zeros"), (0.0, 100.0)),
    **dict.fromkeys(("blur", "texture"), (0.0, 20.0)),
    **{"slice_thickness": (0.01, 1000), "levels": (4, MAX_LEVELS), "deep_grey": (0, 1)},
    **{"voxel_size": (0.25, 8), "tilt": (-45, 45), "ventricles": (0.5, 3)},
}


def require_ranges(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None:
            require_number(name, value, *RANGES[name])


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

    def __post_init__(self) -> None:
        require_ranges(**vars(self))
