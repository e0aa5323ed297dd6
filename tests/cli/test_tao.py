import nibabel
import numpy as np
import pytest
import SimpleITK
from volume_files import AFFINE, save, segmentation

# Label 1: 3 shared of 4 and 3 voxels. Label 2: 1 shared of 1 and 2. Label 3: in the first alone.
FIRST = np.array([1, 1, 1, 1, 2, 3, 0, 0], np.uint8).reshape(2, 2, 2)
SECOND = np.array([1, 1, 1, 2, 2, 0, 0, 0], np.uint8).reshape(2, 2, 2)


@pytest.fixture
def pair(tmp_path):
    return save(tmp_path / "a.nii.gz", FIRST), save(tmp_path / "b.nii", SECOND)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], 8 / 11),
        (["--quiet"], 8 / 11),
        (["--form", "tanimoto"], 4 / 7),
        (["--labels", "1"], 6 / 7),
        (["--labels", "2, 3"], 2 / 4),
        (["--weights", "equal"], (6 / 7 + 2 / 3 + 0) / 3),
        (
            ["--weights", "inverse-volume"],
            (6 / 3.5**2 + 2 / 1.5**2) / (2 / 3.5 + 2 / 1.5 + 2 / 0.5),
        ),
    ],
)
def test_it_prints_one_number_and_nothing_else(run, pair, options, expected):
    assert run("tao", *pair, *options).output == f"{expected:.6f}\n"


def test_pairs_are_pooled_and_may_come_from_a_list(run, pair, tmp_path):
    (tmp_path / "pairs.txt").write_text("\n".join(map(str, [*pair, pair[0], pair[0]])))
    assert float(run("tao", f"@{tmp_path}/pairs.txt").stdout) == pytest.approx(20 / 23, abs=1e-6)


def test_per_label_shows_a_label_in_neither_image_as_undefined(run, summary, pair):
    lines = run("tao", *pair, "--labels", "1,3,4", "--per-label").stdout.splitlines()
    assert lines == ["1\t0.857143", "3\t0.000000", "4\tundefined", "total\t0.750000"]
    assert summary("tao", *pair, "--labels", "3,4")["per_label"] == {"3": 0, "4": None}


def test_another_axis_order_is_the_same_image(run, pair, tmp_path):
    turned = nibabel.load(pair[1]).as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
    turned.to_filename(tmp_path / "turned.nii")
    assert run("tao", pair[0], tmp_path / "turned.nii").stdout == run("tao", *pair).stdout


def test_another_grid_is_refused_and_both_are_shown(run, pair, tmp_path):
    other = save(tmp_path / "other.nii", SECOND, AFFINE @ np.diag([2, 2, 2, 1]))
    message = run("tao", pair[0], other, code=1).stderr
    assert "1.875 x 2.5 x 6 mm" in message and "0.9375 x 1.25 x 3 mm" in message


def test_an_undefined_overlap_is_an_error_and_an_odd_count_is_bad_usage(run, pair, tmp_path):
    empty = save(tmp_path / "empty.nii", 0 * FIRST)
    assert "undefined" in run("tao", empty, empty, code=1).stderr
    assert "odd number" in run("tao", *pair, empty, code=2).stderr


def test_real_labels_agree_with_simpleitk(summary, data):
    paths = [data / f"brains/eve/fast_{name}.nii.gz" for name in ("seg", "pveseg")]
    theirs = SimpleITK.LabelOverlapMeasuresImageFilter()
    theirs.Execute(*(SimpleITK.ReadImage(path, SimpleITK.sitkUInt8) for path in paths))
    ours = summary("tao", *paths)
    assert ours["tao"] == pytest.approx(theirs.GetDiceCoefficient())
    for label in (1, 2, 3):
        assert ours["per_label"][str(label)] == pytest.approx(theirs.GetDiceCoefficient(label))


@pytest.mark.parametrize(
    "names",
    [("eve/fast_pve_1", "eve/fast_pve_2"), ("brainweb-2mm/fuzzy_gm", "brainweb-2mm/fuzzy_wm")],
)
def test_real_probability_maps_are_scored_as_fuzzy(summary, data, names):
    paths = [data / f"brains/{name}.nii.gz" for name in names]
    a, b = (nibabel.load(path).get_fdata() for path in paths)
    expected = 2 * np.minimum(a, b).sum() / (a.sum() + b.sum())
    assert summary("tao", *paths)["tao"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", [np.uint8, np.float32])
def test_a_mask_may_be_stored_as_255_and_other_numberings_are_refused(run, tmp_path, kind):
    mask = (FIRST > 0).astype(kind)
    one, full, other = (save(tmp_path / f"{n}.nii", n * mask) for n in (1, 255, 17))
    assert run("tao", one, full, full, one).stdout == "1.000000\n"
    assert "one has 1, and the other 17" in run("tao", one, other, code=1).stderr


def test_overlapping_segments_are_scored_whole_and_paired_by_name(run, summary, tmp_path):
    parts = {"bone": FIRST > 0, "core": FIRST == 1}
    a = segmentation(tmp_path / "a.seg.nrrd", parts)
    b = segmentation(tmp_path / "b.seg.nrrd", {"core": SECOND == 1, "bone": SECOND > 0})
    assert summary("tao", a, a)["per_label"] == {"1": 1, "2": 1}
    assert "Choose by name" in run("tao", a, b, code=1).stderr
    found = summary("tao", a, b, "--labels", "bone,core")["per_label"]
    assert found == pytest.approx({"bone": 10 / 11, "core": 6 / 7})
    plain = save(tmp_path / "c.nii", SECOND)
    assert summary("tao", a, plain, "--labels", "bone")["tao"] == pytest.approx(6 / 9)
    assert "bone, core" in run("tao", a, b, "--labels", "bnoe", code=1).stderr


def test_fractions_stored_as_bytes_are_not_scored_as_labels(run, tmp_path):
    radius = np.linalg.norm(np.indices((20, 20, 20)) - 9.3, axis=0)
    fuzzy = save(tmp_path / "a.nii", np.uint8(255 * np.clip((8 - radius) / 2, 0, 1)))
    assert "no label image" in run("tao", fuzzy, fuzzy, code=1).stderr
    noise = save(
        tmp_path / "b.nii",
        np.random.default_rng(0).integers(200, size=(20, 20, 20), dtype=np.uint8),
    )
    assert run("tao", noise, noise).stdout == "1.000000\n"
