import numpy as np
import pytest
from shapes import egg, population, posed, write_population
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import validate_data

from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh
from anamode.core.shape.fitting import fit_pca
from anamode.core.shape.population import aligned
from anamode.core.shape.transformer import ShapeModes


class FromColumns(ShapeModes):
    """scikit-learn's checks supply tables, so each row becomes a shape on the way in."""

    def fit(self, X, y=None):
        validate_data(self, X, ensure_min_samples=4)
        return super().fit(X)

    def _population(self, shapes):
        table = np.arcsinh(validate_data(self, shapes, reset=False, dtype=float))
        weights = np.random.default_rng(0).normal(size=(table.shape[1], 20, 3))
        return super()._population(egg(20)[0] + np.sin(np.tensordot(table, weights, 1)) / 10)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.allow_nan = True, False
        return tags


@pytest.mark.filterwarnings("ignore::anamode.core.errors.AnamodeWarning")
@parametrize_with_checks([FromColumns("pca", 2), FromColumns("local", 1)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["pca", "pfa", "local"])
def test_a_pipeline_finds_a_planted_difference_and_no_other(method):
    group, labels = population(80), np.arange(80) % 2
    shapes = group.shapes.copy()
    shapes[labels == 1, :20, 2] += 4
    shapes = posed(type(group)(shapes)).shapes
    steps = make_pipeline(ShapeModes(method, 5, faces=group.faces), LogisticRegression())
    assert cross_val_score(steps, shapes, labels, cv=2).mean() > 0.9
    assert cross_val_score(steps, shapes, np.arange(80) // 2 % 2, cv=2).mean() < 0.7


def test_arrays_meshes_and_populations_give_the_models_own_scores(tmp_path):
    group = posed(population())
    expected = fit_pca(aligned(group), 3).scores
    meshes, paths = [Mesh(p, group.faces) for p in group.shapes], write_population(group, tmp_path)
    for shapes in (group, group.shapes, meshes, np.array(paths), iter(meshes), iter(paths)):
        fitted = ShapeModes(n_modes=3).fit(shapes)
        np.testing.assert_allclose(fitted.model_.scores, expected, atol=1e-4)
    np.testing.assert_allclose(fitted.transform(str(paths[2])), expected[2:3], atol=1e-4)
    for shapes in (group, group.shapes, meshes):
        step = ShapeModes(n_modes=3).set_output(transform="pandas")
        scores = step.fit_transform(shapes)
        np.testing.assert_allclose(scores, expected, atol=1e-6)
    assert list(scores) == ["mode_1", "mode_2", "mode_3"]
    again = step.transform(step.inverse_transform(scores))
    np.testing.assert_allclose(again, scores, atol=1e-6)
    gappy = group.shapes.copy()
    gappy[:, 5] = np.nan
    np.testing.assert_allclose(step.transform(gappy), scores, atol=0.05)


def test_a_flat_table_and_a_parameter_of_another_method_are_refused():
    shapes = population().shapes
    with pytest.raises(AnamodeError, match=r"expected \(N, V, 3\)"):
        ShapeModes().fit(shapes.reshape(len(shapes), -1))
    with pytest.raises(AnamodeError, match="`extent` does not apply"):
        ShapeModes("pca", extent=0.2).fit(shapes)
