"""`anamode mode-field`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, provenance
from anamode.cli.summary import Summary
from anamode.core.errors import about
from anamode.core.io.names import DATA_MESH_OUTPUTS
from anamode.core.shape import settings


@click.command(cls=Command)
@shape_options.model
@options.output("The field", ".npz", *DATA_MESH_OUTPUTS)
@click.option("--mode", type=int, required=True, help="Which mode, counted from 1.")
@click.option(
    "--sd",
    type=options.Number(settings.MIN_SD, settings.MAX_SD),
    default=settings.DEFAULT_SD,
    help="Standard deviations either way.",
)
def mode_field(model_path: Path, output: Path, mode: int, sd: float) -> Summary:
    """Write one mode's deformation field on the mean surface.

    Each vector runs from the shape at minus SD standard deviations to the shape at plus SD.

    \b
    Example:
      anamode mode-field pfa.npz --mode 2 -o mode2.vtk
    """
    from anamode.core.io.models import read_model, write_field
    from anamode.core.mesh import lengths
    from anamode.core.shape.clustering.field import require_faces

    model = read_model(model_path)
    with about(model_path):
        require_faces(model.faces)
        field = model.field(mode, sd)
    write_field(output, field, provenance())
    return {
        "mode": mode,
        "variance_explained": model.explained[mode - 1],
        "longest_vector": lengths(field.vectors).max(),
        "output": output,
    }
