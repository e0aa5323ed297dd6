"""FreeSurfer's MGH and MGZ, through nibabel's header."""

from pathlib import Path

import numpy as np
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, MGHImage, header_dtype

from anamode.core.arrays import Array
from anamode.core.image.volume import Volume
from anamode.core.io.volume_formats.voxels import VoxelFile, gzipped, remark_on_guess

_TYPES = (np.uint8, np.int16, np.int32, np.float32)


def read(path: Path) -> Volume:
    with path.open("rb") as file:
        stored = VoxelFile(file, path.suffix.lower() != ".mgh")
        block = stored.read(DATA_OFFSET)[: header_dtype.itemsize]
        header = MGHHeader(block, check=False)
        if block[3] != 1:  # since FreeSurfer 7.4, the bytes before it say what the image is for
            raise ValueError("unknown MGH format version")
        data = stored.voxels(header.get_data_shape(), header.get_data_dtype())
    if not np.frombuffer(block, header_dtype)["goodRASFlag"][0]:
        remark_on_guess(path, "FreeSurfer's, with 1 mm voxels")
    return Volume(data, np.array(header.get_affine(), float), str(path))


def encode(data: Array, like: Volume, suffix: str) -> bytes:
    if data.dtype not in _TYPES:
        data = data.astype(np.float32 if data.dtype.kind == "f" else np.int32)
    return gzipped(MGHImage(data, like.affine).to_stream)
