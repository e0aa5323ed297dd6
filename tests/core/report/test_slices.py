import io

import numpy as np
from PIL import Image

from anamode.core.report.slices import COLOURS, draw_slices


def draw(labels, affine):
    png = draw_slices(labels, labels, affine, ["one", "two"], "title")
    return np.array(Image.open(io.BytesIO(png))).astype(int)


def two_sides():
    labels = np.ones((20, 24, 16), np.uint8)
    labels[14:, :, :] = 2
    labels[:, :3, :5] = 0
    return labels


def test_the_picture_does_not_depend_on_how_the_volume_is_stored():
    labels, affine = two_sides(), np.diag([1.0, 2, 3, 1])
    turned = affine[:, [2, 0, 1, 3]] * [1, -1, 1, 1]
    assert np.array_equal(draw(labels, affine), draw(labels.transpose(2, 0, 1)[:, ::-1], turned))


def test_the_subjects_left_is_on_the_left_and_the_legend_has_each_colour():
    pixels = draw(two_sides(), np.eye(4))
    warmth = pixels[150, :600, 0] - pixels[150, :600, 2]
    assert np.flatnonzero(warmth < -20).max() < np.flatnonzero(warmth > 20).min()
    assert all((pixels == colour).all(axis=2).any() for colour in COLOURS[:2])


def test_a_single_slice_is_drawn_in_its_own_plane():
    whole, single = (draw(labels, np.eye(4)) for labels in (two_sides(), two_sides()[:, :, 8:9]))
    assert len(single) < len(whole) / 2
