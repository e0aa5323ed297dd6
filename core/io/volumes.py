"""Reading and writing image volumes."""

import io
import logging
import math
import warnings
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from anamode.core.arrays import Array, Floats
from anamode.core.errors import AnamodeError, warn
from anamode.core.io import names
from anamode.core.io.outputs import staged, write_bytes
from anamode.core.io.reading import allow_time_for, read_apart, reading
from anamode.core.resources import require_memory

# A whole head at 0.25 mm is 1024 x 1024 x 1024 voxels.
MAX_VOXELS = 2**31
# Two grids are one if no voxel centre moves by more than this fraction of a voxel.
GRID_TOLERANCE = 0.05

_EXPECTED = "an image volume"
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns
# Outputs take these from their scan's NIfTI header, and nothing else: no scaling and no text.
_GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)


@dataclass(frozen=True)
class Volume:
    """`data` (x, y, z), with a last axis if read with frames; `affine` from voxels to RAS mm."""

    data: Array
    affine: Floats
    name: str = ""
    nifti_geometry: dict[str, Any] = field(default_factory=dict)

    @property
    def voxel_size(self) -> Floats:
        """(3,) in mm."""
        size: Floats = np.linalg.norm(self.affine[:3, :3], axis=0)
        return size


def read_volume(path: Path, frames: bool = False) -> Volume:
    """One 3-D image, in its stored type unless the header scales it.

    With `frames`, a 4-D file is read whole; without, it is refused.
    """
    if names.suffix(path) in names.ITK_VOLUMES:
        import SimpleITK  # noqa: F401  (loaded here, so that no child has to)

        (volume,) = read_apart(_read_with_itk, [path], _EXPECTED)
    else:
        volume = _read_with_nibabel(path)
    with reading(path, _EXPECTED):
        data = volume.data.astype(volume.data.dtype.newbyteorder("="), copy=False)
        if data.dtype.kind not in "iuf":
            raise AnamodeError("its voxels are colours or complex numbers, not intensities.")
        if not np.isfinite(volume.affine).all() or np.linalg.matrix_rank(volume.affine[:3, :3]) < 3:
            raise AnamodeError("its header gives no valid voxel size and orientation.")
        grid, count = (*data.shape, 1, 1)[:3], math.prod(data.shape[3:])
        if count > 1 and not frames:
            raise AnamodeError(
                f"it holds {count} volumes (a time series or channels); one 3-D image was "
                "expected. Extract one, or give channels as separate files."
            )
    return replace(volume, data=data.reshape(grid if count == 1 else (*grid, count), order="F"))


def _check_size(shape: tuple[int, ...], bytes_each: int) -> None:
    voxels, claim = math.prod(map(int, shape)), " x ".join(map(str, shape))
    if min(shape, default=0) < 1 or voxels > MAX_VOXELS:
        raise AnamodeError(f"its header claims {claim} voxels; the limit is {MAX_VOXELS:,} in all.")
    require_memory(voxels * bytes_each, f"a volume of {claim} voxels")


def _read_with_nibabel(path: Path) -> Volume:
    import nibabel

    logging.getLogger("nibabel.global").disabled = True  # it narrates each header repair
    with reading(path, _EXPECTED), ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        if names.suffix(path) not in names.VOLUME_INPUTS:
            raise AnamodeError(
                "not a volume format that anamode reads: NIfTI, Analyze, MGZ, MINC, NRRD or MHA."
            )
        image: Any = nibabel.load(path, mmap=False)
        scaled = getattr(image.dataobj, "slope", 0) != 1 or getattr(image.dataobj, "inter", 0) != 0
        _check_size(image.shape, image.get_data_dtype().itemsize + 8 * scaled)
        source, stream = image.file_map["image"], None
        if source.filename.lower().endswith((".gz", ".mgz")):
            source.fileobj = stream = stack.enter_context(igzip.open(source.filename))
            image = type(image).from_file_map(image.file_map, mmap=False)
        data = np.asarray(image.dataobj)
        while stream and stream.read(1 << 20):
            pass  # gzip compares its checksum only at the end of the stream
        affine, geometry = np.array(image.affine, dtype=float), {}
        if isinstance(image, nibabel.Nifti1Pair):
            geometry = {name: image.header[name].copy() for name in _GEOMETRY_FIELDS}
            affine[:3] *= _MILLIMETRES.get(int(geometry["xyzt_units"]) & 7, 1.0)
        has_both = geometry.get("qform_code", 0) > 0 and geometry.get("sform_code", 0) > 0
        disagree = has_both and not same_place(image.get_qform(), image.get_sform(), data.shape)
    if disagree:
        warn(
            f"{path}: its qform and sform disagree, so viewers may place it differently. "
            "anamode goes by the sform, and copies both to NIfTI outputs."
        )
    return Volume(data, affine, str(path), geometry)


