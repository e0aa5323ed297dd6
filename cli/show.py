"""`anamode show`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command
from anamode.cli.summary import Summary
from anamode.core.errors import AnamodeError
from anamode.core.report import PICTURE_SUFFIXES
from anamode.core.shape import settings


@click.command(cls=Command)
@options.inputs("files", "FILE...")
@options.output("A picture for a paper, or a page to explore", *PICTURE_SUFFIXES, ".html")
@click.option(
    "--modes",
    type=options.CommaList(options.COUNT),
    metavar="N[,N...]",
    help="The numbers of the modes to draw.  [default: the first few, or all local ones]",
)
@click.option(
    "--sd",
    type=options.Number(settings.MIN_SD, settings.MAX_SD),
    default=settings.DEFAULT_SD,
    help="How far each mode goes either way, in standard deviations.",
)
@click.option(
    "--table", type=options.InputFile(), help="Read this CSV or .xlsx, with a row for each subject."
)
@click.option(
    "--by", metavar="COLUMN", help="The table's column that colours scores and landmarks."
)
@shape_options.id_column
@click.option("--array", help="The point data to colour meshes by, such as sd or p.")
@click.option(
    "--units",
    help="The unit of the shapes' coordinates, to print beside lengths.  [default: mm, if the "
    "files state their space]",
)
def show(
    files: list[Path],
    output: Path,
    modes: tuple[int, ...] | None,
    sd: float,
    table: Path | None,
    by: str | None,
    id_column: str | None,
    array: str | None,
    units: str | None,
) -> Summary:
    """Draw models, fields, clusters, meshes, landmarks or labels.

    Corresponded meshes make a contact sheet, with the most unusual first. Landmarks are drawn on
    the mesh of their name, and label volumes on a scan. The page opens offline.

    \b
    Examples:
      anamode show pca.npz --table femurs/subjects.csv --by group -o modes.pdf
      anamode show pca.npz -o modes.html
      anamode show corresponded/*.vtk -o sheet.png
    """
    if (table is None) != (by is None):
        raise click.UsageError("--table and --by go together.")

    from anamode.core.io.anything import read_anything
    from anamode.core.io.subjects import read_subjects
    from anamode.core.report import figures

    items, values = read_anything(files), None
    if table and by:
        if not (subjects := figures.subjects_of(items)):
            raise AnamodeError("--by colours scores and landmarks, and these files have neither.")
        column = read_subjects(table, [f"{name}.vtk" for name in subjects], by, id_column=id_column)
        values = dict(zip(subjects, column[by], strict=True))
    figures.write_picture(
        output, items, modes=modes, sd=sd, array=array, by=by or "", values=values, units=units
    )
    return {"shown": len(items), "output": output}
