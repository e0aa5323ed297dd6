"""An effect on shape, as a field for `cluster-modes`, a mesh for viewers and a table."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from anamode.core.arrays import Array
from anamode.core.io.archives import write_archive
from anamode.core.io.models import Provenance, write_field_mesh
from anamode.core.io.tables import write_columns
from anamode.core.mesh import vertex_normals
from anamode.core.shape.statistics.linear import Effect


def write_effect(
    archive: Path,
    mesh: Path,
    table: Path,
    effect: Effect,
    vector_title: str,
    arrays: Mapping[str, Array],
    provenance: Provenance = None,
) -> None:
    """Of the further `arrays` at the vertices, the mesh has all, and the others the scalars."""
    field, at_vertices = effect.field, {}
    if len(field.faces):
        normals = vertex_normals(field.points, field.faces)
        at_vertices["outward"] = (field.vectors * normals).sum(axis=1)
    at_vertices |= {**arrays, "p": effect.vertex_p, "p_corrected": effect.corrected_p}
    if not effect.tested.all():
        at_vertices["observed"] = effect.tested.astype(np.uint8)
    write_field_mesh(mesh, field, at_vertices)
    moves = {f"{vector_title}_{axis}": field.vectors[:, n] for n, axis in enumerate("xyz")}
    scalars = {name: array for name, array in at_vertices.items() if array.ndim == 1}
    write_archive(archive, "field", vars(field) | scalars, provenance)
    write_columns(table, {"vertex": range(len(field.points)), **moves, **scalars})
