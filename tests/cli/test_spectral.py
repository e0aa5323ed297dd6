import csv
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from anamode.core.image.grids import resampled
from anamode.core.io.volumes import read_volume, write_volume

COMMANDS = ["spectral-ss", "spectral-nystrom", "spectral-exact"]


@pytest.fixture
def brain(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: root / "data-samples" / "brain" / f"{name}.nii.gz"


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def agreement(path, truth):
    return np.mean((voxels(path) == voxels(truth))[voxels(truth) > 0])


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("options", "target"), [([], 0.95), (["--plain"], 0.9)])
def test_a_scan_is_labelled_on_its_own_grid(summary, brain, command, options, target):
    report = summary(command, brain("t1"), "-o", "labels.nii.gz", *options)
    labels = nibabel.load("labels.nii.gz")
    assert labels.get_data_dtype() == np.uint8
    assert np.array_equal(labels.affine, nibabel.load(brain("t1")).affine)
    assert agreement("labels.nii.gz", brain("truth")) > target
    counts = np.bincount(voxels("labels.nii.gz").ravel())[1:]
    assert report["volumes_ml"] == pytest.approx(counts * 0.008)


def test_every_output_is_written_and_they_agree(run, brain):
    run(
        *("spectral-nystrom", brain("t1"), brain("t2"), "--mask", brain("mask"), "-o", "l.nii"),
        *("--pve", "new/s", "--bias", "b.nii", "--corrected", "c.nii", "--volumes", "v.csv"),
        *("--picture", "qc.png", "--features", "f.npz"),
    )
    labels, mask = voxels("l.nii"), voxels(brain("mask")) > 0
    fractions = np.array([voxels(f"new/s_pve_{n}.nii.gz") for n in range(3)])
    assert np.array_equal((fractions.argmax(axis=0) + 1) * mask, labels)
    assert np.allclose(fractions.sum(axis=0), mask, atol=1e-6)

    scans = np.stack([voxels(brain("t1")), voxels(brain("t2"))], axis=-1)
    assert np.allclose(voxels("b.nii") * voxels("c.nii"), scans, rtol=1e-5)

    rows = list(csv.DictReader(Path("v.csv").read_text().splitlines()))
    assert [int(row["voxels"]) for row in rows] == np.bincount(labels[mask])[1:].tolist()
    assert [row["name"] for row in rows] == ["CSF", "grey matter", "white matter"]
    partial = [float(row["pve_volume_ml"]) for row in rows]
    assert partial == pytest.approx(fractions.sum(axis=(1, 2, 3)) * 0.008, rel=1e-4)

    assert Image.open("qc.png").width > 1000
    archive = np.load("f.npz")
    assert archive["kind"] == "features"
    assert np.array_equal(archive["mask"], mask)
    assert archive["features"].shape == (mask.sum(), 3)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("options", [[], ["--plain"]])
def test_features_are_in_the_order_of_the_masked_voxels(run, brain, command, options):
    run(command, brain("t1"), "-o", "l.nii", "--features", "f.npz", *options)
    archive = np.load("f.npz")
    features, labels = archive["features"], voxels("l.nii")[archive["mask"]]
    centres = np.array([features[labels == number].mean(axis=0) for number in (1, 2, 3)])
    nearest = np.linalg.norm(features[:, None] - centres, axis=2).argmin(axis=1) + 1
    assert np.mean(nearest == labels) > 0.85


@pytest.mark.parametrize("command", COMMANDS[:2])
def test_a_seed_fixes_the_bytes(run, brain, tmp_path, command):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        arguments = ("--plain", "--samples", 20, "--seed", seed, "--features", f"{name}.npz")
        run(command, brain("t1"), "-o", "l.nii.gz", *arguments)
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    assert not np.array_equal(np.load("a.npz")["features"], np.load("c.npz")["features"])


def test_widths_are_in_intensity_units_or_in_mean_intensities(summary, brain):
    common = ("spectral-exact", brain("t1"), brain("t2"), "--plain", "-o", "l.nii")
    assert summary(*common, "--width", "20,30")["widths"] == [20, 30]
    means = [image[image > 0].mean() for image in map(voxels, map(brain, ("t1", "t2")))]
    widths = summary(*common, "--width-fraction", 2)["widths"]
    assert widths == pytest.approx(2 * np.array(means), rel=0.01)


@pytest.mark.parametrize(
    "options",
    [
        ["--width", "10", "--width-fraction", "1"],
        ["--width", "10,20"],
        ["--width", "0"],
        ["--classes", "1"],
        ["--restarts", "1000000000"],
        ["--plain", "--bias", "b.nii"],
    ],
)
def test_contradictory_options_are_usage_errors(run, brain, options):
    run("spectral-nystrom", brain("t1"), "-o", "l.nii", *options, code=2)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda mask: mask * 0, [], "mask is empty"),
        (lambda mask: mask[8:], [], "does not fit"),
        (None, ["--plain", "--laplacian", "unnormalised", "--width-fraction", 1], "failed"),
        (None, ["--samples", 10**12], "GB of memory"),
        (None, ["--plain", "--classes", 200], "too few for 200 classes"),
    ],
)
def test_bad_input_names_the_file_and_writes_nothing(
    run, brain, tmp_path, change, options, message
):
    mask = nibabel.load(brain("mask"))
    changed = (change or np.asarray)(voxels(brain("mask")))
    nibabel.save(nibabel.Nifti1Image(changed, mask.affine), "mask.nii")
    outputs = ("-o", "out/l.nii", "--pve", "out/s", "--volumes", "out/v.csv")
    result = run("spectral-ss", brain("t1"), "--mask", "mask.nii", *outputs, *options, code=1)
    assert message in result.stderr
    assert "t1.nii.gz" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mask.nii"]


def test_a_partial_volume_map_may_not_replace_an_input(run, brain):
    nibabel.save(nibabel.load(brain("t1")), "s_pve_1.nii.gz")
    result = run("spectral-exact", "s_pve_1.nii.gz", "-o", "l.nii", "--pve", "s", code=1)
    assert "also an input" in result.stderr


def test_a_real_slab_is_resampled_and_must_cover_the_mask(run, data, tmp_path):
    t1, t2 = (data / f"volume-files/found/{name}_chunk.nii.gz" for name in ("t1", "t2"))
    output = tmp_path / "l.nii"
    assert "no data" in run("spectral-nystrom", t1, t2, "-o", output, code=1).stderr
    first = read_volume(t1)
    covered = np.isfinite(resampled(read_volume(t2), first.affine, first.data.shape))
    write_volume(tmp_path / "mask.nii", covered, first)
    arguments = (t1, t2, "--mask", tmp_path / "mask.nii", "--plain", "-o", output)
    assert "resampled" in run("spectral-nystrom", *arguments).stderr
    assert np.array_equal(voxels(output) > 0, covered)
