"""A damaged volume gives the right voxels or our own error, wherever its format can tell."""

import gzip
import re

import nibabel
import numpy as np
import pytest
from damage import cuts, flips, generator, jumbles, outcomes
from volume_files import AFFINE, VOXELS, WRITERS, written

from anamode.core.errors import AnamodeError
from anamode.core.io import isolation
from anamode.core.io.volumes import read_volume
from anamode.core.workers import forking

pytestmark = pytest.mark.filterwarnings("ignore::anamode.core.errors.AnamodeWarning")

CHECKSUMMED = [name for name in WRITERS if re.search("packed|gz$", name.lower())]
KINDS = [
    *("plain.nii", "packed.nii.gz", "freesurfer.mgz", "version2.mnc", "itk.nrrd", "itk.mha"),
]


@pytest.fixture(autouse=True)
def as_on_the_command_line(monkeypatch):
    monkeypatch.setattr(isolation, "PATIENCE_SECONDS", 1.0)
    with forking():
        yield


def damaged_reads(folder, name, damage, count):
    """The volumes that are read when each of the format's files is damaged in turn."""
    path = written(folder, name)
    for part in sorted(folder.iterdir()):
        whole = part.read_bytes()
        contents = damage(whole, generator(name), count)
        yield from (volume for _, volume in outcomes(read_volume, path, contents, part))
        part.write_bytes(whole)


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_file_is_refused_unless_every_voxel_is_left(tmp_path, name):
    for volume in damaged_reads(tmp_path, name, cuts, 8):
        np.testing.assert_array_equal(volume.data, VOXELS)
        np.testing.assert_allclose(abs(np.linalg.det(volume.affine)), 3.515625, rtol=1e-4)


@pytest.mark.parametrize("name", CHECKSUMMED)
def test_a_flipped_bit_among_compressed_voxels_is_caught_by_the_checksum(tmp_path, name):
    path = written(tmp_path, name)
    part = next((p for p in tmp_path.iterdir() if "raw" in p.name), path)
    whole = part.read_bytes()
    contents = flips(whole, generator(name), 60, start=len(whole) - 200)
    for _, volume in outcomes(read_volume, path, contents, part):
        np.testing.assert_array_equal(volume.data, VOXELS)


@pytest.mark.parametrize("damage", [flips, jumbles])
@pytest.mark.parametrize("name", WRITERS)
def test_other_damage_gives_a_valid_volume_or_our_error(tmp_path, name, damage):
    for volume in damaged_reads(tmp_path, name, damage, 6):
        assert volume.data.ndim == 3 and volume.data.size
        assert np.isfinite(volume.affine).all() and (volume.voxel_size > 0).all()


@pytest.mark.parametrize("name", KINDS)
def test_another_format_under_a_suffix_is_refused(tmp_path, name):
    others = [written(tmp_path, other).read_bytes() for other in KINDS if other != name]
    others += [b"", b"\n", b"<html>404 Not Found</html>\n", bytes(4096)]
    assert list(outcomes(read_volume, tmp_path / name, others)) == []


@pytest.mark.parametrize(
    ("name", "lost"), [("pair.hdr", "pair.img"), ("detached.mhd", "detached.raw")]
)
def test_a_header_without_its_voxels_is_refused(tmp_path, name, lost):
    path = written(tmp_path, name)
    (tmp_path / lost).unlink()
    with pytest.raises(AnamodeError, match=name):
        read_volume(path)


def claiming(folder, name, side):
    path = folder / name
    if ".nii" in name:
        header = nibabel.Nifti1Image(VOXELS.astype(np.uint8), AFFINE).header
        header["dim"][1:4], header["vox_offset"] = side, 352
        content = header.binaryblock + bytes(500)
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    else:
        content = written(folder, name).read_bytes()
        path.write_bytes(content.replace(b"7 6 5", b"%d %d %d" % (side, side, side)))
    return path


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "itk.nrrd", "itk.mha"])
def test_an_absurd_size_is_refused_against_the_limit(tmp_path, name):
    with pytest.raises(AnamodeError, match=r"30000 x 30000 x 30000.*2,147,483,648"):
        read_volume(claiming(tmp_path, name, 30_000))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_size_that_the_file_cannot_hold_is_refused_before_allocation(tmp_path, name):
    with pytest.raises(AnamodeError, match="where 125,000,352 are needed"):
        read_volume(claiming(tmp_path, name, 500))


@pytest.mark.parametrize("value", [np.nan, 0])
def test_a_header_without_a_valid_orientation_is_refused(tmp_path, value):
    header = nibabel.Nifti1Image(VOXELS, AFFINE).header
    header["srow_x"], header["vox_offset"] = value, 352
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4) + VOXELS.tobytes("F"))
    with pytest.raises(AnamodeError, match="no valid voxel size"):
        read_volume(tmp_path / "a.nii")
