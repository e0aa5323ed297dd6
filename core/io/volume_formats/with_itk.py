"""NRRD and MetaImage, through SimpleITK."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK

from anamode.core.arrays import Array
from anamode.core.errors import AnamodeError
from anamode.core.image.volume import EXPECTED, Volume, check_size
from anamode.core.io.isolation import allow_time_for, read_apart
from anamode.core.io.outputs import staged
from anamode.core.io.reading import reading
from anamode.core.io.volume_formats import checksums

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_COPIES = 4  # ITK's, NumPy's, and one at each end of the pipe


def read(path: Path) -> Volume:
    (volume,) = read_apart(_read, [path], EXPECTED)
    return volume


def _read(path: Path) -> Volume:
    with reading(path, EXPECTED):
        reader = SimpleITK.ImageFileReader()
        reader.SetFileName(str(path))
        reader.SetImageIO("MetaImageIO" if path.suffix.lower().startswith(".m") else "NrrdImageIO")
        try:
            reader.ReadImageInformation()
            shape = (*reader.GetSize(), reader.GetNumberOfComponents())
            sample = SimpleITK.Image([1, 1], reader.GetPixelID())
            check_size(shape, _COPIES * sample.GetSizeOfPixelComponent())
            allow_time_for(math.prod(shape))
            image = reader.Execute()
        except RuntimeError as error:  # ITK puts the cause last, after its own source lines
            raise ValueError(str(error).strip().splitlines()[-1]) from error
        checksums.verify(path)
        data = SimpleITK.GetArrayFromImage(image).reshape(*shape[-2::-1], -1)
        axes = image.GetDimension()
        steps = np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing()
        affine, spatial = np.eye(4), min(axes, 3)
        affine[:spatial, :spatial] = steps[:3, :3]
        affine[:spatial, 3] = image.GetOrigin()[:3]
        data = np.moveaxis(data.T, 0, -1)
        return Volume(data[:, :, None] if axes == 2 else data, _LPS_TO_RAS @ affine, str(path))


def write(path: Path, data: Array, like: Volume) -> None:
    affine = _LPS_TO_RAS @ like.affine
    image = SimpleITK.GetImageFromArray(data.swapaxes(0, 2), isVector=data.ndim > 3)
    image.SetSpacing(like.voxel_size.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / like.voxel_size).ravel().tolist())

    def is_written_whole(temporary: Path) -> bool:
        """ITK's writers can miss a full disk, or only print about it, so the file is read back."""
        allow_time_for(data.nbytes)
        SimpleITK.WriteImage(image, str(temporary), useCompression=True)
        return np.array_equal(_read(temporary).data.reshape(data.shape), data, equal_nan=True)

    with staged(path) as temporary:
        with suppress(RuntimeError, AnamodeError):
            if all(list(read_apart(is_written_whole, [temporary], EXPECTED))):
                return
        raise OSError("it could not be written whole, as happens on a full disk")
