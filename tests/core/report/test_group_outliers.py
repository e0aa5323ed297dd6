import numpy as np
import pytest

from anamode.core.report.group_outliers import OUTLIER, Measure, compare_visits, robust_scores


def scores(values, kind="quality", sizes=1.0, protocols=None):
    measure = Measure("m", kind, np.array(values, float), 1e-9)
    return robust_scores(measure, sizes, protocols or [["T1w"]] * len(values))


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_standard_deviations_in_any_unit_and_order(seed):
    rng = np.random.default_rng(seed)
    normal, order = rng.normal(size=5000), rng.permutation(5000)
    values = np.exp(0.2 * normal)
    np.testing.assert_allclose(scores(values), normal, atol=0.06, rtol=0.05)
    np.testing.assert_allclose(scores(1000 * values[order]), scores(values)[order], atol=1e-6)


def test_a_quarter_of_bad_scans_do_not_hide_each_other():
    values = np.r_[np.random.default_rng(0).lognormal(0, 0.05, 30), [0.6] * 10, np.nan]
    assert np.flatnonzero(np.abs(scores(values)) > OUTLIER).tolist() == [*range(30, 40)]


def test_a_slight_change_from_a_constant_is_no_outlier_and_few_scans_tell_nothing():
    assert np.abs(scores([1] * 99 + [0.98])).max() < 1
    assert np.isnan(scores([1, 1, 9])).all()


def test_a_large_head_and_a_common_protocol_make_no_outliers():
    sizes = np.r_[np.ones(30), np.full(10, 2.0)]
    assert np.abs(scores(sizes, "structure", sizes)).max() < 0.01
    assert np.abs(scores(sizes, protocols=[["T1w", size] for size in sizes])).max() < 0.01
    assert scores(sizes[:33], protocols=[["T1w", size] for size in sizes[:33]])[-1] > OUTLIER


def test_a_scan_is_compared_only_with_those_of_its_contrast():
    found = scores([0.7] * 9 + [1.4] * 2, protocols=[["T1w"]] * 9 + [["T2w"]] * 2)
    assert np.abs(found[:9]).max() < 0.01 and np.isnan(found[9:]).all()


def test_visits_disagree_by_their_skulls_or_by_most_of_their_structures():
    people, sizes = [*"aabbccddde"], np.array([1000, 1010, 1000, 1042, *[1000] * 4, np.nan, 900])
    values = np.array([[10, 20, 10, 10, 10, 11, 10, np.nan, np.nan, 10]] * 3, float)
    values[1:, 1] = values[1:, 7] = 10  # one structure may change, or be out of view
    found = compare_visits(people, sizes, [Measure("s", "structure", v, 0) for v in values])
    assert [(each.person, each.disagree) for each in found] == [
        *zip("abcd", [0, 1, 1, 0], strict=True)
    ]
    assert (found[1].skull, found[2].structures) == pytest.approx((4.2, 10))
