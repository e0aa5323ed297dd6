import nibabel
import numpy as np
import pytest


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def test_the_samples_are_what_their_command_makes(run, root, tmp_path):
    run("phantom", "brain", "-o", tmp_path, "--levels", 120)
    samples = sorted((root / "data-samples" / "brain").glob("*.nii.gz"))
    assert [path.name for path in samples] == sorted(path.name for path in tmp_path.iterdir())
    for path in samples:  # another processor may round a few voxels the other way
        assert np.mean(voxels(path) == voxels(tmp_path / path.name)) > 0.999


def test_a_users_fractions_are_scanned_on_their_grid(run, root, tmp_path):
    maps = [root / "data-samples" / "brain" / f"truth_pve_{n}.nii.gz" for n in range(3)]
    affine = nibabel.load(maps[0]).affine
    stacked = np.stack([voxels(path) for path in maps], axis=-1)
    nibabel.save(nibabel.Nifti1Image(stacked * 8, affine), tmp_path / "eighths.nii")

    run("phantom", "brain", "-o", tmp_path / "a", "--fractions", tmp_path / "eighths.nii")
    run("phantom", "brain", "-o", tmp_path / "b", *(a for m in maps for a in ("--fractions", m)))
    run(
        "phantom",
        "brain",
        "-o",
        tmp_path / "c",
        "--fractions",
        tmp_path / "eighths.nii",
        "--seed",
        1,
    )
    first, second, third = (voxels(tmp_path / name / "t1.nii.gz") for name in "abc")
    assert np.array_equal(first, second)
    assert not np.array_equal(first, third)
    assert nibabel.load(tmp_path / "a" / "t1.nii.gz").affine == pytest.approx(affine)
    truth = voxels(tmp_path / "a" / "truth.nii.gz")
    assert np.mean((truth == stacked.argmax(axis=-1) + 1)[truth > 0]) > 0.99


def test_one_tissue_map_is_refused(run, root, tmp_path):
    grey = root / "data-samples" / "brain" / "truth_pve_1.nii.gz"
    result = run("phantom", "brain", "-o", tmp_path / "out", "--fractions", grey, code=1)
    assert "truth_pve_1.nii.gz: Found 1 tissue map" in result.stderr
    assert not (tmp_path / "out").exists()
