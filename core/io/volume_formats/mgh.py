"""FreeSurfer's MGH and MGZ, through nibabel."""

from pathlib import Path

import numpy as np
from nibabel.freesurfer.mghformat import MGHHeader, MGHImage

from anamode.core.arrays import Array
from anamode.core.image.volume import Volume
from anamode.core.io.volume_formats import voxels

_TYPES = (np.uint8, np.int16, np.int32, np.float32)
_HEADER_BYTES, _GOOD_RAS_FLAG = 90, slice(28, 30)
_LIA = ((-1, 0, 0), (0, 0, -1), (0, 1, 0))


def read(path: Path) -> Volume:
    compressed = path.suffix.lower() != ".mgh"
    block = voxels.first_bytes(path, _HEADER_BYTES, compressed)
    if block[3] != 1:  # since FreeSurfer 7.4, the bytes before it say what the image is for
        raise ValueError("unknown MGH format version")
    header = MGHHeader(block, check=False)
    if int.from_bytes(block[_GOOD_RAS_FLAG], "big", signed=True) <= 0:
        header["Mdc"], header["delta"], header["Pxyz_c"] = _LIA, 1, 0
        voxels.remark_on_guess(path, "LIA with 1 mm voxels, as FreeSurfer does")
    data = voxels.stored_voxels(path, header, compressed)
    return Volume(data, np.array(header.get_affine(), float), str(path))


def encode(data: Array, like: Volume, suffix: str) -> bytes:
    if data.dtype not in _TYPES:
        data = data.astype(np.float32 if data.dtype.kind == "f" else np.int32)
    return voxels.gzipped(MGHImage(data, like.affine).to_stream)
