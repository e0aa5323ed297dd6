import numpy as np
import pytest
from scipy import ndimage, stats

from anamode.core.errors import AnamodeError
from anamode.core.phantom.brain import BRIGHTEST, CONTRASTS, scan_brain
from anamode.core.phantom.brain_anatomy import folded_brain
from anamode.core.phantom.brain_conditions import Conditions
from anamode.core.phantom.brain_truth import as_fractions


@pytest.fixture(scope="module")
def scan():
    anatomy = folded_brain(2.0, np.random.default_rng(0))
    return lambda **given: scan_brain(*anatomy, Conditions(**given), np.random.default_rng(0))


def test_the_brain_has_an_adults_volumes_and_a_folded_cortex(scan):
    phantom = scan()
    volumes = np.bincount(phantom.labels.ravel())[1:] * 0.008
    assert volumes == pytest.approx([330, 730, 510], rel=0.15)
    white = phantom.labels == 3
    surface = np.count_nonzero(white & ~ndimage.binary_erosion(white))
    assert surface > 3 * 4.84 * white.sum() ** (2 / 3)  # three times a ball's
    assert np.allclose(phantom.fractions.sum(axis=0), phantom.labels > 0)
    assert np.mean(phantom.fractions.max(axis=0)[phantom.labels > 0] < 0.9) > 0.2


@pytest.mark.parametrize("contrast", CONTRASTS)
def test_a_noiseless_scan_is_the_field_times_the_mixed_tissues(scan, contrast):
    phantom = scan(noise=0, field=40)
    mixed = np.tensordot(CONTRASTS[contrast], phantom.fractions, 1)
    field = phantom.fields[contrast]
    assert np.abs(phantom.scans[contrast] - BRIGHTEST * mixed * field).max() < 0.51
    assert np.ptp(field[phantom.labels > 0]) == pytest.approx(0.4, abs=1e-4)


def test_the_noise_is_rician(scan):
    phantom = scan(noise=20, field=0)
    fluid = phantom.scans["t1"][phantom.fractions[0] == 1]
    assert stats.kstest(fluid, stats.rice(300 / 200, scale=200).cdf).pvalue > 0.01


def test_the_conditions_of_real_scans_are_met(scan):
    phantom = scan(csf=1.5, levels=80, zeros=2, slice_thickness=3)
    inside = phantom.scans["t1"][phantom.labels > 0]
    assert np.mean(phantom.labels[phantom.labels > 0] == 1) == pytest.approx(0.015, abs=0.001)
    assert inside.max() == 80
    assert np.mean(inside == 0) == pytest.approx(0.02, abs=0.001)
    assert phantom.labels.shape[2] == 48


def test_thick_slices_leave_the_brain_where_it_was(scan):
    centres = [
        phantom.affine @ [*ndimage.center_of_mass(phantom.fractions[2]), 1]
        for phantom in (scan(), scan(slice_thickness=5))
    ]
    assert centres[0] == pytest.approx(centres[1], abs=0.1)


def test_deep_grey_is_brighter_than_cortex_and_texture_has_its_size(scan):
    phantom = scan(noise=0, field=0, deep_grey=0.5)
    grey = phantom.scans["t1"][phantom.fractions[1] == 1]
    assert (np.median(grey), grey.max()) == (720, 860)
    phantom = scan(noise=0, field=0, texture=4)
    assert phantom.scans["t1"][phantom.fractions[2] == 1].std() == pytest.approx(40, rel=0.2)


def test_blur_correlates_the_noise_and_keeps_its_size(scan):
    noisy, clean = (scan(noise=noise, field=0, blur=4) for noise in (3, 0))
    noise = (noisy.scans["t1"] - clean.scans["t1"])[25:55, 30:65, 20:50]
    assert noise.std() == pytest.approx(30, rel=0.05)
    assert np.corrcoef(noise[1:].ravel(), noise[:-1].ravel())[0, 1] > 0.6


@pytest.mark.parametrize("unit", [1, 8, 255])
def test_fractions_may_come_in_any_unit(unit):
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], (4, 5, 6)).transpose(3, 0, 1, 2)
    assert as_fractions(shares * unit) == pytest.approx(shares, abs=1e-6)


@pytest.mark.parametrize("amounts", [np.ones((2, 4, 4, 4)), np.zeros((3, 4, 4, 4))])
def test_other_maps_than_three_tissues_are_refused(amounts):
    with pytest.raises(AnamodeError, match="Expected three"):
        as_fractions(amounts)
