"""`anamode compare-groups`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, provenance
from anamode.cli.summary import Summary

FILES = ("difference.npz", "difference.vtk", "vertices.csv", "summary.csv", "difference.png")


@click.command(cls=Command)
@shape_options.meshes
@options.output(f"Folder for {', '.join(FILES)}", folder=True)
@click.option(
    "--table",
    type=options.InputFile(),
    required=True,
    help="CSV or .xlsx with a row for each subject.",
)
@click.option("--by", required=True, metavar="COLUMN", help="The column that holds the two groups.")
@click.option(
    "--covariates",
    type=options.CommaList(click.STRING),
    help="Columns to adjust for, such as age,sex,size. With no such column, size is centroid size.",
)
@shape_options.id_column
@shape_options.permutations
@shape_options.align
@shape_options.faces
@options.seed
def compare_groups(
    meshes: list[Path],
    output: Path,
    table: Path,
    by: str,
    covariates: tuple[str, ...] | None,
    id_column: str | None,
    permutations: int,
    align: str,
    faces: Path | None,
    seed: int,
) -> Summary:
    """Test whether, and where, two groups differ in shape.

    The inputs are meshes in correspondence, or landmark files. The difference is the
    alphabetically second group's mean minus the first's, as a field that cluster-modes accepts.

    \b
    Example:
      anamode compare-groups femurs/*.vtk --table femurs/subjects.csv \\
        --by group --covariates age,sex,size -o groups
    """
    from anamode.core.io.effects import write_effect
    from anamode.core.io.outputs import check_outputs, write_bytes
    from anamode.core.io.subjects import read_subjects
    from anamode.core.io.tables import write_table
    from anamode.core.mesh import lengths
    from anamode.core.report.pictures import effect_picture
    from anamode.core.shape.population import aligned
    from anamode.core.shape.statistics import groups

    archive, mesh, vertices, overall, picture = files = [output / name for name in FILES]
    check_outputs(files)
    population = shape_options.read_population(meshes, faces)
    subjects = read_subjects(table, population, by, id_column=id_column).with_categories(by)
    together = aligned(population, align, overwrite=True, shared=True)
    named = list(filter(None, covariates or ()))
    found = groups.compare_groups(together, subjects, by, named, permutations, seed)
    design, accuracy = found.design, found.accuracy(seed)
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
        "significant_vertices": int(found.significant.sum()),
        "significant_area_fraction": found.significant_share,
        "largest_difference": lengths(found.field.vectors).max(),
        "lda_accuracy": accuracy and accuracy.overall,
        "lda_balanced_accuracy": accuracy and accuracy.balanced,
        "id_column": subjects.id_column,
        **shape_options.vertex_counts(together.used),
    }
    statistic = {"t_squared": found.t_squared}
    write_effect(archive, mesh, vertices, found, "difference", statistic, provenance())
    title = f"{by}: {design.groups[1]} minus {design.groups[0]}"
    write_bytes(picture, effect_picture(found.field, found.corrected_p, title, found.tested))
    write_table(overall, [summary])
    return {**summary, "output": output}
