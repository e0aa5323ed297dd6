"""The pictures that commands put beside their results, as PNG."""

from collections.abc import Mapping

from anamode.core.arrays import Bools, Floats
from anamode.core.mesh import Mesh
from anamode.core.report.canvas import Canvas
from anamode.core.report.cohorts import contact_sheet, draw_sheet
from anamode.core.report.scenes import mesh_scene
from anamode.core.report.tiles import draw_scene
from anamode.core.shape.clustering.field import Field


def effect_picture(
    field: Field, corrected_p: Floats, title: str, tested: Bools | None = None
) -> bytes:
    """A difference or a term's field, with where it is significant by `corrected_p` (V,)."""
    data = {"vectors": field.vectors, "p_corrected": corrected_p}
    mesh = Mesh(
        field.points,
        field.faces,
        point_data=data if tested is None else {**data, "observed": tested},
    )
    canvas = Canvas()
    draw_scene(canvas, mesh_scene(mesh, title))
    return canvas.png()


def cohort_picture(meshes: Mapping[str, Mesh]) -> bytes:
    """A contact sheet of meshes by their names, on which a twisted or slipped one stands out."""
    canvas = Canvas()
    draw_sheet(canvas, contact_sheet(meshes))
    return canvas.png()
