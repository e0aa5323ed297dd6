"""One small volume, and every way of writing it that the volume tests try.

None of these writers is anamode's own. Each takes a path, and writes VOXELS at AFFINE.
"""

import gzip

import nibabel
import nrrd
import numpy as np
import SimpleITK
from scipy.io import netcdf_file
from scipy.spatial.transform import Rotation

VOXELS = np.random.default_rng(0).integers(0, 200, (7, 6, 5)).astype(np.int16)
SPACING = np.array([0.9375, 1.25, 3.0])
DIRECTIONS = Rotation.from_euler("xyz", (10, -20, 30), degrees=True).as_matrix() * (-1, 1, 1)
AFFINE = nibabel.affines.from_matvec(DIRECTIONS * SPACING, (12.5, -30, 8))
TO_LPS = np.array([-1.0, -1.0, 1.0])


def save(path, voxels, affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(voxels, affine, dtype=voxels.dtype), path)
    return path


def segmentation(path, parts):
    """As 3D Slicer saves segments that overlap: a layer for each."""
    header = {"space": "RAS", "space origin": AFFINE[:3, 3], "kinds": ["list", *["domain"] * 3]}
    header["space directions"] = np.vstack([np.full(3, np.nan), AFFINE[:3, :3].T])
    for index, name in enumerate(parts):
        fields = {"Name": name, "Layer": index, "LabelValue": 1}
        header |= {f"Segment{index}_{key}": value for key, value in fields.items()}
    nrrd.write(str(path), np.array([*parts.values()], np.uint8), header)
    return path


def by_nibabel(image_class, voxels=VOXELS):
    return lambda path: image_class(voxels, AFFINE).to_filename(path)


def big_endian(path):
    header = nibabel.Nifti1Header(endianness=">")
    nibabel.Nifti1Image(VOXELS, AFFINE, header, dtype=">i2").to_filename(path)


def scaled(path):
    image = nibabel.Nifti1Image(2 * VOXELS - 50, AFFINE)
    image.header.set_slope_inter(0.5, 25)
    image.to_filename(path)


def qform_only(path):
    image = nibabel.Nifti1Image(VOXELS, None)
    image.set_qform(AFFINE, "scanner")
    image.to_filename(path)


