"""One contract for every volume format: ordinary files read right, and ours open elsewhere."""

import gzip
import pickle
from dataclasses import replace

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from isal import isal_zlib
from volume_files import (
    AFFINE,
    SPACING,
    TO_LPS,
    VOXELS,
    WRITERS,
    minc1,
    minc2,
    nifti_with,
    save,
    written,
)

from anamode.core.errors import AnamodeError, AnamodeWarning
from anamode.core.image.grids import on_same_grid
from anamode.core.io import names
from anamode.core.io.names import VOLUME_OUTPUTS
from anamode.core.io.volume_formats import nifti
from anamode.core.io.volume_formats.voxels import COMPRESSION_LEVEL
from anamode.core.io.volumes import (
    Volume,
    as_volume,
    read_volume,
    to_nibabel,
    write_volume,
    write_volumes,
)
from anamode.core.resources import set_thread_count

LABELS = (VOXELS % 4).astype(np.uint8)


def read_elsewhere(path):
    """Voxels and affine by SimpleITK, or by nibabel for the format that ITK lacks."""
    if path.suffix == ".mgz":
        image = nibabel.load(path)
        return np.asarray(image.dataobj), image.affine
    image = SimpleITK.ReadImage(str(path))
    steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine = nibabel.affines.from_matvec(TO_LPS[:, None] * steps, TO_LPS * image.GetOrigin())
    return SimpleITK.GetArrayFromImage(image).T, affine


@pytest.mark.filterwarnings("error:(?!.*analyze):anamode.core.errors.AnamodeWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_voxels_in_the_same_place(tmp_path, name):
    folder = tmp_path / "Größe 1"
    folder.mkdir()
    volume = read_volume(written(folder, name))
    np.testing.assert_array_equal(volume.data, VOXELS)
    assert volume.data.dtype.isnative
    np.testing.assert_allclose(volume.voxel_size, SPACING, rtol=1e-5)
    if name != "analyze.img":  # which records no orientation
        np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-4)


def test_minc_is_read_gzipped_as_brainweb_serves_it(tmp_path):
    minc1(tmp_path / "a.mnc")
    (tmp_path / "a.mnc.gz").write_bytes(gzip.compress((tmp_path / "a.mnc").read_bytes()))
    np.testing.assert_array_equal(read_volume(tmp_path / "a.mnc.gz").data, VOXELS)


@pytest.mark.parametrize("suffix", VOLUME_OUTPUTS)
@pytest.mark.parametrize("source", ["scaled.nii.gz", "nifti2.nii.gz", "metres.nii", "itk.nrrd"])
def test_labels_open_elsewhere_as_uint8_over_their_scan(tmp_path, source, suffix):
    write_volume(tmp_path / f"labels{suffix}", LABELS, read_volume(written(tmp_path, source)))
    data, affine = read_elsewhere(tmp_path / f"labels{suffix}")
    assert data.dtype == np.uint8
    np.testing.assert_array_equal(data, LABELS)
    np.testing.assert_allclose(affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize("suffix", VOLUME_OUTPUTS)
@pytest.mark.parametrize("dtype", [bool, np.uint16, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(7, 6, 5), (7, 6, 1), (7, 5, 2, 3)])
def test_any_type_and_shape_comes_back_as_written(tmp_path, suffix, dtype, shape):
    data = VOXELS.ravel()[: np.prod(shape)].reshape(shape).astype(dtype)
    write_volume(tmp_path / f"a{suffix}", data, Volume(data, AFFINE))
    again = read_volume(tmp_path / f"a{suffix}", frames=True)
    np.testing.assert_array_equal(again.data, data)
    np.testing.assert_allclose(again.affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_a_two_dimensional_image_is_one_slice(tmp_path, suffix):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VOXELS[..., 0].T), tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_volume(tmp_path / f"a{suffix}").data, VOXELS[..., :1])


def test_outputs_carry_none_of_the_scans_text_or_scaling(tmp_path):
    scan = nibabel.Nifti1Image(VOXELS, AFFINE)
    for field in ("descrip", "db_name", "aux_file", "intent_name"):
        scan.header[field] = b"Jane Doe"
    scan.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"Jane Doe"))
    scan.header.set_slope_inter(0.37, 5)
    scan.to_filename(tmp_path / "scan.nii")
    write_volume(tmp_path / "labels.nii", LABELS, read_volume(tmp_path / "scan.nii"))
    assert b"Jane" not in (tmp_path / "labels.nii").read_bytes()
    np.testing.assert_array_equal(nibabel.load(tmp_path / "labels.nii").get_fdata(), LABELS)


