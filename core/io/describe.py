"""The main facts of any file that anamode reads."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from anamode.core.image.voxels import label_counts
from anamode.core.io import names
from anamode.core.io.reading import reading

# An image of whole numbers with no more distinct values than this has them listed as labels.
_MAX_LISTED_LABELS = 16


def describe(path: names.PathLike) -> dict[str, Any]:
    """What `anamode info` prints of a mesh, landmarks, a volume or an NPZ, having checked it."""
    path = Path(path)
    suffix = names.suffix(path)
    if suffix == ".npz":
        return _archive(path)
    if suffix in names.VOLUME_INPUTS:
        return _volume(path)
    from anamode.core.io.landmarks import is_landmark_file

    return _landmarks(path) if is_landmark_file(path) else _mesh(path)


def _landmarks(path: Path) -> dict[str, Any]:
    from anamode.core.io.landmarks import read_specimens

    specimens = read_specimens(path)
    points = np.concatenate([specimen.points[specimen.observed] for specimen in specimens])
    counts = sorted({len(specimen.points) for specimen in specimens})
    return {
        "kind": "landmarks",
        "specimens": len(specimens),
        "landmarks": counts if counts[1:] else counts[0],
        "missing": sum(np.count_nonzero(~specimen.observed) for specimen in specimens),
        "dimensions": 2 + points[:, 2].any(),
        "lower_corner": points.min(axis=0),
        "upper_corner": points.max(axis=0),
        "space": specimens[0].space or None,
        "labels": specimens[0].labels,
    }


def _mesh(path: Path) -> dict[str, Any]:
    from anamode.core.io.meshes import read_mesh
    from anamode.core.mesh import edges, enclosed_volume, triangle_areas

    mesh = read_mesh(path, raw=True)
    sharing = edges(mesh.faces)[1]
    closed = bool(len(sharing) and not (sharing % 2).any())
    return {
        "kind": "mesh",
        "vertices": len(mesh.points),
        "triangles": len(mesh.faces),
        "closed": closed,
        "area": triangle_areas(mesh.points, mesh.faces).sum(),
        **({"volume": abs(enclosed_volume(mesh.points, mesh.faces))} if closed else {}),
        "lower_corner": mesh.points.min(axis=0),
        "upper_corner": mesh.points.max(axis=0),
        "space": mesh.space or None,
        "mirrored": mesh.mirrored,
        "point_data": list(mesh.point_data),
    }


def _volume(path: Path) -> dict[str, Any]:
    from nibabel.orientations import aff2axcodes

    from anamode.core.io.volumes import read_volume

    volume = read_volume(path, frames=True)
    values = volume.data.ravel("K")
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    low, high = (finite.min(), finite.max()) if finite.size else (np.nan, np.nan)
    facts = {
        "kind": "volume",
        "shape": volume.data.shape,
        "voxel_size": volume.voxel_size,
        "orientation": "".join(aff2axcodes(volume.affine)),
        "origin": volume.affine[:3, 3],
        "type": str(values.dtype),
        "range": [low, high],
        "nonzero_voxels": np.count_nonzero(finite),
        "nonfinite_voxels": values.size - finite.size,
    }
    if volume.segments:
        facts["segments"] = [
            {"number": s.number, "name": s.name, "voxels": np.count_nonzero(s.layer == s.value)}
            for s in volume.segments
        ]
    elif values.dtype.kind in "iu" and low >= 0 and high <= _MAX_LISTED_LABELS:
        facts["label_voxels"] = label_counts(values)
    return facts


def _archive(path: Path) -> dict[str, Any]:
    from anamode.core.io.archives import read_archive

    arrays = read_archive(path)
    with reading(path, "an anamode NPZ"):
        provenance = json.loads(str(arrays.pop("provenance", "{}")))
    sizes = {
        "vertices": ("mean", "points"),
        "triangles": ("faces",),
        "modes": ("modes",),
        "subjects": ("subjects",),
        "clusters": ("directions",),
        "voxels": ("features",),
    }
    return {
        **{name: array for name, array in arrays.items() if array.ndim == 0 and array != ""},
        **{size: len(arrays[key]) for size, keys in sizes.items() for key in keys if key in arrays},
        "arrays": {name: "x".join(map(str, a.shape)) for name, a in arrays.items() if a.ndim},
        "provenance": provenance,
    }
