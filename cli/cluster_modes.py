"""`anamode cluster-modes`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, provenance
from anamode.cli.summary import Summary
from anamode.core.errors import about, warn
from anamode.core.io.names import DATA_MESH_OUTPUTS
from anamode.core.shape.settings import DEFAULT_CLUSTERS


@click.command(cls=Command)
@click.argument("field_path", metavar="FIELD", type=options.InputFile())
@options.output("The surface with its clusters", ".npz", *DATA_MESH_OUTPUTS)
@click.option("--mode", type=int, help="If FIELD is a model: which mode, counted from 1.")
@click.option(
    "--gamma",
    type=options.Number(min=0),
    help="The price of a cluster: 0.001 gives about 100, and 0.03 about 10.",
)
@click.option(
    "--clusters",
    type=options.COUNT,
    help=f"How many clusters.  [default: {DEFAULT_CLUSTERS}; a local mode has 1]",
)
@shape_options.min_magnitude
@click.option(
    "--table", type=options.Output(".csv"), help="Output: a table with a row for each cluster."
)
@click.option("--array", help="The point data to cluster, in a mesh that has several.")
def cluster_modes(
    field_path: Path,
    output: Path,
    mode: int | None,
    gamma: float | None,
    clusters: int | None,
    min_magnitude: float,
    table: Path | None,
    array: str | None,
) -> Summary:
    """Split a field into connected regions of like direction.

    FIELD is a model, with --mode. Or it comes from mode-field, compare-groups or regress, or is
    any .vtk or .vtp with vectors as point data. Fewer clusters at one gamma, or less spread at one
    count, mean a plainer mode.

    \b
    Example:
      anamode cluster-modes pfa.npz --mode 2 --clusters 30 -o clusters.vtk --table clusters.csv
    """
    gamma, clusters = options.one_of(gamma=gamma, clusters=clusters)
    mode, array = options.one_of(mode=mode, array=array)

    from anamode.core.io.models import read_field, write_clusters
    from anamode.core.io.tables import write_table
    from anamode.core.shape.clustering import hierarchy

    field = read_field(field_path, array, mode)
    with about(field_path):
        tree = hierarchy(field, min_magnitude)
        if gamma is None and tree.is_uniform:
            if clusters and clusters > tree.tree.pieces:
                warn(f"{field_path} has one direction, so cutting it in {clusters} is arbitrary.")
            clusters = clusters or tree.tree.pieces
        found = (
            tree.at_count(clusters or DEFAULT_CLUSTERS) if gamma is None else tree.at_gamma(gamma)
        )
    write_clusters(output, found, provenance())
    if table:
        write_table(table, found.rows())
    return {
        "clusters": len(found.areas),
        "mean_spread": found.mean_spread,
        "area_weighted_spread": found.weighted_spread,
        "assigned_area_fraction": found.assigned,
        "energy": found.energy,
        "output": output,
    }