def test_forms_that_disagree_are_both_copied_with_a_warning(tmp_path):
    scan, qform = nibabel.Nifti1Image(VOXELS, None), np.diag([*SPACING, 1])
    scan.set_sform(AFFINE, "mni")
    scan.set_qform(qform, "scanner")
    scan.to_filename(tmp_path / "scan.nii")
    with pytest.warns(AnamodeWarning, match="qform and sform disagree"):
        volume = read_volume(tmp_path / "scan.nii")
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-5)
    write_volume(tmp_path / "labels.nii", LABELS, volume)
    header = nibabel.load(tmp_path / "labels.nii").header
    assert (header["qform_code"], header["sform_code"]) == (1, 4)
    np.testing.assert_allclose([header.get_qform(), header.get_sform()], [qform, AFFINE], atol=1e-5)


@pytest.mark.filterwarnings("error::anamode.core.errors.AnamodeWarning")
def test_a_sheared_grid_is_written_without_a_qform_that_would_contradict_it(tmp_path):
    sheared = np.eye(4) + 0.3 * np.eye(4, k=1)
    write_volume(tmp_path / "a.nii", LABELS, Volume(LABELS, sheared))
    np.testing.assert_allclose(read_volume(tmp_path / "a.nii").affine, sheared, atol=1e-6)


def test_a_side_too_long_for_nifti_1_is_written_as_nifti_2(tmp_path):
    data = np.ones((2, 40_000, 2), np.uint8)
    write_volume(tmp_path / "a.nii", data, Volume(data, AFFINE))
    assert nibabel.load(tmp_path / "a.nii").shape == data.shape


def test_a_time_series_is_refused_with_its_count(tmp_path):
    path = save(tmp_path / "bold.nii", np.stack([VOXELS] * 4, axis=-1))
    with pytest.raises(AnamodeError, match=r"bold\.nii: it holds 4 volumes"):
        read_volume(path)


@pytest.mark.parametrize("dtype", [np.complex64, [("R", "u1"), ("G", "u1"), ("B", "u1")]])
def test_colours_and_complex_numbers_are_refused(tmp_path, dtype):
    with pytest.raises(AnamodeError, match="not intensities"):
        read_volume(save(tmp_path / "a.nii", np.zeros((3, 3, 3), dtype)))


def test_compressed_bytes_do_not_depend_on_where_the_compressor_lies_in_memory():
    raw = nifti.encode(np.pad(LABELS, 10), Volume(LABELS, AFFINE), ".nii")
    compressors = [isal_zlib.compressobj(COMPRESSION_LEVEL) for _ in range(6000)]
    assert len({each.compress(raw) + each.flush() for each in compressors}) == 1


@pytest.mark.filterwarnings("ignore::anamode.core.errors.AnamodeWarning")
def test_the_real_brain_is_the_same_in_every_container(data):
    scan = read_volume(data / "brains/brainweb-2mm/t1.nii.gz")
    paths = list((data / "volume-files/one-brain").iterdir())
    assert len(paths) == 17
    for path in paths:
        volume = read_volume(path)
        own_grid = path.name.startswith(("analyze", "anisotropic", "no_qform"))
        voxels = np.nan_to_num(volume.data if own_grid else on_same_grid(volume, scan))
        np.testing.assert_allclose(voxels, scan.data, atol=0.01, err_msg=path.name)


def test_volumes_written_together_in_any_formats_read_back(tmp_path):
    set_thread_count(3)
    files = {tmp_path / f"{n}{s}": LABELS + n for n, s in enumerate(2 * names.VOLUME_OUTPUTS)}
    write_volumes(files.items(), Volume(LABELS, AFFINE))
    for path, data in files.items():
        np.testing.assert_array_equal(read_volume(path).data, data)


