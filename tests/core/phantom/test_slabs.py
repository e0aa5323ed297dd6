import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from anamode.core.phantom import slabs
from anamode.core.phantom.brain import scan_brain
from anamode.core.phantom.brain_anatomy import folded_brain
from anamode.core.phantom.brain_conditions import Conditions


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_blurring_by_slabs_is_blurring_at_once(monkeypatch, mode):
    monkeypatch.setattr(slabs, "_SLAB_VOXELS", 300)
    volume, deviations = np.random.default_rng(0).random((9, 11, 13)), np.array([1, 2, 0.5])
    expected = gaussian_filter(volume, deviations, mode=mode)
    np.testing.assert_allclose(slabs.blurred(volume, deviations, mode), expected)


def test_the_size_of_slabs_changes_no_phantom(monkeypatch):
    def made():
        random = np.random.default_rng(0)
        return scan_brain(*folded_brain(3, random), Conditions(), random).images()

    usual = made()
    monkeypatch.setattr(slabs, "_SLAB_VOXELS", 10**9)
    for name, image in made().items():
        assert np.array_equal(image, usual[name]), name
