"""Vertices that are not observed are never taken for data."""

from dataclasses import replace

import numpy as np
import pytest
from shapes import population, posed, reordered

from anamode.core.errors import AnamodeError, AnamodeWarning
from anamode.core.io.population import read_population
from anamode.core.shape.alignment import principal_axes
from anamode.core.shape.fitting import fit_pca, fit_pfa
from anamode.core.shape.population import Population, aligned
from anamode.core.shape.statistics.evaluation import evaluate
from anamode.core.shape.statistics.groups import compare_groups
from anamode.core.shape.statistics.regression import regress

pytestmark = pytest.mark.filterwarnings("ignore::anamode.core.errors.AnamodeWarning")
TABLE = {"group": ["a", "b"] * 10, "age": np.arange(20.0)}


def cut(group, kept, filler=np.nan):
    """Each subject keeps this share of the length, and has `filler` added beyond it."""
    first = group.shapes[0] - group.shapes[0].mean(axis=0)
    along = first @ principal_axes(first)[:, 0]
    observed = (along - along.min()) / np.ptp(along) <= np.array(kept)[:, None]
    shapes = np.where(observed[:, :, None], group.shapes, group.shapes + filler)
    return replace(group, shapes=shapes, observed=observed)


def everything(group, align):
    together = aligned(group, align)
    pca, pfa = fit_pca(together, 4), fit_pfa(together, 3)[0]
    difference = compare_groups(together, TABLE, "group", ["size"], 99)
    age = regress(together, TABLE, "log(size) + age", 99).terms["age"]
    return [
        *(pca.scores, pca.modes, pca.mean[pca.used], pca.explained, pfa.scores),
        [[*fit.scores, fit.residual] for fit in pfa.project(group)],
        evaluate(together, samples=10).generalisation,
        *(difference.field.vectors, difference.corrected_p, age.field.vectors, age.f),
    ]


@pytest.mark.parametrize("align", ["rigid", "similarity", "none"])
def test_what_fills_the_gaps_changes_no_result(align):
    group, kept = population(20), np.linspace(0.7, 1.1, 20)
    group = group if align == "none" else posed(group)
    wild = np.random.default_rng(0).normal(0, 50, group.shapes.shape)
    results = (everything(cut(group, kept, filler), align) for filler in (np.nan, wild))
    for first, second in zip(*results, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-6)


def test_one_bone_cut_at_six_levels_has_no_variation_but_its_noise():
    group = cut(posed(population(6, modes=0, noise=0.05)), np.linspace(0.5, 1, 6), 8.0)
    model = fit_pca(aligned(group))
    assert np.sqrt(model.total_variance / model.used.sum()) < 0.05 * 3**0.5
    assert not model.modes[:, ~model.observed].any()
    assert np.array_equal(model.observed, group.observed.sum(axis=0) >= 3)


@pytest.mark.parametrize("align", ["rigid", "similarity"])
def test_cut_subjects_give_nearly_the_model_of_whole_ones_in_any_order(align):
    group, kept = posed(population(20)), [1, 0.6, 1, 0.8, 1] * 4
    whole, partial = fit_pca(aligned(group, align), 4), cut(group, kept)
    model = fit_pca(aligned(partial, align), 4)
    assert model.observed is None
    np.testing.assert_allclose(model.variances, whole.variances, rtol=0.05)
    np.testing.assert_allclose(model.scores, whole.scores, atol=0.2)
    np.testing.assert_allclose([f.scores for f in whole.project(partial)], whole.scores, atol=0.2)
    order = np.arange(20)[::-1]
    again = aligned(replace(reordered(partial, order), observed=partial.observed[order]), align)
    np.testing.assert_allclose(fit_pca(again, 4).scores[order], model.scores, atol=1e-5)


@pytest.mark.parametrize("align", ["rigid", "similarity"])
def test_a_test_is_that_of_the_shared_part_alone(align):
    partial = cut(posed(population(20)), np.linspace(0.7, 1.1, 20))
    shared = partial.observed.all(axis=0)
    alone = aligned(Population(partial.shapes[:, shared], [], partial.subjects), align)
    expected = regress(alone, TABLE, "size + age", 99).terms["size"]
    for together in (aligned(partial, align), aligned(partial, align, shared=True)):
        found = regress(together, TABLE, "size + age", 99).terms["size"]
        assert (found.f, found.p) == pytest.approx((expected.f, expected.p), rel=1e-5)
        np.testing.assert_allclose(found.field.vectors[shared], expected.field.vectors, atol=1e-3)
        assert (found.corrected_p[~shared] == 1).all()


def test_one_short_subject_never_shrinks_a_study_in_silence():
    with pytest.warns(AnamodeWarning, match=r"only those are analysed.* s002 \("):
        evaluate(aligned(cut(population(6), [1, 1, 0.8, 1, 1, 1]), shared=True))
    together = aligned(cut(population(6), [1, 1, 0.3, 1, 1, 1]))
    assert fit_pca(together).observed is None
    with pytest.raises(AnamodeError, match=r"too little .* s002 \("):
        evaluate(together)


def test_a_cut_subject_is_still_screened():
    for change, fault in (([-1, 1, 1], "mirror image"), (2.54, "other units")):
        group = cut(population(8), [1, 1, 0.6, 0.9, 1, 1, 0.7, 1])
        group.shapes[2] *= change
        with pytest.raises(AnamodeError, match=f"^s002: .*{fault}"):
            aligned(group)


def test_real_femurs_keep_their_model_when_a_third_are_cut(data):
    group = read_population(sorted((data / "shapes/femur").glob("*.ply")))
    whole, model = (fit_pca(aligned(g), 3) for g in (group, cut(group, [1, 0.7, 1] * 8)))
    np.testing.assert_allclose(model.variances[0], whole.variances[0], rtol=0.1)
    assert np.corrcoef(model.scores[:, 0], whole.scores[:, 0])[0, 1] > 0.98


def test_estimates_do_not_feed_each_other_when_half_have_the_same_gap(data):
    group = read_population(sorted((data / "shapes/spharm").glob("*.vtk")))
    whole, model = (fit_pca(aligned(g), 3) for g in (group, cut(group, [1, 0.5] * 17)))
    np.testing.assert_allclose(model.variances, whole.variances, rtol=0.15)


def test_a_cut_leaves_no_step_in_the_model():
    group = population(5, modes=6, noise=0, vertices=3000)
    first, second = group.faces[:, :2].T
    steps = []
    for each in (group, cut(group, [1, 1, 1, 0.6, 0.75])):
        deviations = aligned(each).deviations.reshape(5, -1, 3)
        steps.append(np.linalg.norm(deviations[:, first] - deviations[:, second], axis=2).max())
    assert steps[1] < 1.5 * steps[0]


@pytest.mark.parametrize("seed", range(3))
def test_size_is_not_lost_beyond_a_cut_when_the_largest_bones_are_those_cut(seed):
    """As by a scanner's field of view."""
    group = population(6, seed, modes=6)
    group.shapes[:] *= np.linspace(0.88, 1.12, 6)[:, None, None]
    partial = cut(group, [1, 1, 1, 0.8, 0.7, 0.6])
    gap = ~partial.observed[3]
    truth, found = (fit_pca(aligned(each), 1).mode(1)[gap] for each in (group, partial))
    assert np.vdot(found, truth) / np.vdot(truth, truth) == pytest.approx(1, abs=0.15)
