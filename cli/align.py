"""`anamode align`"""

from pathlib import Path

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, progress
from anamode.cli.summary import Summary
from anamode.core.shape import settings


@click.command(cls=Command)
@shape_options.meshes
@options.output("Folder for the aligned shapes, coordinates.csv and sizes.csv", folder=True)
@click.option(
    "--align",
    "alignment",
    type=click.Choice([name for name in settings.ALIGNMENTS if name != "none"]),
    default=settings.DEFAULT_ALIGNMENT,
    help="Take out pose, or pose and size.",
)
def align(meshes: list[Path], output: Path, alignment: str) -> Summary:
    """Export Procrustes-aligned shapes and their sizes.

    The inputs are meshes in correspondence, or landmark files. coordinates.csv has a row for
    each subject, for R or Python.

    \b
    Example:
      anamode align jaws.tps --align similarity -o aligned
    """
    from anamode.core.io import folders, tables
    from anamode.core.io.outputs import check_outputs
    from anamode.core.io.population import write_subject
    from anamode.core.shape.population import aligned, superimposed

    coordinates, sizes = output / "coordinates.csv", output / "sizes.csv"
    check_outputs([coordinates, sizes])
    population = shape_options.read_population(meshes)
    together = aligned(population, alignment)
    moved, distances = superimposed(population, together)

    earlier = folders.earlier_rows(sizes, "subject", "centroid_size", "distance")
    folders.remove_earlier(sizes, (row["subject"] for row in earlier), (".vtk", ".mrk.json"))
    stems = folders.file_names(population.subjects)
    for index, stem in enumerate(progress(stems, len(stems), "writing")):
        write_subject(output, stem, moved, index)
    tables.write_coordinates(coordinates, moved.subjects, moved.shapes, moved.is_data)
    tables.write_columns(
        sizes,
        {
            "subject": population.subjects,
            "centroid_size": together.sizes,
            "distance": distances,
            "observed": population.is_data.mean(axis=1),
        },
    )
    return {
        "subjects": len(stems),
        **shape_options.vertex_counts(together.used),
        "align": alignment,
        "mean_size": together.sizes.mean(),
        "most_unusual": population.subjects[distances.argmax()],
        "output": output,
    }
