"""`segment`, from files or volumes."""

from collections.abc import Sequence
from os import PathLike as _PathLike

from anamode.core.errors import AnamodeError
from anamode.core.image.volume import Volume
from anamode.core.io.atlas import read_atlas
from anamode.core.io.names import PathLike
from anamode.core.io.volumes import read_volume
from anamode.core.tissue.atlas import Atlas
from anamode.core.tissue.atlas.result import Segmentation
from anamode.core.tissue.atlas.segmentation import segment_head

Scan = Volume | PathLike
MOST_CHANNELS = 8


def segment(
    images: Scan | Sequence[Scan], mask: Scan | None = None, atlas: Atlas | PathLike | None = None
) -> Segmentation:
    """Label the tissues and structures of an adult human head, or of its stripped brain.

    Args:
        images: One or more MR scans of one head, in any contrast. The results lie on the first,
            and the others are registered to it.
        mask: Exactly the voxels to label; by default the inside of the skull.
        atlas: By default SAMSEG's, which comes with anamode.
    """
    scans = [images] if isinstance(images, Volume | str | _PathLike) else list(images)
    if not 1 <= len(scans) <= MOST_CHANNELS:
        raise AnamodeError(
            f"{len(scans)} images were given; give 1 to {MOST_CHANNELS} contrasts of one head."
        )
    return segment_head(
        [_volume(scan) for scan in scans],
        atlas if isinstance(atlas, Atlas) else read_atlas(atlas),
        None if mask is None else _volume(mask),
    )


def _volume(scan: Scan) -> Volume:
    if isinstance(scan, str | _PathLike):
        return read_volume(scan)
    if not isinstance(scan, Volume) or scan.data.ndim != 3:
        raise AnamodeError("Each scan must be a path, or a 3-D Volume, which has its affine.")
    return scan