def in_metres(path):
    image = nibabel.Nifti1Image(VOXELS, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    image.to_filename(path)


def two_gzip_members(path):
    """As parallel compressors write."""
    content = nibabel.Nifti1Image(VOXELS, AFFINE).to_bytes()
    path.write_bytes(gzip.compress(content[:500], mtime=0) + gzip.compress(content[500:], mtime=0))


def by_itk(compress=False, dtype=np.int16):
    def write(path):
        image = SimpleITK.GetImageFromArray(VOXELS.T.astype(dtype))
        image.SetSpacing(SPACING.tolist())
        image.SetDirection((TO_LPS[:, None] * DIRECTIONS).ravel().tolist())
        image.SetOrigin((TO_LPS * AFFINE[:3, 3]).tolist())
        SimpleITK.WriteImage(image, str(path), compress)

    return write


def nrrd_in_ras(path):
    def vector(values):
        return "(" + ",".join(map(str, values)) + ")"

    header = [
        *("NRRD0004", "type: short", "dimension: 3", "space: right-anterior-superior"),
        "sizes: 7 6 5",
        "space directions: " + " ".join(map(vector, AFFINE[:3, :3].T)),
        *("endian: big", "encoding: raw", "space origin: " + vector(AFFINE[:3, 3]), "", ""),
    ]
    path.write_bytes("\n".join(header).encode() + VOXELS.astype(">i2").tobytes("F"))


SLICE_RANGES = {"image-min": np.arange(7.0), "image-max": 300 + 9 * np.arange(7.0)}


def minc1(path, timed=False, dtype="f4"):
    axes = ("xspace", "yspace", "zspace")
    with netcdf_file(path, "w") as file:
        if timed:
            file.createDimension("time", 1)
            file.createVariable("time", "d", ("time",)).spacing = "irregular"
            file.variables["time"][:] = 0
        for k, axis in enumerate(axes):
            file.createDimension(axis, VOXELS.shape[k])
        for k, axis in enumerate(axes):
            variable = file.createVariable(axis, "i", ())
            variable.data[...] = 0
            variable.spacing, variable.step = "regular__", SPACING[k]
            variable.start = DIRECTIONS[:, k] @ AFFINE[:3, 3]
            variable.direction_cosines = DIRECTIONS[:, k]
        signed = dtype.replace("u", "i")  # netCDF has no unsigned types
        image = file.createVariable("image", np.dtype(signed), ("time",) * timed + axes)
        image.signtype = "unsigned" if dtype == "u1" else "signed__"
        image[:] = VOXELS.astype(dtype).view(signed)
        for name, values in SLICE_RANGES.items():
            file.createVariable(name, "d", ("time",) * timed + axes[:1])[:] = values


def minc2(path, timed=False, dtype="f4"):
    import h5py

    axes = ("xspace", "yspace", "zspace")
    with h5py.File(path, "w") as file:
        for k, axis in enumerate(axes):
            file.create_dataset(f"minc-2.0/dimensions/{axis}", data=0).attrs.update(
                spacing=np.bytes_("regular__"),
                length=VOXELS.shape[k],
                step=SPACING[k],
                start=DIRECTIONS[:, k] @ AFFINE[:3, 3],
                direction_cosines=DIRECTIONS[:, k],
            )
        group = file.create_group("minc-2.0/image/0")
        image = group.create_dataset("image", data=np.array([VOXELS] if timed else VOXELS, dtype))
        image.attrs["dimorder"] = np.bytes_(",".join(("time",) * timed + axes))
        image.attrs["valid_range"] = 0, 250
        for name, values in SLICE_RANGES.items():
            group.create_dataset(name, data=values).attrs["dimorder"] = np.bytes_(axes[0])


def nifti_with(**fields):
    """With header fields that nibabel would not write."""

    def write(path):
        image = nibabel.Nifti1Image(VOXELS, AFFINE)
        image.set_qform(AFFINE, "scanner")
        content = image.to_bytes()
        header = nibabel.Nifti1Header(content[:348], check=False)
        for name, value in fields.items():
            header[name] = value
        path.write_bytes(header.binaryblock + content[348:])

    return write


def edited(write, change):
    def write_and_edit(path):
        write(path)
        path.write_bytes(change(path.read_bytes()))

    return write_and_edit


def with_intent(content):
    return gzip.compress(b"\0\0\1" + gzip.decompress(content)[3:], mtime=0)


def renamed(write, suffix):
    def write_and_rename(path):
        write(path.with_name(f"first{suffix}"))
        path.with_name(f"first{suffix}").rename(path)

    return write_and_rename


WRITERS = {
    "plain.nii": by_nibabel(nibabel.Nifti1Image),
    "packed.nii.gz": by_nibabel(nibabel.Nifti1Image),
    "members.nii.gz": two_gzip_members,
    "CAPITALS.NII.GZ": renamed(by_nibabel(nibabel.Nifti1Image), ".nii.gz"),
    "mixed_case.Nii": renamed(by_nibabel(nibabel.Nifti1Image), ".nii"),
    "nifti2.nii.gz": by_nibabel(nibabel.Nifti2Image),
    "pair.hdr": by_nibabel(nibabel.Nifti1Pair),
    "pair.img.gz": by_nibabel(nibabel.Nifti1Pair),
    "analyze.img": by_nibabel(nibabel.AnalyzeImage),
    "one_frame.nii": by_nibabel(nibabel.Nifti1Image, VOXELS[..., None]),
    "one_component.nii": by_nibabel(nibabel.Nifti1Image, VOXELS[..., None, None]),
    "big_endian.nii": big_endian,
    "scaled.nii.gz": scaled,
    "qform_only.nii": qform_only,
    "metres.nii": in_metres,
    "freesurfer.mgz": by_nibabel(nibabel.MGHImage),
    "freesurfer.mgh": by_nibabel(nibabel.MGHImage),
    "version1.mnc": minc1,
    "version2.mnc": minc2,
    "timed1.mnc": lambda path: minc1(path, timed=True),
    "timed2.mnc": lambda path: minc2(path, timed=True),
    "no_offset.nii": nifti_with(vox_offset=0),
    "no_frames.nii": nifti_with(dim=[5, *VOXELS.shape, 0, 0, 0, 0]),
    "no_intercept.nii": nifti_with(scl_slope=1, scl_inter=np.nan),
    "void_sform.nii": nifti_with(srow_x=0, srow_y=0, srow_z=0),
    "no_pixdim.nii": nifti_with(pixdim=0, qform_code=0),
    "junk.nii.gz": edited(by_nibabel(nibabel.Nifti1Image), lambda content: content + b"junk"),
    "intent.mgz": edited(by_nibabel(nibabel.MGHImage), with_intent),
    "line_break.nrrd": edited(by_itk(), lambda content: content + b"\n"),
    "itk.nii.gz": by_itk(),
    "itk.nrrd": by_itk(),
    "packed.nrrd": by_itk(True, np.float32),
    "CAPITALS.NRRD": renamed(by_itk(), ".nrrd"),
    "detached.nhdr": by_itk(),
    "packed.nhdr": by_itk(True),
    "ras.nrrd": nrrd_in_ras,
    "itk.mha": by_itk(dtype=np.uint8),
    "packed.mha": by_itk(True),
    "CAPITALS.MHA": renamed(by_itk(), ".mha"),
    "detached.mhd": by_itk(),
    "packed.mhd": by_itk(True),
}


def written(folder, name):
    WRITERS[name](folder / name)
    return folder / name
