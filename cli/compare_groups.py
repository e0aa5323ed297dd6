"""`anamode compare-groups`"""

from pathlib import Path

import click

from anamode.cli import options, regress, shape_options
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
    help="The CSV or .xlsx to read, with a row for each shape.",
)
@click.option("--by", required=True, metavar="COLUMN", help="The column that holds the two groups.")
@click.option(
    "--covariates",
    type=options.CommaList(click.STRING),
    help="Columns to adjust for, such as age,sex,size. With no such column, size is centroid size.",
)
@regress.individual
@shape_options.id_column
@shape_options.permutations
@shape_options.align
@shape_options.sliders
@shape_options.faces
@regress.force
@regress.pictures
@options.seed
def compare_groups(
    meshes: list[Path],
    output: Path,
    table: Path,
    by: str,
    covariates: tuple[str, ...] | None,
    individual: str | None,
    id_column: str | None,
    permutations: int,
    align: str,
    sliders: Path | None,
    faces: Path | None,
    force: bool,
    pictures: bool,
    seed: int,
) -> Summary:
    """Test whether, and where, two groups differ in shape.

    The inputs are meshes in correspondence, or landmark files. The difference is the second group's
    mean minus the first's, by number or alphabet, as a field that cluster-modes accepts.

    \b
    Example:
      anamode compare-groups femurs/*.vtk --table femurs/subjects.csv \\
        --by group --covariates age,sex,size -o groups
    """
    from anamode.core.io.effects import write_difference
    from anamode.core.io.outputs import check_outputs, remove
    from anamode.core.io.subjects import read_subjects
    from anamode.core.shape.population import aligned
    from anamode.core.shape.statistics import groups

    check_outputs([output / name for name in FILES])
    population = shape_options.read_population(meshes, faces, curves=True, sliders=sliders)
    subjects = read_subjects(table, population, by, id_column=id_column)
    together = aligned(population, align, overwrite=True, shared=True, force=force)
    named = list(filter(None, covariates or ()))
    found = groups.compare_groups(
        together, subjects, by, named, permutations, seed, individual=individual, force=force
    )
    write_difference(output, found, provenance())
    if pictures:
        from anamode.core.report.figures import write_picture

        write_picture(output / FILES[-1], found)
    else:
        remove(output / FILES[-1])
    return {**found.summary, "output": output}
