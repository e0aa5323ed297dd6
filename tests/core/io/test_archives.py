"""The files in tests/format-1 were written by a released anamode. Never remake them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anamode.core.errors import AnamodeError
from anamode.core.io.archives import FORMAT, read_archive
from anamode.core.io.models import read_field, read_model
from anamode.core.shape.clustering import hierarchy

STORED = ["model-pca", "model-pfa", "field", "clusters", "features"]


@pytest.fixture
def stored(root):
    return lambda name: root / "tests" / "format-1" / f"{name}.npz"


@pytest.mark.parametrize("name", STORED)
def test_a_format_1_archive_opens_whole(stored, summary, name):
    found, expected = read_archive(stored(name)), dict(np.load(stored(name)))
    assert (expected["kind"], expected["format"]) == (name.split("-")[0], 1)
    assert {"version", "command", "parameters", "seed", "inputs"} <= set(
        json.loads(str(expected["provenance"]))
    )
    for key, array in expected.items():
        np.testing.assert_array_equal(found[key], array)
    assert summary("info", stored(name))["kind"] == expected["kind"]


def test_format_1_archives_keep_their_meaning(stored):
    model, field = read_model(stored("model-pfa")), read_field(stored("field"))
    assert (model.method, model.rotation, model.subjects[7]) == ("pfa", "varimax", "s007")
    assert read_model(stored("model-pca")).method == "pca"
    np.testing.assert_allclose(model.field(2).vectors, field.vectors)
    labels = hierarchy(read_field(stored("clusters"))).at_count(6).labels
    np.testing.assert_array_equal(labels, np.load(stored("clusters"))["labels"])


def test_a_model_needs_only_the_documented_arrays(stored, tmp_path):
    basics = ("kind", "format", "mean", "faces", "modes", "scores", "subjects", "align", "frame")
    np.savez(tmp_path / "a.npz", **{key: np.load(stored("model-pca"))[key] for key in basics})
    assert read_model(tmp_path / "a.npz").explained.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": FORMAT + 1}, f"format {FORMAT + 1} by a newer anamode"),
        ({"kind": "field"}, "kind 'field'; expected kind 'model'"),
        ({"kind": None}, "not an anamode NPZ"),
        ({"modes": None}, "`modes` is missing"),
        ({"modes": np.ones((2, 39, 3))}, r"`modes` has shape \(2, 39, 3\); expected \(2, 40, 3\)"),
        ({"mean": np.full((40, 3), np.nan)}, "`mean` holds values that are not finite"),
        ({"faces": np.array([[0, 1, 40]])}, "from 0 to 39"),
        ({"align": "affine"}, "`align` is 'affine'"),
        ({"uniqueness": np.zeros((40, 3))}, "not positive"),
        ({"size": "large"}, "cannot be read"),
        ({"subjects": np.array([{}] * 8)}, "cannot be read"),
    ],
)
def test_a_wrong_archive_is_refused_by_name(stored, tmp_path, change, message):
    arrays = dict(np.load(stored("model-pfa"))) | change
    np.savez(tmp_path / "bad.npz", **{key: a for key, a in arrays.items() if a is not None})
    with pytest.raises(AnamodeError, match=f"bad.npz: .*{message}"):
        read_model(tmp_path / "bad.npz")


@given(st.floats(0, 0.999), st.integers(0, 7), st.booleans())
def test_a_damaged_archive_gives_the_right_model_or_our_error(stored, tmp_path, where, bit, cut):
    content = bytearray(stored("model-pfa").read_bytes())
    place = int(where * len(content))
    content[place] ^= 1 << bit
    (tmp_path / "a.npz").write_bytes(content[:place] if cut else content)
    try:
        found = read_model(tmp_path / "a.npz")
    except AnamodeError as error:
        assert "a.npz" in str(error)
    else:
        np.testing.assert_equal(vars(found), vars(read_model(stored("model-pfa"))))
