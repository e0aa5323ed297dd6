from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation
from volume_files import AFFINE, VOXELS, save

from anamode.core.errors import AnamodeError, AnamodeWarning
from anamode.core.image.grids import channel_on_grid, mask_on_grid, on_same_grid
from anamode.core.io.volumes import Volume, read_volume

REFERENCE = Volume(VOXELS, AFFINE, "scan")


@pytest.fixture(scope="module")
def t1(root):
    return read_volume(root / "data-samples/brain/t1.nii.gz")


@pytest.fixture(scope="module")
def t2(root):
    """In slices three times as thick."""
    volume = read_volume(root / "data-samples/brain/t2.nii.gz")
    thick = volume.data[:, :, : volume.data.shape[2] // 3 * 3].reshape(
        *volume.data.shape[:2], -1, 3
    )
    steps = nibabel.affines.from_matvec(np.diag([1, 1, 3]), (0, 0, 1))
    return Volume(thick.mean(axis=3), volume.affine @ steps, "t2")


def moved(volume, shift=(0, 0, 0), degrees=(0, 0, 0), scale=(1, 1, 1)):
    centre = nibabel.affines.apply_affine(volume.affine, np.array(volume.data.shape) / 2)
    turn = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * scale
    motion = nibabel.affines.from_matvec(turn, centre - turn @ centre + shift)
    return replace(volume, affine=motion @ volume.affine)


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)])
@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, 1, 1), (1, -1, -1), (-1, -1, -1)])
def test_any_axis_order_and_a_rounding_error_are_the_same_grid(axes, flips):
    image = nibabel.Nifti1Image(VOXELS, AFFINE).as_reoriented(np.column_stack([axes, flips]))
    stored = moved(Volume(np.asarray(image.dataobj), image.affine), shift=(1e-5, 0, 1e-3))
    np.testing.assert_array_equal(on_same_grid(stored, REFERENCE), VOXELS)
    np.testing.assert_array_equal(channel_on_grid(stored, REFERENCE, VOXELS > 0), VOXELS)


@pytest.mark.parametrize(
    "other",
    [
        moved(REFERENCE, shift=(0.3, 0, 0)),
        moved(REFERENCE, degrees=(0, 5, 0)),
        moved(REFERENCE, degrees=(45, 45, 45)),
        moved(REFERENCE, scale=(1, 1, 1.1)),
        Volume(VOXELS[1:], AFFINE),
    ],
)
def test_any_other_grid_is_refused_and_both_are_shown(other):
    with pytest.raises(AnamodeError, match=r"x 6 x 5 voxels of .* against 7 x 6 x 5 voxels of"):
        on_same_grid(other, REFERENCE)


def test_a_channel_on_its_own_grid_is_resampled_as_simpleitk_does(tmp_path, t1, t2):
    t2, brain = moved(t2, (0.3, -0.2, 0.1), (0.2, 0.1, -0.3)), t1.data > 0
    with pytest.warns(AnamodeWarning, match="t2 was resampled"):
        resampled = channel_on_grid(t2, t1, brain)
    source = SimpleITK.ReadImage(save(tmp_path / "t2.nii", t2.data, t2.affine))
    expected = SimpleITK.Resample(source, SimpleITK.ReadImage(t1.name), defaultPixelValue=np.nan)
    expected = SimpleITK.GetArrayFromImage(expected).T
    np.testing.assert_allclose(resampled[brain], expected[brain], atol=0.01)


@pytest.mark.parametrize(
    "motion",
    [
        *({"shift": shift} for shift in [(5, 0, 0), (0, -4, 6), (20, 20, 0), (0, 500, 0)]),
        *({"degrees": turn} for turn in [(0, 0, 6), (-15, 0, 0), (5, 5, 5), (0, 0, 180)]),
        *({"scale": scale} for scale in [(-1, 1, 1), (1, -1, 1)]),
    ],
    ids=str,
)
def test_a_channel_that_is_shifted_turned_or_mirrored_is_refused(t1, t2, motion):
    with pytest.raises(AnamodeError, match="not registered"):
        channel_on_grid(moved(t2, **motion), t1, t1.data > 0)


@pytest.mark.parametrize("noise", [0, 0.3, 1])
def test_registered_slabs_are_accepted_although_most_moves_change_nothing(noise):
    rng = np.random.default_rng(0)
    slabs = np.broadcast_to(np.arange(36) // 12, (36, 36, 36))
    first = Volume(slabs + noise * rng.normal(size=slabs.shape), np.eye(4))
    coarse = -slabs[::2, ::2, ::2] + noise * rng.normal(size=(18, 18, 18))
    second = Volume(coarse, nibabel.affines.from_matvec(2 * np.eye(3), (0.5, 0.5, 0.5)))
    with pytest.warns(AnamodeWarning, match="resampled"):
        resampled = channel_on_grid(second, first, np.ones(slabs.shape, bool))
    assert resampled[..., 26:].mean() == pytest.approx(-2, abs=0.1)


def test_what_a_slab_does_not_reach_is_nan(t1, t2):
    slab, brain = replace(t2, data=t2.data[:, :, :12]), t1.data > 0
    with pytest.warns(AnamodeWarning, match="resampled"):
        resampled = channel_on_grid(slab, t1, brain)
    assert np.isfinite(resampled[:, :, :36]).all()
    assert np.isnan(resampled[:, :, 36:]).all()


@pytest.mark.parametrize("shift", [(2, 0, 0), (0, 0, -2), (1, 1, 1)])
def test_a_shifted_channel_on_the_same_grid_is_refused(root, t1, shift):
    t2 = read_volume(root / "data-samples/brain/t2.nii.gz")
    assert channel_on_grid(t2, t1, t1.data > 0) is t2.data
    with pytest.raises(AnamodeError, match=r"not registered.*match better"):
        channel_on_grid(replace(t2, data=np.roll(t2.data, shift, (0, 1, 2))), t1, t1.data > 0)


def test_a_mask_on_its_own_grid_is_resampled_if_it_fits_the_scan(t1):
    fine = (t1.data > 0).repeat(2, axis=2)
    steps = nibabel.affines.from_matvec(np.diag([1, 1, 0.5]), (0, 0, -0.25))
    mask = Volume(fine * np.uint8(255), t1.affine @ steps, "mask")
    with pytest.warns(AnamodeWarning, match="mask was resampled"):
        assert np.array_equal(mask_on_grid(mask, t1), t1.data > 0)
    for shift in (15, 500):
        with pytest.raises(AnamodeError, match="does not fit"):
            mask_on_grid(moved(mask, (0, shift, 0)), t1)


def test_a_real_t1_and_t2_are_accepted_as_scanned_and_refused_when_moved(data):
    t1, t2 = (read_volume(data / f"volume-files/found/{n}_chunk.nii.gz") for n in ("t1", "t2"))
    for first, second in ((t1, t2), (t2, t1)):
        with pytest.warns(AnamodeWarning, match="resampled"):
            channel_on_grid(second, first, first.data > 0)
    for motion in ({"shift": (2.3, 2.3, 2.3)}, {"shift": (0, 10, 0)}, {"degrees": (0, 0, 10)}):
        with pytest.raises(AnamodeError, match="not registered"):
            channel_on_grid(moved(t2, **motion), t1, t1.data > 0)