def _read_with_itk(path: Path) -> Volume:
    import SimpleITK

    with reading(path, _EXPECTED):
        reader = SimpleITK.ImageFileReader()
        reader.SetFileName(str(path))
        try:
            reader.ReadImageInformation()
            shape = (*reader.GetSize(), reader.GetNumberOfComponents())
            sample = SimpleITK.Image([1, 1], reader.GetPixelID())
            _check_size(shape, 3 * sample.GetSizeOfPixelComponent())
            allow_time_for(math.prod(shape))
            image = reader.Execute()
        except RuntimeError as error:  # ITK puts the cause last, after its own source lines
            raise ValueError(str(error).strip().splitlines()[-1]) from error
        data = SimpleITK.GetArrayFromImage(image).reshape(*shape[-2::-1], -1)
        axes = image.GetDimension()
        steps = np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing()
        affine, spatial = np.eye(4), min(axes, 3)
        affine[:spatial, :spatial] = steps[:3, :3]
        affine[:spatial, 3] = image.GetOrigin()[:3]
        data = np.moveaxis(data.T, 0, -1)
        return Volume(data[:, :, None] if axes == 2 else data, _LPS_TO_RAS @ affine, str(path))


def same_place(first: Floats, second: Floats, shape: tuple[int, ...]) -> bool:
    """Whether two affines put every voxel of a grid in the same place."""
    corners = np.ones((4, 8))
    corners[:3] = np.indices((2, 2, 2)).reshape(3, 8) * (np.array((*shape, 1, 1)[:3]) - 1)[:, None]
    apart = np.linalg.norm((first - second) @ corners, axis=0).max()
    return bool(apart <= GRID_TOLERANCE * np.linalg.norm(first[:3, :3], axis=0).min())


def write_volume(path: Path, data: Array, like: Volume) -> None:
    """Write `data`, in its own type and unscaled, on the grid of `like`."""
    suffix = names.suffix(path)
    if suffix not in names.VOLUME_OUTPUTS:
        raise AnamodeError(f"{path}: a volume's name ends in {', '.join(names.VOLUME_OUTPUTS)}.")
    if suffix in names.ITK_VOLUMES:
        _write_with_itk(path, data, like)
        return
    import nibabel

    image: Any
    if suffix == ".mgz":
        image = nibabel.MGHImage(data, like.affine)
    elif like.nifti_geometry:
        image = nibabel.Nifti1Image(data, None)
        for name, value in like.nifti_geometry.items():
            image.header[name] = value
    else:
        image = nibabel.Nifti1Image(data, like.affine)
        image.set_qform(like.affine, code="scanner")
        image.header.set_xyzt_units("mm")
    content = io.BytesIO()
    image.to_stream(content)
    raw = content.getvalue()
    write_bytes(path, raw if suffix == ".nii" else igzip.compress(raw, 1, mtime=0))


def _write_with_itk(path: Path, data: Array, like: Volume) -> None:
    import SimpleITK

    affine = _LPS_TO_RAS @ like.affine
    image = SimpleITK.GetImageFromArray(data.swapaxes(0, 2), isVector=data.ndim > 3)
    image.SetSpacing(like.voxel_size.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / like.voxel_size).ravel().tolist())
    with staged(path) as temporary:
        try:
            SimpleITK.WriteImage(image, str(temporary), useCompression=True)
            # ITK's writers can miss a full disk, so the file is read back.
            (written,) = read_apart(_read_with_itk, [temporary], _EXPECTED)
        except (RuntimeError, AnamodeError) as error:
            raise OSError("it could not be written whole; is the disk full?") from error
        if not np.array_equal(written.data.reshape(data.shape), data, equal_nan=True):
            raise OSError("it could not be written whole; is the disk full?")