@pytest.mark.parametrize(
    ("name", "before", "line", "scale"),
    [
        ("itk.nrrd", b"kinds:", b'space units: "um" "um" "um"', 1e-3),
        ("itk.nrrd", b"kinds:", 'space units: "µm" "µm" "µm"'.encode(), 1e-3),
        ("itk.mha", b"DimSize", b"DistanceUnits = cm", 10),
    ],
)
def test_stated_units_are_applied(tmp_path, name, before, line, scale):
    path = written(tmp_path, name)
    path.write_bytes(path.read_bytes().replace(before, line + b"\n" + before))
    np.testing.assert_allclose(read_volume(str(path)).affine[:3], scale * AFFINE[:3])


def test_metaimages_scaling_is_applied(tmp_path):
    path = written(tmp_path, "itk.mha")
    lines = b"ElementToIntensityFunctionSlope = 3\nElementToIntensityFunctionOffset = 1\nDimSize"
    path.write_bytes(path.read_bytes().replace(b"DimSize", lines))
    np.testing.assert_array_equal(read_volume(path).data, 3 * VOXELS + 1)


@pytest.mark.parametrize("name", ["detached.mhd", "detached.nhdr"])
@pytest.mark.parametrize(
    "entry", ["s%d.raw 0 4 1", "LIST" + "".join(f"\ns{n}.raw" for n in range(5))]
)
def test_a_header_may_name_a_file_for_each_slice(tmp_path, name, entry):
    path = written(tmp_path, name)
    path.write_text(path.read_text().replace("detached.raw", entry))
    for number, plane in enumerate(VOXELS.T):
        plane.tofile(tmp_path / f"s{number}.raw")
    np.testing.assert_array_equal(read_volume(path).data, VOXELS)


@pytest.mark.parametrize("qform_code", [0, 1])
def test_an_sform_that_rescales_the_voxels_yields_to_their_stated_size(tmp_path, qform_code):
    rows = dict(zip(("srow_x", "srow_y", "srow_z"), 1.15 * AFFINE, strict=False))
    nifti_with(qform_code=qform_code, **rows)(tmp_path / "a.nii")
    with pytest.warns(AnamodeWarning, match="by its pixdim.*by its sform"):
        volume = read_volume(tmp_path / "a.nii")
    np.testing.assert_allclose(volume.affine, read_elsewhere(tmp_path / "a.nii")[1], atol=1e-4)
    np.testing.assert_allclose(volume.voxel_size, SPACING, rtol=1e-5)


def test_a_quaternion_rounded_past_one_is_read_as_itk_reads_it(tmp_path):
    nifti_with(sform_code=0, quatern_b=0, quatern_c=0.70711, quatern_d=0.70711)(tmp_path / "a.nii")
    expected = read_elsewhere(tmp_path / "a.nii")[1]
    np.testing.assert_allclose(read_volume(tmp_path / "a.nii").affine, expected, atol=1e-2)


def test_a_guessed_orientation_is_called_a_guess(tmp_path):
    nifti_with(sform_code=0, qform_code=0)(tmp_path / "a.nii")
    nrrd.write(str(tmp_path / "a.nrrd"), VOXELS, {"spacings": SPACING})
    for path in (tmp_path / "a.nii", tmp_path / "a.nrrd", written(tmp_path, "analyze.img")):
        with pytest.warns(AnamodeWarning, match="guesses"):
            np.testing.assert_allclose(read_volume(path).voxel_size, SPACING)


@pytest.mark.parametrize("data", [VOXELS[1:], VOXELS[0], 1j * VOXELS, "labels"])
def test_data_that_do_not_fit_their_grid_are_not_written(tmp_path, data):
    with pytest.raises(AnamodeError, match="`data`"):
        write_volume(str(tmp_path / "a.nii"), data, Volume(VOXELS, AFFINE))


@pytest.mark.parametrize("suffix", VOLUME_OUTPUTS)
@pytest.mark.parametrize("source", ["plain.nii", "metres.nii", "itk.nrrd"])
def test_an_affine_that_was_replaced_is_the_one_written(tmp_path, source, suffix):
    moved = np.diag([2.0, 3, 4, 1])
    like = replace(read_volume(written(tmp_path, source)), affine=moved)
    write_volume(tmp_path / f"a{suffix}", LABELS, like)
    np.testing.assert_allclose(read_elsewhere(tmp_path / f"a{suffix}")[1], moved, atol=1e-5)


