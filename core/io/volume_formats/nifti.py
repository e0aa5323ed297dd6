"""NIfTI and Analyze, through nibabel, with the leniency of the reference library."""

import logging
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from anamode.core.arrays import Array, Floats
from anamode.core.errors import warn
from anamode.core.image.volume import Volume, is_valid_affine, same_place
from anamode.core.io import names
from anamode.core.io.outputs import note_input
from anamode.core.io.volume_formats.voxels import (
    first_bytes,
    gzipped,
    remark_on_guess,
    stored_voxels,
)

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns
_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
# Outputs take these from their scan's NIfTI header, and nothing else: no scaling and no text.
_GEOMETRY_FIELDS = (
    *("qform_code", *_QUATERNION, "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)
_NIFTI1_BYTES, _NIFTI2_BYTES = 348, 540
_NIFTI1_MAX_SIDE = 2**15 - 1
# Voxel sizes that were merely rounded change a volume by less than this share.
_VOLUME_TOLERANCE = 0.01
_UNHEARD = logging.getLogger(__name__)  # nibabel narrates each repair
_UNHEARD.setLevel(logging.CRITICAL + 1)


def read(path: Path) -> Volume:
    single, compressed = names.suffix(path).startswith(".nii"), path.suffix.lower() == ".gz"
    files = {"header": path, "image": path}
    if not single:
        pair = nibabel.Nifti1Pair.filespec_to_file_map(path)
        files = {part: Path(str(holder.filename)) for part, holder in pair.items()}
    header = _header(files["header"], compressed, single)
    data = stored_voxels(files["image"], header, compressed)
    if isinstance(header, nibabel.Nifti1Header):
        return _placed(data, header, str(path))
    return Volume(data, _analyze_affine(header, path), str(path))


def _placed(data: Array, header: Any, name: str) -> Volume:
    affine = _nifti_affine(header, name)
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
    geometry = {field: header[field].copy() for field in _GEOMETRY_FIELDS}
    return Volume(data, affine, name, geometry | {"affine": affine.copy()})


def _header(path: Path, compressed: bool, single: bool) -> Any:
    note_input(path)
    block = first_bytes(path, _NIFTI1_BYTES, compressed)
    kind: Any = nibabel.Nifti1Header
    if _NIFTI2_BYTES in (int.from_bytes(block[:4], "little"), int.from_bytes(block[:4], "big")):
        kind, block = nibabel.Nifti2Header, first_bytes(path, _NIFTI2_BYTES, compressed)
    elif not (single or kind.may_contain_header(block)):
        kind = nibabel.Spm2AnalyzeHeader
    header = kind(block, check=False)
    header["dim"][4:] = np.maximum(header["dim"][4:], 1)
    if single:
        header["vox_offset"] = max(header["vox_offset"], header.single_vox_offset)
    if kind is not nibabel.Spm2AnalyzeHeader:
        _mend(header)
    header.check_fix(_UNHEARD)
    return header


def _mend(header: Any) -> None:
    """Faults that ITK and FSL pass over, and that nibabel refuses or guesses at."""
    header["scl_inter"] = np.nan_to_num(header["scl_inter"], posinf=0, neginf=0)
    if (length := np.linalg.norm([header[name] for name in _QUATERNION])) > 1:
        for name in _QUATERNION:
            header[name] = header[name] / length
    if header["sform_code"] > 0:
        sides = header["pixdim"][1:4]
        sides[:] = np.where(np.abs(sides) > 0, sides, _sides(header.get_sform()))


def _nifti_affine(header: Any, path: str) -> Floats:
    """The sform, unless it is void or rescales the voxels; else the qform, else a guess."""
    (sform, _), (qform, _) = header.get_sform(coded=True), header.get_qform(coded=True)
    if sform is not None and not is_valid_affine(sform) and qform is not None:
        sform, header["sform_code"] = None, 0
    if sform is None or not is_valid_affine(sform):
        if sform is None and qform is None:
            remark_on_guess(path, "LAS")
        return np.array(header.get_best_affine(), float)
    stated = header["pixdim"][1:4]
    # A tilted gantry changes either the sides or the volume; registration to a template, both.
    ratios = np.prod(_sides(sform) / stated), abs(np.linalg.det(sform)) / np.prod(stated)
    if all(abs(ratio - 1) > _VOLUME_TOLERANCE for ratio in ratios):
        sizes = (" x ".join(f"{side:.4g}" for side in sides) for sides in (stated, _sides(sform)))
        warn(
            f"{path}: its voxels are {next(sizes)} by its pixdim, and {next(sizes)} by its sform. "
            "anamode goes by the pixdim, as ITK and 3D Slicer do."
        )
        return np.array(sform * [*stated / _sides(sform), 1] if qform is None else qform, float)
    if qform is not None and not same_place(qform, sform, header.get_data_shape()):
        warn(
            f"{path}: its qform and sform disagree, so viewers may place it differently. "
            "anamode goes by the sform, and copies both to NIfTI outputs."
        )
    return np.array(sform, float)


def _analyze_affine(header: Any, path: Path) -> Floats:
    """SPM keeps an Analyze image's orientation in a .mat file beside it."""
    files = nibabel.Spm2AnalyzeImage.filespec_to_file_map(path)
    if Path(str(files["mat"].filename)).exists():
        return np.array(nibabel.Spm2AnalyzeImage.from_file_map(files).affine, float)
    remark_on_guess(path, "LAS")
    return np.array(header.get_best_affine(), float)


def _sides(affine: Floats) -> Floats:
    return np.asarray(np.linalg.norm(affine[:3, :3], axis=0))


def from_image(image: Any, name: str) -> Volume:
    """Any of nibabel's images, placed as its file would be if it were saved and read."""
    data = np.asanyarray(image.dataobj)
    if not isinstance(image, nibabel.Nifti1Pair):
        return Volume(data, np.array(image.affine, float), name)
    header = type(image)(image.dataobj, image.affine, image.header).header  # the two now agree
    return _placed(data, header, name)


def to_image(data: Array, like: Volume) -> nibabel.Nifti1Image:
    """With the scan's own qform and sform, unless `like` has been given another affine since."""
    kind: Any = nibabel.Nifti1Image if max(data.shape) <= _NIFTI1_MAX_SIDE else nibabel.Nifti2Image
    header = kind.header_class()
    header.set_data_shape(data.shape)
    header.set_data_dtype(data.dtype)
    if np.array_equal(like.nifti_geometry.get("affine", ()), like.affine):
        for name in _GEOMETRY_FIELDS:
            header[name] = like.nifti_geometry[name]
    else:
        header.set_sform(like.affine, code="scanner")
        header.set_qform(like.affine, code="scanner")
        header.set_xyzt_units("mm")
        if not same_place(header.get_qform(), like.affine, data.shape):
            header["qform_code"] = 0  # a qform can't hold the shear of a tilted gantry
    image: nibabel.Nifti1Image = kind(data, header.get_best_affine(), header)
    return image


def encode(data: Array, like: Volume, suffix: str) -> bytes:
    image = to_image(data, like)
    return bytes(image.to_bytes()) if suffix == ".nii" else gzipped(image.to_stream)
