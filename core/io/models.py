"""Shape models, mode fields and clusters, as NPZ archives and as meshes."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from anamode.core.checks import require_instance
from anamode.core.errors import AnamodeError, about
from anamode.core.io import names
from anamode.core.io.archives import read_archive, write_archive
from anamode.core.io.names import PathLike
from anamode.core.io.reading import reading
from anamode.core.mesh import Mesh, centroid, lengths
from anamode.core.shape.clustering.field import Field
from anamode.core.shape.model import ShapeModel
from anamode.core.shape.settings import ALIGNMENTS

if TYPE_CHECKING:
    from anamode.core.shape.clustering import Clusters

Provenance = Mapping[str, Any] | None


def write_model(path: PathLike, model: ShapeModel, provenance: Provenance = None) -> None:
    """As NPZ. `provenance` is any record that JSON can hold."""
    require_instance(
        "model", model, ShapeModel, "fit_local, fit_pca or the first result of fit_pfa"
    )
    named = ((field.name, getattr(model, field.name)) for field in fields(model))
    arrays = {name: value for name, value in named if value is not None}
    for name in ("labels", "size_mode", "anatomical_space", "correspondence"):
        if not arrays[name]:
            del arrays[name]
    write_archive(path, "model", arrays, provenance)


def read_model(path: PathLike) -> ShapeModel:
    """The model in an NPZ file, from this or any earlier release."""
    return model_from(read_archive(path, "model"), path)


def model_from(arrays: Mapping[str, Any], path: PathLike) -> ShapeModel:
    """The model in the arrays that were read from `path`."""
    mean, modes, uniqueness = arrays["mean"], arrays["modes"], arrays.get("uniqueness")
    with reading(Path(path), "a model"):
        if str(arrays["align"]) not in ALIGNMENTS:
            raise AnamodeError(f"`align` is '{arrays['align']}', not {' or '.join(ALIGNMENTS)}.")
        if not modes.any() or (uniqueness is not None and uniqueness.min() <= 0):
            raise AnamodeError("it has no mode that moves, or a uniqueness that is not positive.")
        if "observed" in arrays and np.count_nonzero(arrays["observed"]) < 3:
            raise AnamodeError("`observed` marks fewer than 3 vertices.")
        if len(arrays.get("labels", mean)) != len(mean):
            raise AnamodeError("`labels` must have one for each point.")
        covariance = arrays.get("score_covariance")
        if covariance is None and int(arrays["format"]) > 1:
            raise AnamodeError("the array `score_covariance` is missing.")
        if covariance is not None and not (
            np.allclose(covariance, covariance.T) and np.linalg.eigvalsh(covariance)[0] > 0
        ):
            raise AnamodeError("`score_covariance` is not symmetric and positive definite.")
        # Some arrays are optional, so that a model from another program needs only the basics.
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
            observed=arrays["observed"] != 0 if "observed" in arrays else None,
            labels=tuple(map(str, arrays.get("labels", ()))),
            total_variance=float(total),
            size=float(arrays.get("size", np.linalg.norm(mean - centroid(mean)))),
            rotation=str(arrays.get("rotation", "none")),
            space=str(arrays.get("space", "")),
            score_covariance=covariance,
            stability=arrays.get("stability"),
            measured=arrays["measured"] != 0 if "measured" in arrays else None,
            extent=float(arrays["extent"]) if "extent" in arrays else None,
            size_mode=bool(arrays.get("size_mode", False)),
            anatomical_space=str(arrays.get("anatomical_space", "")),
            correspondence=str(arrays.get("correspondence", "")),
            template=arrays.get("template"),
        )


def write_field(path: PathLike, field: Field, provenance: Provenance = None) -> None:
    """As NPZ, or as a .vtk or .vtp with the point data `vectors` and `magnitude`."""
    if names.suffix(Path(path)) == ".npz":
        write_archive(path, "field", vars(field), provenance)
    else:
        write_field_mesh(path, field)


def write_clusters(path: PathLike, clusters: "Clusters", provenance: Provenance = None) -> None:
    """As NPZ, or as a .vtk or .vtp with `labels`, `directions` and `spread` for each triangle."""
    field, labels = clusters.field, clusters.labels
    if names.suffix(Path(path)) == ".npz":
        arrays = {**vars(field), "labels": labels, "directions": clusters.directions}
        write_archive(path, "clusters", arrays, provenance)
    else:
        directions = np.vstack([np.zeros(3), clusters.directions])[labels]
        spreads = np.r_[0, clusters.spreads][labels]
        cells = {"labels": labels, "directions": directions, "spread": spreads}
        write_field_mesh(path, field, cell_data=cells)


def write_field_mesh(
    path: PathLike,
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


def read_field(path: PathLike, array: str | None = None, mode: int | None = None) -> Field:
    """A field or clusters NPZ, a `mode` of a model NPZ, or a mesh with vectors as point data.

    Of a mesh, `array` names the vectors: by default `vectors`, else its only such array that
    is not normals or colours.
    """
    is_archive = names.suffix(Path(path)) == ".npz"
    arrays = read_archive(path, "field", "clusters", "model") if is_archive else {}
    is_model = str(arrays.get("kind")) == "model"
    if is_model and mode is not None:
        model = model_from(arrays, path)
        with about(path):
            return model.field(mode)
    if is_model:
        raise AnamodeError(f"{path} is a model of {len(arrays['modes'])} modes. Choose a `mode`.")
    if mode is not None:
        raise AnamodeError(f"{path} is not a model, so `mode` does not apply to it.")
    if is_archive:
        points, vectors = (np.asarray(arrays[name], float) for name in ("points", "vectors"))
        faces = np.asarray(arrays["faces"], np.int64)
        space, contrast = (str(arrays.get(name, "")) for name in ("space", "contrast"))
        return Field(points, faces, vectors, space, contrast)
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
            advice = f"Choose from {', '.join(found)} with `array`" if found else "See mode-field"
            raise AnamodeError(f"it has no 3-component point data named '{array}'. {advice}.")
        if not np.isfinite(found[array]).all():
            raise AnamodeError(f"its '{array}' hold values that are not finite.")
        return Field(mesh.points, mesh.faces, found[array].astype(float), mesh.space)
