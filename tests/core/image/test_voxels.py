from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.ndimage import find_objects

from anamode.core.image.voxels import bounding_box, label_counts

SHAPES = array_shapes(min_dims=3, max_dims=3, max_side=6)


@given(arrays(np.uint8, SHAPES).filter(np.any), st.permutations(range(3)), st.sampled_from([1, -1]))
def test_the_box_is_scipys_however_the_image_lies_in_memory(image, axes, step):
    image = image.transpose(axes)[::step]
    assert [bounding_box(image)] == find_objects((image > 0).astype(int))


@given(
    st.sampled_from([3, 3000]).flatmap(lambda n: arrays(int, SHAPES, elements=st.integers(0, n)))
)
def test_labels_are_counted_whether_few_or_many(labels):
    assert label_counts(labels) == Counter(labels[labels > 0].tolist())
