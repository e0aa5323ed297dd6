"""One scan of a BIDS dataset, from its images to the content of its files."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from anamode.core.arrays import Array
from anamode.core.errors import AnamodeError, AnamodeWarning
from anamode.core.image.volume import Volume
from anamode.core.io import bids_outputs as outputs
from anamode.core.io.bids_inputs import Image, Scan, absence
from anamode.core.io.bids_outputs import Derivative, Record
from anamode.core.io.tables import tsv
from anamode.core.io.volumes import encoded_volumes, read_volume
from anamode.core.report.tissue_picture import tissue_picture
from anamode.core.report.volumes import volume_pictures
from anamode.core.tissue.atlas import Atlas
from anamode.core.tissue.atlas.result import Segmentation
from anamode.core.workflows.heads import segment


@dataclass(frozen=True)
class _Fit:
    images: list[Image]
    result: Segmentation
    notes: list[str]


def segment_scan(
    scan: Scan, atlas: Atlas, derivative: Derivative, record: Record
) -> tuple[Mapping[Path, bytes], Record]:
    """The scan's files, and its `record` filled in. Any failure is told there, and not raised."""
    try:
        if scan.twins:
            raise AnamodeError(f"{scan.image.path}: {scan.twins[0].name} has its name. Keep one.")
        fit = _with_most_contrasts(scan, atlas)
        files = dict(_files(scan, fit, derivative))
    except Exception as error:  # even a bug of ours must cost no other scan
        message = _explained(error, scan)
        return _picture_alone(scan, derivative), replace(record, error=message)
    rows = [row for row in fit.result.volumes() if row["kind"] == "structure"]
    return files, replace(
        record,
        used=[image.contrast for image in fit.images],
        totals=fit.result.totals(),
        structures={str(row["name"]): float(row["volume_ml"] or 0) for row in rows},
        quality={name: float(value) for name, value in asdict(fit.result.quality).items()},
        notes=[_shortened(note, scan) for note in fit.notes + _misnamed(fit)],
    )


def _with_most_contrasts(scan: Scan, atlas: Atlas) -> _Fit:
    """The scan with one image of each other contrast; if that fails, with each that serves."""
    likeliest: dict[str, Image] = {}
    for other in scan.others:
        likeliest.setdefault(other.contrast, other)
    if likeliest:
        with suppress(AnamodeError):
            return _fit([scan.image, *likeliest.values()], atlas)
    fit, left_out = _fit([scan.image], atlas), []
    for other in scan.others:
        if other.contrast not in [image.contrast for image in fit.images]:
            try:
                fit = _fit([*fit.images, other], atlas)
            except AnamodeError as error:
                cause = str(error).removeprefix(f"{other.path}: ")
                left_out.append(f"{other.path} is left out of {scan.name}: {cause}")
    return replace(fit, notes=left_out + fit.notes)


def _fit(images: list[Image], atlas: Atlas) -> _Fit:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", AnamodeWarning)
        result = segment([_read(image) for image in images], atlas=atlas)
    notes = [str(each.message) for each in caught if each.category is AnamodeWarning]
    return _Fit(images, result, notes)


def _read(image: Image) -> Volume:
    if cause := absence(image.path):
        raise AnamodeError(f"{image.path}: {cause}")
    return read_volume(image.path)


def _misnamed(fit: _Fit) -> list[str]:
    """Among the contrasts, grey matter is darker than white in a T1 alone."""
    _, grey, white = fit.result.intensities
    return [
        f"{image.path} is named {image.contrast}, but its grey matter is "
        f"{'darker' if darker else 'brighter'} than white."
        for image, darker in zip(fit.images, grey < white, strict=False)
        if darker != (image.contrast == "T1w")
    ]


def _explained(error: Exception, scan: Scan) -> str:
    if isinstance(error, MemoryError):
        return f"{scan.image.path.name}: out of memory; grant the job more."
    if isinstance(error, AnamodeError):
        return _shortened(str(error), scan)
    return f"{scan.image.path.name}: a bug in anamode ({error!r}); `segment` on it shows where."


def _shortened(message: str, scan: Scan) -> str:
    """With no folders: they may name patients, and a BIDS name tells where its file is."""
    for path in scan.paths:
        message = message.replace(str(path), path.name)
    return message


def _picture_alone(scan: Scan, derivative: Derivative) -> dict[Path, bytes]:
    """Of a scan that failed, if it can be read: a glance often tells what is wrong with it."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        (picture,) = volume_pictures({scan.image.path.name: _read(scan.image)})
        return {derivative.picture(scan): picture}
    return {}


def _files(scan: Scan, fit: _Fit, derivative: Derivative) -> Iterator[tuple[Path, bytes]]:
    result, first = fit.result, fit.result.images[0]
    images: dict[str, tuple[str, Callable[[], Array]]] = {
        outputs.LABELS: ("Tissues", lambda: result.labels),
        outputs.STRUCTURES: ("Structures, by FreeSurfer's numbers", lambda: result.structures),
        outputs.MASK: ("The brain and the CSF within the skull", lambda: result.labels > 0),
    }
    for number, (kind, name) in enumerate(zip(outputs.FRACTIONS, result.names, strict=True)):
        description = f"The share of each voxel that is {name}"
        images[kind] = (description, partial(result.partial_volume, number))
    yield from encoded_volumes(
        ((derivative.result(scan, f"{kind}.nii.gz"), data()) for kind, (_, data) in images.items()),
        first,
    )
    sources = [image.path for image in fit.images]
    for kind, (description, _) in images.items():
        more = {"Type": "Brain"} if kind == outputs.MASK else {}
        sidecar = derivative.sidecar(f"{description}.", sources, **more)
        yield derivative.result(scan, f"{kind}.json"), sidecar

    tissues = [
        {"index": number + 1, "name": result.names[number], "abbreviation": short, "mapping": own}
        for number, (short, own) in enumerate(outputs.TISSUES.items())
    ]
    structures = [{"index": label, "name": name} for label, name in result.structure_names.items()]
    yield derivative.result(scan, f"{outputs.LABELS}.tsv"), tsv(tissues)
    yield derivative.result(scan, f"{outputs.STRUCTURES}.tsv"), tsv(structures)
    yield derivative.picture(scan), tissue_picture(result, first)
