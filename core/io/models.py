"""Shape models, mode fields and clusters, as NPZ archives and as meshes."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from anamode.core.errors import AnamodeError, about
from anamode.core.io import names
from anamode.core.io.archives import read_archive, write_archive
from anamode.core.io.reading import reading
from anamode.core.mesh import Mesh, centroid, lengths
from anamode.core.shape.alignment import ALIGNMENTS
from anamode.core.shape.clustering.field import Field
from anamode.core.shape.model import ShapeModel

if TYPE_CHECKING:
    from anamode.core.shape.clustering import Clusters

Provenance = Mapping[str, Any] | None


def write_model(path: Path, model: ShapeModel, provenance: Provenance = None) -> None:
    arrays = {name: value for name, value in vars(model).items() if value is not None}
    write_archive(path, "model", arrays, provenance)


def read_model(path: Path) -> ShapeModel:
    arrays = read_archive(path, "model")
    mean, modes, uniqueness = arrays["mean"], arrays["modes"], arrays.get("uniqueness")
    with reading(path, "a model"):
        if str(arrays["align"]) not in ALIGNMENTS:
            raise AnamodeError(f"`align` is '{arrays['align']}', not {' or '.join(ALIGNMENTS)}.")
        if not modes.any() or (uniqueness is not None and uniqueness.min() <= 0):
            raise AnamodeError("it has no mode that moves, or a uniqueness that is not positive.")
        # The last four are optional, so that a model from another program needs only the basics.
        total = arrays["total_variance"] if "total_variance" in arrays else np.vdot(modes, modes)
        return ShapeModel(
            mean=np.asarray(mean, float),
            faces=np.asarray(arrays["faces"], np.int64),
            modes=np.asarray(modes, float),
            scores=arrays["scores"],
            subjects=tuple(map(str, arrays["subjects"])),
            align=str(arrays["align"]),
            frame=arrays["frame"],
            uniqueness=uniqueness,
            total_variance=float(total),
            size=float(arrays.get("size", np.linalg.norm(mean - centroid(mean)))),
            rotation=str(arrays.get("rotation", "none")),
            space=str(arrays.get("space", "")),
        )


def write_field(path: Path, field: Field, provenance: Provenance = None) -> None:
    if names.suffix(path) == ".npz":
        write_archive(path, "field", vars(field), provenance)
    else:
        write_field_mesh(path, field)


def write_clusters(
    path: Path, field: Field, clusters: "Clusters", provenance: Provenance = None
) -> None:
    labels = clusters.labels
    if names.suffix(path) == ".npz":
        arrays = {**vars(field), "labels": labels, "directions": clusters.directions}
        write_archive(path, "clusters", arrays, provenance)
    else:
        directions = np.vstack([np.zeros(3), clusters.directions])[labels]
        spreads = np.r_[0, clusters.spreads][labels]
        cells = {"labels": labels, "directions": directions, "spread": spreads}
        write_field_mesh(path, field, cell_data=cells)


def write_field_mesh(
    path: Path,
    field: Field,
    point_data: Mapping[str, Any] | None = None,
    cell_data: Mapping[str, Any] | None = None,
) -> None:
    """The field's surface with `vectors`, `magnitude` and any further arrays."""
    from anamode.core.io.meshes import write_mesh

    at_points = {
        "vectors": field.vectors,
        "magnitude": lengths(field.vectors),
        **(point_data or {}),
    }
    write_mesh(
        path, Mesh(field.points, field.faces, field.space, False, at_points, cell_data or {})
    )


def read_field(path: Path, array: str | None = None) -> Field:
    """A field or clusters NPZ, or a mesh with vectors as point data.

    Of a mesh, `array` names the vectors: by default `vectors`, else its only such array that
    is not normals or colours.
    """
    if names.suffix(path) == ".npz":
        arrays = read_archive(path, "field", "clusters")
        points, vectors = (np.asarray(arrays[name], float) for name in ("points", "vectors"))
        with about(path):
            faces = np.asarray(arrays["faces"], np.int64)
            return Field(points, faces, vectors, str(arrays.get("space", "")))
    from anamode.core.io.meshes import read_mesh

    mesh = read_mesh(path)
    found = {
        name: data for name, data in mesh.point_data.items() if data.shape == mesh.points.shape
    }
    likely = [
        n for n, data in found.items() if data.dtype.kind == "f" and "normal" not in n.lower()
    ]
    array = array or (likely[0] if len(likely) == 1 else "vectors")
    with about(path):
        if array not in found:
            advice = f"Choose from {', '.join(found)} with --array" if found else "See mode-field"
            raise AnamodeError(f"it has no 3-component point data named '{array}'. {advice}.")
        if not np.isfinite(found[array]).all():
            raise AnamodeError(f"its '{array}' hold values that are not finite.")
        return Field(mesh.points, mesh.faces, found[array].astype(float), mesh.space)
