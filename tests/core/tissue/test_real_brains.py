"""Accuracy on the full-size scans. Within one mask, TAO is the share of voxels labelled alike."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

from anamode.core.errors import AnamodeError
from anamode.core.image.grids import on_same_grid
from anamode.core.io.volumes import Volume, read_volume
from anamode.core.phantom.brain import scan_brain
from anamode.core.phantom.brain_conditions import Conditions
from anamode.core.phantom.brain_truth import as_fractions
from anamode.core.tissue.classification import classify_tissue
from anamode.core.tissue.settings import Settings

T1, T2 = "simulated/t1_noise2_field0", "simulated/t2_noise2_field0"
TARGETS = {
    T1: 0.977,
    "simulated/t1_noise3_field20": 0.974,
    "simulated/t1_noise5_field40": 0.967,
    "simulated/t1_noise9_field40": 0.951,
    "brainweb-2mm/t1": 0.92,
    "eve/t1": 0.95,
}


@pytest.fixture(scope="module")
def read(data):
    return cache(lambda name: read_volume(data / "brains" / f"{name}.nii.gz", frames=True))


@pytest.fixture(scope="module")
def classify(read):
    def classify(*names, **options):
        folder = names[0].split("/")[0]
        truth = read(f"{folder}/{'fast_pveseg' if folder == 'eve' else 'truth'}")
        images = [read(name).data for name in names]
        result = classify_tissue(images, truth.data > 0, truth.voxel_size, Settings(**options))
        return result, np.mean(result.voxel_classes + 1 == result.region.gather(truth.data))

    return classify


@pytest.mark.parametrize("method", ["ss", "nystrom", "exact"])
@pytest.mark.parametrize("name", TARGETS)
def test_the_defaults_reach_their_targets(classify, name, method):
    assert classify(name, method=method, seed=3)[1] >= TARGETS[name]


@pytest.mark.parametrize("name", list(TARGETS)[:4])
def test_a_t2_never_lowers_the_accuracy(classify, name):
    assert classify(name, T2)[1] >= classify(name)[1]


@pytest.mark.parametrize(("plain", "target"), [(False, 0.97), (True, 0.93)])
def test_a_t2_works_alone(classify, read, plain, target):
    truth = read("simulated/truth").data
    labels = classify(T2, plain=plain)[0].labels
    assert np.mean((4 - labels == truth)[truth > 0]) > target


@pytest.mark.parametrize("method", ["ss", "nystrom"])
@pytest.mark.parametrize(
    ("names", "target"), [((T1,), 0.975), ((T1, T2), 0.975), (("brainweb-2mm/t1",), 0.89)]
)
def test_the_plain_method_reaches_its_targets(classify, names, target, method):
    assert classify(*names, method=method, plain=True)[1] >= target


@pytest.mark.parametrize(("method", "target"), [("ss", 0.95), ("nystrom", 0.98)])
@pytest.mark.parametrize("names", [(T1,), (T1, T2)])
def test_plain_runs_agree_across_the_papers_widths(classify, names, method, target):
    runs = [
        classify(*names, method=method, plain=True, width_fraction=q, seed=q)[0].voxel_classes
        for q in (1, 2, 3)
    ]
    assert np.mean([np.mean(a == b) for a, b in combinations(runs, 2)]) >= target


def test_volumes_are_within_two_percent_at_three_percent_noise(classify, read):
    result, _ = classify("simulated/t1_noise3_field20")
    truth = read("anatomy/subject04_eighths").data.sum(axis=(0, 1, 2)) / 8000
    for column in ("volume_ml", "pve_volume_ml"):
        assert [row[column] for row in result.volumes()] == pytest.approx(truth, rel=0.02)


def test_scarce_fluid_does_not_split_grey_matter(read):
    anatomy = read("anatomy/subject41_eighths")
    conditions = Conditions(5, 15, 1.5, 2, 80, deep_grey=0.5, texture=5, csf=0.6, zeros=1)
    fractions = as_fractions(np.moveaxis(anatomy.data, 3, 0))
    phantom = scan_brain(fractions, anatomy.affine, conditions, np.random.default_rng(5))
    mask = phantom.labels > 0
    labels = classify_tissue([phantom.scans["t1"]], mask, (1, 1, 1.5)).labels
    assert np.mean((labels == phantom.labels)[mask]) > 0.85


def test_every_container_gives_the_same_plain_labels(data):

    folder = data / "volume-files" / "one-brain"
    paths = [path for path in sorted(folder.iterdir()) if path.name.startswith(("reori", "scl"))]
    reference = read_volume(data / "brains" / "brainweb-2mm" / "t1.nii.gz")
    settings = Settings("ss", plain=True)
    expected = classify_tissue([reference.data], None, reference.voxel_size, settings).labels
    assert len(paths) >= 2
    for volume in map(read_volume, paths):
        labels = classify_tissue([volume.data], None, volume.voxel_size, settings).labels
        assert np.array_equal(on_same_grid(Volume(labels, volume.affine), reference), expected)


def test_a_whole_head_needs_a_mask(read):
    with pytest.raises(AnamodeError, match="mask is needed"):
        classify_tissue([read("brainweb-2mm/t1_head").data], None, (2, 2, 2))
