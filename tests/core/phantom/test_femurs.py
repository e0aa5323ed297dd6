import nibabel
import numpy as np
import pytest

from anamode.core.io.meshes import read_mesh
from anamode.core.mesh import edges, enclosed_volume
from anamode.core.phantom.femurs import LOCAL_MODES, phantom_femurs


def test_the_bones_are_closed_and_are_the_truth_plus_noise():
    bones = phantom_femurs(12, 2000, noise=0.2)
    truth = bones.truth
    assert len(truth.mean) == pytest.approx(2000, rel=0.1)
    assert set(edges(truth.faces)[1]) == {2}
    errors = [
        m.points - truth.instance(s).points for m, s in zip(bones.meshes, truth.scores, strict=True)
    ]
    assert np.std(errors) == pytest.approx(0.2, rel=0.02)
    np.testing.assert_allclose(truth.scores.T @ truth.scores / 12, np.eye(5), atol=1e-9)
    for mode, (centre, reach, _) in zip(truth.modes[1:], LOCAL_MODES, strict=True):
        assert np.linalg.norm(truth.mean[mode.any(axis=1)] - centre, axis=1).max() < reach


def test_the_seed_decides_the_bones():
    first, same, other = (phantom_femurs(3, 600, seed=seed).posed(2).points for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, same)
    assert not np.allclose(first, other)


def test_a_volume_fills_its_mesh(run, tmp_path):
    for flags in ([], ["--volumes"]):
        run("phantom", "femurs", "-o", tmp_path, "--subjects", 2, *flags)
    mesh, image = read_mesh(tmp_path / "femur_02.vtk"), nibabel.load(tmp_path / "femur_02.nii.gz")
    inside = nibabel.affines.apply_affine(image.affine, np.argwhere(image.get_fdata()))
    assert len(inside) * 1.5**3 == pytest.approx(enclosed_volume(mesh.points, mesh.faces), rel=0.01)
    for extreme in (np.min, np.max):
        np.testing.assert_allclose(extreme(inside, axis=0), extreme(mesh.points, axis=0), atol=1.5)
