"""`anamode compare-groups`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, provenance
from anamode.cli.summary import Summary
from anamode.core.errors import about

FILES = ("difference.npz", "difference.vtk", "vertices.csv", "summary.csv")
MAX_PERMUTATIONS = 1_000_000
LEVEL = 0.05


@click.command(cls=Command)
@shape_options.meshes
@options.output(f"Folder for {', '.join(FILES)}", folder=True)
@click.option(
    "--table", type=options.InputFile(), required=True, help="CSV with a row for each mesh."
)
@click.option("--by", required=True, metavar="COLUMN", help="The column that holds the two groups.")
@click.option(
    "--covariates",
    type=options.CommaList(click.STRING),
    help="Columns to adjust for, such as age,sex,size. With no such column, size is centroid size.",
)
@click.option(
    "--permutations",
    type=click.IntRange(19, MAX_PERMUTATIONS),
    default=1999,
    help="The least p-value is one over this number plus one.",
)
@shape_options.align
@shape_options.faces
@options.seed
def compare_groups(
    meshes: list[Path],
    output: Path,
    table: Path,
    by: str,
    covariates: tuple[str, ...] | None,
    permutations: int,
    align: str,
    faces: Path | None,
    seed: int,
) -> Summary:
    """Test whether, and where, two groups differ in shape.

    The difference is the alphabetically second group's mean minus the first's, as a field that
    cluster-modes accepts.

    \b
    Example:
      anamode compare-groups femurs/*.vtk --table femurs/subjects.csv \\
        --by group --covariates age,sex,size -o groups
    """
    from anamode.core.io.models import write_field, write_field_mesh
    from anamode.core.io.outputs import check_outputs
    from anamode.core.io.subjects import read_subjects
    from anamode.core.io.tables import write_columns, write_table
    from anamode.core.mesh import lengths, vertex_areas, vertex_normals
    from anamode.core.shape.statistics import groups
    from anamode.core.shape.statistics.discriminant import lda_accuracy

    archive, mesh, vertices, overall = files = [output / name for name in FILES]
    check_outputs(files, [*meshes, table])
    subjects = read_subjects(table, meshes, by)
    members, named = subjects.words(by), list(filter(None, covariates or ()))
    measured = {n: subjects.values(n) for n in named if subjects.has(n) or n.lower() != "size"}
    population = shape_options.read_aligned(meshes, align, faces)
    with about(table):
        design = groups.design(
            members, {n: measured.get(n, population.sizes.tolist()) for n in named}
        )
    found = groups.difference(population, design, permutations, seed)
    accuracy = lda_accuracy(found.components, population.subjects, design, seed)
    field, significant = found.field, found.corrected_p <= LEVEL
    areas = vertex_areas(field.points, field.faces)
    at_vertices = {
        "outward": (field.vectors * vertex_normals(field.points, field.faces)).sum(axis=1),
        "t_squared": found.t_squared,
        "p": found.vertex_p,
        "p_corrected": found.corrected_p,
    }
    summary = {
        "first_group": design.groups[0],
        "first_subjects": int((~design.second).sum()),
        "second_group": design.groups[1],
        "second_subjects": int(design.second.sum()),
        "covariates": ",".join(named) or "none",
        "permutations": permutations,
        "variance_explained": found.explained,
        "p_value": found.p,
        "least_corrected_p": found.corrected_p.min(),
        "significant_vertices": int(significant.sum()),
        "significant_area_fraction": areas[significant].sum() / areas.sum(),
        "largest_difference": lengths(field.vectors).max(),
        "lda_accuracy": accuracy and accuracy.overall,
        "lda_balanced_accuracy": accuracy and accuracy.balanced,
    }
    write_field(archive, field, provenance())
    write_field_mesh(mesh, field, at_vertices)
    moves = {
        f"difference_{axis}": column for axis, column in zip("xyz", field.vectors.T, strict=True)
    }
    write_columns(vertices, {"vertex": range(len(areas)), **moves, **at_vertices})
    write_table(overall, [summary])
    return {**summary, "output": output}