def test_a_sheared_voxels_volume_is_that_of_its_parallelepiped():
    sheared = np.diag([1.0, 2, 3, 1])
    sheared[1, 2] = 3 * np.tan(np.radians(20))
    assert Volume(LABELS, sheared).voxel_volume == pytest.approx(6)


@pytest.mark.parametrize("flag", [0, -1])
def test_an_mgh_without_good_geometry_is_coronal_as_in_freesurfer(tmp_path, flag):
    content = bytearray(written(tmp_path, "freesurfer.mgh").read_bytes())
    content[28:30] = flag.to_bytes(2, "big", signed=True)
    (tmp_path / "a.mgh").write_bytes(content)
    with pytest.warns(AnamodeWarning, match="guesses LIA"):
        affine = read_volume(tmp_path / "a.mgh").affine
    assert affine[:3].tolist() == [[-1, 0, 0, 3.5], [0, 0, 1, -2.5], [0, -1, 0, 3]]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("itk.mha", b"ElementSpacing =", b"ElementSpacing:"),
        ("itk.mha", b" = ", b" : "),
        ("itk.mha", b" = ", b"\t=\t"),
        ("itk.mha", b"Offset", b"Position"),
        ("itk.mha", b"TransformMatrix", b"Rotation"),
        ("itk.mha", b"ElementSpacing", b"ElementSize"),
        *[
            ("itk.mha", before, line + b"\n" + before)
            for before in (b"BinaryData ", b"DimSize")
            for line in (
                *(b"%s = 1 2 3" % key for key in (b"Position", b"Origin", b"ElementOrigin")),
                *(b"%s = 0 1 0 1 0 0 0 0 1" % key for key in (b"Rotation", b"ElementDirection")),
            )
        ],
        ("ras.nrrd", b"right-anterior-superior", b"right anterior superior"),
        ("ras.nrrd", b"right-anterior-superior", b"left anterior superior"),
        ("ras.nrrd", b"space origin", b"spaceorigin"),
        ("ras.nrrd", b"space directions", b"Space Directions"),
    ],
)
@pytest.mark.filterwarnings("error::anamode.core.errors.AnamodeWarning")
def test_other_spellings_of_a_header_are_placed_as_itk_places_them(tmp_path, name, old, new):
    path = written(tmp_path, name)
    path.write_bytes(path.read_bytes().replace(old, new))
    np.testing.assert_allclose(read_volume(path).affine, read_elsewhere(path)[1], atol=1e-4)


@pytest.mark.parametrize("more", [b"", b"FileFormatVersion = 1\nOffset = 1 2 3\n"])
def test_metaimages_newer_names_place_the_voxels(tmp_path, more):
    path = written(tmp_path, "itk.mha")
    content = path.read_bytes().replace(b"TransformMatrix", b"ElementDirection")
    path.write_bytes(content.replace(b"Offset", more + b"ElementOrigin"))
    np.testing.assert_allclose(read_volume(path).affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize("writer", [minc1, minc2])
@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_mincs_whole_numbers_are_scaled_for_each_slice_as_nibabel_does(tmp_path, writer, dtype):
    writer(tmp_path / "a.mnc", dtype=dtype)
    expected = nibabel.load(tmp_path / "a.mnc").get_fdata()
    assert not np.allclose(expected, VOXELS)
    np.testing.assert_allclose(read_volume(tmp_path / "a.mnc").data, expected)


@pytest.mark.parametrize("name", ["scaled.nii.gz", "metres.nii", "pair.hdr", "freesurfer.mgz"])
def test_a_nibabel_image_is_the_volume_that_its_file_is(tmp_path, name):
    volume = pickle.loads(pickle.dumps(as_volume(nibabel.load(written(tmp_path, name)))))
    for each in (volume, as_volume(to_nibabel(VOXELS, volume))):
        np.testing.assert_array_equal(each.data, VOXELS)
        np.testing.assert_allclose(each.affine, AFFINE, atol=1e-4)


def test_what_is_no_image_is_refused_by_its_parameters_name():
    with pytest.raises(ValueError, match="`mask` must be a path, a nibabel image or a Volume"):
        as_volume(VOXELS, "mask")
    with pytest.raises(ValueError, match="`mask`: it holds 2 volumes"):
        as_volume(nibabel.Nifti1Image(np.stack([VOXELS] * 2, -1), AFFINE), "mask")
