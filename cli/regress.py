"""`anamode regress`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from anamode.cli import options, shape_options
from anamode.cli.running import Command, provenance
from anamode.cli.summary import Answer, Summary, summary_text

if TYPE_CHECKING:
    from anamode.core.shape.statistics.regression import TermEffect

TERM_FILES = (".npz", ".vtk", ".csv", ".png")
# Each column of the printed table, and its format.
PRINTED = {"df": "d", "ss": ".5g", "r_squared": ".4f", "f": ".2f", "p": ".4g", "p_type_2": ".4g"}


@click.command(cls=Command)
@shape_options.meshes
@options.output("Folder for anova.csv, and each term's field and picture", folder=True)
@click.option(
    "--table",
    type=options.InputFile(),
    help="CSV or .xlsx with a row for each subject. A formula of size alone needs none.",
)
@click.option(
    "--formula",
    required=True,
    help="Columns of the table, joined as in R. With no such column, size is centroid size.",
)
@shape_options.id_column
@shape_options.permutations
@shape_options.align
@shape_options.faces
@options.seed
def regress(
    meshes: list[Path],
    output: Path,
    table: Path | None,
    formula: str,
    id_column: str | None,
    permutations: int,
    align: str,
    faces: Path | None,
    seed: int,
) -> Summary | Answer:
    """Test how, and where, shape depends on the subjects' variables.

    This is a Procrustes ANOVA with sequential sums of squares, and a regression at each vertex.
    The inputs are meshes in correspondence, or landmark files. Each term's field is one that
    cluster-modes accepts.

    \b
    Example:
      anamode regress jaws.tps --table jaws.csv --align similarity \\
        --formula "log(size) + species * site" -o anova
    """
    from anamode.core.io import folders
    from anamode.core.io.outputs import check_outputs
    from anamode.core.io.subjects import read_subjects
    from anamode.core.io.tables import write_table
    from anamode.core.shape.population import aligned
    from anamode.core.shape.statistics import regression
    from anamode.core.shape.statistics.formula import column_names

    anova, overall = output / "anova.csv", output / "summary.csv"
    check_outputs([anova, overall])
    columns = column_names(formula)
    if columns and not table:
        raise click.UsageError(f"The formula's {columns[0]} needs a --table.")
    population = shape_options.read_population(meshes, faces)
    subjects = table and read_subjects(table, population, *columns, id_column=id_column)
    together = aligned(population, align, overwrite=True, shared=True)
    found = regression.regress(together, subjects or {}, formula, permutations, seed)

    earlier = folders.earlier_rows(anova, "term", "p_type_2", "field")
    folders.remove_earlier(anova, (row["field"] for row in earlier), TERM_FILES)
    stems = folders.file_names(map(_plain_name, found.terms), taken=(anova.stem, overall.stem))
    rows = []
    for stem, (term, effect) in zip(stems, found.terms.items(), strict=True):
        _write_term(output, stem, term, effect)
        rows.append(
            {
                "term": term,
                **{column: getattr(effect, column) for column in PRINTED},
                "least_corrected_p": effect.corrected_p.min(),
                "significant_vertices": int(effect.significant.sum()),
                "field": stem,
                "contrast": effect.contrast,
            }
        )
    summary = {
        "subjects": len(together.subjects),
        **({"id_column": subjects.id_column} if subjects else {}),
        **shape_options.vertex_counts(together.used),
        "align": align,
        "formula": formula,
        "permutations": permutations,
        "r_squared": found.r_squared,
        "residual_df": found.residual_df,
        "residual_ss": found.residual_ss,
        "total_ss": found.total_ss,
    }
    write_table(overall, [summary])
    write_table(anova, rows)
    summary["output"] = output
    if click.get_current_context().params["quiet"]:
        return {**summary, "terms": rows}
    return {**summary, "terms": rows}, f"{_printed(found.terms)}\n\n{summary_text(summary)}"


def _plain_name(term: str) -> str:
    return re.sub(r"\W+", "_", term.replace(":", " by ")).strip("_")


def _write_term(folder: Path, stem: str, term: str, effect: "TermEffect") -> None:
    from anamode.core.io.effects import write_effect
    from anamode.core.io.folders import file_names
    from anamode.core.io.outputs import write_bytes
    from anamode.core.report.pictures import effect_picture

    arrays = {"pillai": effect.pillai}
    if len(effect.slopes) > 1:
        titles = file_names(_plain_name(title.replace("[T.", "[")) for title in effect.slopes)
        arrays |= {f"slope_{t}": s for t, s in zip(titles, effect.slopes.values(), strict=True)}
    archive, mesh, table, picture = (folder / f"{stem}{suffix}" for suffix in TERM_FILES)
    write_effect(archive, mesh, table, effect, "effect", arrays, provenance())
    title = f"{term}: {effect.contrast}"
    write_bytes(picture, effect_picture(effect.field, effect.corrected_p, title, effect.tested))


def _printed(terms: "dict[str, TermEffect]") -> str:
    width = max(map(len, ["term", *terms]))
    lines = ["term".ljust(width) + "".join(f"{column:>12}" for column in PRINTED)]
    for term, effect in terms.items():
        cells = (f"{getattr(effect, column):>12{form}}" for column, form in PRINTED.items())
        lines.append(term.ljust(width) + "".join(cells))
    return "\n".join(lines)
