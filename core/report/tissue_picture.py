"""The picture by which a classification or a segmentation is checked."""

from pathlib import Path

from anamode.core.image.volume import Volume
from anamode.core.report.canvas import printable
from anamode.core.report.slices import draw_slices
from anamode.core.tissue.atlas.result import Segmentation
from anamode.core.tissue.tissue_map import TissueMap


def tissue_picture(result: TissueMap | Segmentation, scan: Volume) -> bytes:
    """A PNG of the mask's edge, the labels and the bias field over the first `scan`."""
    names = result.names or [f"class {n + 1}" for n in range(len(result.voxel_counts))]
    volumes = result.voxel_counts * scan.voxel_size.prod() / 1000
    captions = [f"{name}: {ml:,.1f} ml" for name, ml in zip(names, volumes, strict=True)]
    title, field = printable(Path(scan.name).name), result.bias() if result.channels else None
    return draw_slices(scan.data, result.labels, scan.affine, captions, title, field)
