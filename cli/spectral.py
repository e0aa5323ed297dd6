"""`anamode spectral-ss`, `spectral-nystrom` and `spectral-exact`"""

from __future__ import annotations

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from anamode.cli import options
from anamode.cli.running import provenance
from anamode.cli.spectral_options import spectral_command
from anamode.cli.summary import Summary
from anamode.cli.tissue_outputs import Outputs
from anamode.core.errors import status
from anamode.core.tissue.settings import Method, Settings


@spectral_command("ss")
def spectral_ss(**arguments: Any) -> Summary:
    """Classify tissue on a sparse, randomly sampled graph.

    Takes one or more registered images of a brain or a specimen. A brain's labels are 1 CSF, 2 grey
    matter and 3 white matter. Any other classes go from dark to bright in the first image.

    \b
    Example:
      anamode spectral-ss t1.nii.gz t2.nii.gz --mask mask.nii.gz -o labels.nii.gz
    """
    return _run("ss", **arguments)


@spectral_command("nystrom")
def spectral_nystrom(**arguments: Any) -> Summary:
    """Classify tissue by the Nyström extension from random landmarks.

    Takes one or more registered images of a brain or a specimen. A brain's labels are 1 CSF, 2 grey
    matter and 3 white matter. Any other classes go from dark to bright in the first image.

    \b
    Example:
      anamode spectral-nystrom t1.nii.gz -o labels.nii.gz --volumes volumes.csv --picture qc.png
    """
    return _run("nystrom", **arguments)


@spectral_command("exact")
def spectral_exact(**arguments: Any) -> Summary:
    """Classify tissue on the full graph, solved through intensity cells.

    Takes one or more registered images of a brain or a specimen. A brain's labels are 1 CSF, 2 grey
    matter and 3 white matter. Any other classes go from dark to bright in the first image.

    \b
    Example:
      anamode spectral-exact t1.nii.gz -o labels.nii.gz --pve subject
    """
    return _run("exact", **arguments)


def _run(
    method: Method,
    images: list[Path],
    mask: Path | None,
    width: tuple[float, ...] | None,
    width_fraction: float | None,
    features: Path | None,
    force: bool,
    **rest: Any,
) -> Summary:
    width, width_fraction = options.one_of(width=width, width_fraction=width_fraction)
    outputs = Outputs(**{field.name: rest.pop(field.name) for field in fields(Outputs)})
    settings = Settings(method, widths=width, width_fraction=width_fraction, **rest)
    if width and len(width) not in (1, len(images)):
        raise click.UsageError(
            f"--width has {len(width)} values for {len(images)} image(s); give one, or one each."
        )
    if settings.plain and (outputs.bias or outputs.corrected):
        raise click.UsageError("--plain fits no field, so it has no --bias or --corrected.")

    from anamode.core.io.outputs import check_outputs
    from anamode.core.tissue.classification import classify_tissue

    check_outputs([*outputs.paths(settings.classes), *filter(None, [features])])
    result = classify_tissue(
        images, mask, settings=settings, keep_features=bool(features), force=force
    )
    assert result.clustering is not None
    outputs.write(result)
    if features:
        from anamode.core.io.archives import write_archive

        arrays = {
            "features": result.features(),
            "eigenvalues": result.clustering.embedding.eigenvalues,
            "mask": result.labels > 0,
            "affine": result.images[0].affine,
        }
        write_archive(features, "features", arrays, provenance())
    return {
        "voxels": int(result.voxel_counts.sum()),
        "classes": settings.classes,
        **({"names": result.names} if result.names else {}),
        "volumes_ml": result.voxel_counts * result.voxel_ml,
        "intensities": result.intensities.T.squeeze(),
        "widths": result.clustering.widths,
        "eigenvalues": result.clustering.embedding.eigenvalues,
        **({"residual": result.clustering.embedding.residual} if method == "ss" else {}),
        **({"noise": [channel.noise for channel in result.channels]} if result.channels else {}),
        **status(result.doubts),
        "output": outputs.output,
    }
