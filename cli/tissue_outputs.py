"""The files that a classification of tissue can write."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from anamode.cli.running import provenance

if TYPE_CHECKING:
    from anamode.core.arrays import Array
    from anamode.core.io.volumes import Volume
    from anamode.core.tissue.tissue_map import TissueMap


@dataclass(frozen=True)
class Outputs:
    output: Path
    pve: Path | None
    bias: Path | None
    corrected: Path | None
    volumes: Path | None
    picture: Path | None
    features: Path | None

    def pve_paths(self, classes: int) -> list[Path]:
        return [Path(f"{self.pve}_pve_{n}.nii.gz") for n in range(classes)] if self.pve else []

    def paths(self, classes: int) -> list[Path]:
        named = [path for name, path in vars(self).items() if path and name != "pve"]
        return self.pve_paths(classes) + named

    def _images(self, result: TissueMap, channels: list[Array]) -> Iterator[tuple[Path, Array]]:
        import numpy as np

        def as_frames(images: list[Array]) -> Array:
            """In the order of the file, with the first axis running fastest."""
            return images[0] if len(images) == 1 else np.stack([image.T for image in images]).T

        yield self.output, result.labels
        if self.bias:
            yield self.bias, as_frames([result.bias(n) for n in range(len(channels))])
        if self.corrected:
            numbers = range(len(channels))
            yield self.corrected, as_frames([result.corrected(channels[n], n) for n in numbers])
        for number, path in enumerate(self.pve_paths(len(result.voxel_counts))):
            yield path, result.partial_volume(number)

    def write(self, result: TissueMap, first: Volume, channels: list[Array]) -> None:
        from anamode.core.io.volumes import write_volumes

        write_volumes(self._images(result, channels), first)
        if self.volumes:
            from anamode.core.io.tables import write_table

            write_table(self.volumes, result.volumes())
        if self.features:
            from anamode.core.io.archives import write_archive

            arrays = {
                "features": result.features(),
                "eigenvalues": result.clustering.embedding.eigenvalues,
                "mask": result.labels > 0,
                "affine": first.affine,
            }
            write_archive(self.features, "features", arrays, provenance())
        if self.picture:
            from anamode.core.io.outputs import write_bytes
            from anamode.core.report.slices import draw_slices

            captions = [
                f"{row.get('name', 'class ' + str(row['class']))}: {row['volume_ml']:,.1f} ml"
                for row in result.volumes()
            ]
            title = Path(first.name).name
            picture = draw_slices(first.data, result.labels, first.affine, captions, title)
            write_bytes(self.picture, picture)
