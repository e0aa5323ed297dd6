"""NPZ archives: plain arrays under a `kind`, a `format` number and a `provenance` record."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from anamode.core.arrays import Array
from anamode.core.errors import AnamodeError
from anamode.core.io.names import PathLike
from anamode.core.io.outputs import staged
from anamode.core.io.reading import reading
from anamode.core.resources import require_memory

# Format 2 is a model with correlated scores, which a reader of format 1 would take to be
# independent. Everything else is written as format 1.
FORMAT = 2

# The arrays that each kind must hold. A letter stands for a size that the arrays share.
_FIELD = {"points": "V3", "faces": "F3", "vectors": "V3"}
LAYOUTS = {
    "model": {
        "mean": "V3",
        "faces": "F3",
        "modes": "LV3",
        "scores": "NL",
        "subjects": "N",
        "align": "",
        "frame": "33",
    },
    "field": _FIELD,
    "clusters": {**_FIELD, "labels": "F", "directions": "K3"},
    "features": {"features": "nk", "eigenvalues": "k", "mask": "xyz", "affine": "44"},
    "atlas": {
        "probabilities": "kxyz",
        "affine": "44",
        **dict.fromkeys(("labels", "names", "tissues", "groups"), "k"),
    },
}
_OPTIONAL = {
    "uniqueness": "V3",
    "observed": "V",
    "score_covariance": "LL",
    "stability": "L",
    "measured": "NL",
    "template": "T3",
}
_TEXT = ("subjects", "align", "names", "groups")
_MAKERS = {"model": "fit-local, fit-pca or fit-pfa", "field": "mode-field"}


def write_archive(
    path: PathLike,
    kind: str,
    arrays: Mapping[str, Any],
    provenance: Mapping[str, Any] | None = None,
) -> None:
    record = json.dumps(provenance or {}, sort_keys=True)
    version = FORMAT if "score_covariance" in arrays else 1
    with staged(path) as temporary, temporary.open("wb") as file:
        np.savez(file, kind=kind, format=version, provenance=record, **arrays)


def read_archive(path: PathLike, *kinds: str) -> dict[str, Array]:
    """All the arrays of an archive of one of these kinds (of any, if none is named), checked."""
    path = Path(path)
    with reading(path, "an anamode NPZ"):
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if "kind" not in archive or "format" not in archive:
                raise AnamodeError("not an anamode NPZ: it has no `kind` and `format` arrays.")
            kind, version = str(archive["kind"]), int(archive["format"])
            if version > FORMAT:
                raise AnamodeError(
                    f"written in format {version} by a newer anamode; this one reads formats "
                    f"1 to {FORMAT}. Upgrade anamode."
                )
            if kind not in (kinds or LAYOUTS):
                advice = (
                    f" Make one with {_MAKERS[kinds[0]]}." if set(kinds[:1]) & {*_MAKERS} else ""
                )
                raise AnamodeError(
                    f"this NPZ is of kind '{kind}'; expected kind "
                    f"{' or '.join(map(repr, kinds or LAYOUTS))}.{advice}"
                )
            require_memory(path.stat().st_size, "reading it")
            arrays = dict(archive)
        _check_layout(arrays, LAYOUTS[kind] | {k: v for k, v in _OPTIONAL.items() if k in arrays})
    return arrays


def _check_layout(arrays: Mapping[str, Array], layout: Mapping[str, str]) -> None:
    sizes = {"3": 3, "4": 4}
    for name, letters in layout.items():
        if name not in arrays:
            raise AnamodeError(f"the array `{name}` is missing.")
        array = arrays[name]
        if array.ndim != len(letters) or any(
            sizes.setdefault(letter, size) != size
            for letter, size in zip(letters, array.shape, strict=True)
        ):
            expected = ", ".join(str(sizes.get(letter, letter)) for letter in letters)
            raise AnamodeError(f"`{name}` has shape {array.shape}; expected ({expected}).")
        if name not in _TEXT and array.dtype.kind not in "biu" and not np.isfinite(array).all():
            raise AnamodeError(f"`{name}` holds values that are not finite.")
    if "faces" in layout and (faces := arrays["faces"]).size:
        whole = faces.dtype.kind in "iu"
        if not whole or faces.min() < 0 or faces.max() >= sizes["V"]:
            raise AnamodeError(f"`faces` must hold whole numbers from 0 to {sizes['V'] - 1}.")
