"""Finding subjects that would spoil a model: scrambled, mirrored, in other units, or unusual."""

from collections.abc import Sequence

import numpy as np

from anamode.core.arrays import Bools, Floats, Ints
from anamode.core.errors import AnamodeError, warn
from anamode.core.mesh import centroid, lengths
from anamode.core.shape.alignment import centre, cross_products, each_shape

# Real femurs and SPHARM-PDM shapes correlate at over 0.9, and no edge of theirs is more than
# about three times its usual length.
MIN_CORRELATION = 0.5
MAX_EDGE_STRETCH = 12.0
MAX_MEAN_EDGE_STRETCH = 2.5
# A subject is mirrored if its mirror image is nearer the others by this factor.
MIRROR_ADVANTAGE = 0.7
# Newborn to adult is a factor of five; centimetres to millimetres is ten.
MAX_SIZE_RATIO = 7.0
# Unusual: this many times the median Procrustes distance, or this far from the median size.
UNUSUAL_DISTANCE_RATIO = 3.5
UNUSUAL_SIZE_RATIO = 1.6
# The norm is set by this many subjects, so that one or two bad ones can't set it.
_JURY = 5


def screen(
    shapes: Floats,
    faces: Ints,
    names: Sequence[str],
    any_size: bool = False,
    reference: Floats | None = None,
) -> Floats:
    """Refuse bad subjects of (N, V, 3) by name, warn of unusual ones, and return centroid sizes.

    The norm is the population itself, or `reference` (V, 3) if one is given.
    """
    sizes = np.array(each_shape(lambda index: np.linalg.norm(centre(shapes[index].copy())), shapes))
    _refuse(sizes == 0, names, "all its vertices are at one point.")
    jury = shapes[:: max(len(shapes) // _JURY, 1)][:_JURY] if reference is None else reference[None]
    jury = jury - centroid(jury)[:, None]
    jury_sizes = np.array([np.linalg.norm(shape) for shape in jury])
    jury /= jury_sizes[:, None, None]
    typical = jury[np.argmax([_correlations(jury, shape).max(axis=0).sum() for shape in jury])]
    direct, mirror = _correlations(shapes, typical) / sizes
    others = "the others" if reference is None else "the model's"

    scrambled = np.maximum(direct, mirror) < MIN_CORRELATION
    if len(faces):
        scrambled |= _torn(shapes, sizes, faces, jury)
    _refuse(
        scrambled,
        names,
        f"its vertices are not in correspondence with {others}: they are scrambled, or of "
        "another object. Run `anamode correspond` first.",
    )
    distance, mirror_distance = np.sqrt(np.clip(1 - np.stack([direct, mirror]) ** 2, 1e-12, 1))
    mirrored = mirror_distance < MIRROR_ADVANTAGE * distance
    _refuse(
        ~mirrored if reference is None and mirrored.mean() > 0.5 else mirrored,
        names,
        f"it is a mirror image of {others} (the other side?) and is not marked as mirrored. "
        "Run `anamode correspond --mirror`, or leave it out.",
    )
    usual_size = _lower_median(sizes if reference is None else jury_sizes)
    ratio = np.ones(len(sizes)) if any_size else np.maximum(sizes / usual_size, usual_size / sizes)
    _refuse(
        ratio > MAX_SIZE_RATIO,
        names,
        f"its size differs from {others} by a factor of {ratio.max():.3g}; is it in other units? "
        "Rescale it, or fit with --align similarity.",
    )
    if reference is None and len(shapes) >= _JURY:
        far = distance > UNUSUAL_DISTANCE_RATIO * np.maximum(_lower_median(distance), 1e-4)
        for index in np.flatnonzero(far | (ratio > UNUSUAL_SIZE_RATIO)).tolist():
            warn(
                f"{names[index]} is unusual in {'shape' if far[index] else 'size'}, and may take "
                "a mode to itself. Check it, and leave it out if it is faulty."
            )
    return sizes


def _correlations(shapes: Floats, centred: Floats) -> Floats:
    """(2, N): each shape's inner product with `centred`, best turned and best reflected."""
    cross = cross_products(shapes, centred.T.copy())
    spectrum = np.linalg.svd(cross, compute_uv=False)
    twist = spectrum[:, 2] * np.sign(np.linalg.det(cross))
    return np.asarray(spectrum[:, :2].sum(axis=1) + np.stack([twist, -twist]))


def _torn(shapes: Floats, sizes: Floats, faces: Ints, jury: Floats) -> Bools:
    """Whose edges are far longer than the jury's. One edge at each vertex is enough to tell."""
    neighbour = np.arange(shapes.shape[1])
    neighbour[faces] = faces[:, [1, 2, 0]]

    def edge_lengths(shape: Floats) -> Floats:
        return lengths(shape - shape.take(neighbour, axis=0))

    usual = _lower_median(np.array([edge_lengths(shape) for shape in jury]))
    longest = MAX_EDGE_STRETCH * np.maximum(usual, usual.mean())
    longest_mean = MAX_MEAN_EDGE_STRETCH * usual.mean()

    def is_torn(index: int) -> bool:
        edges = edge_lengths(shapes[index]) / sizes[index]
        return bool((edges > longest).any() or edges.mean() > longest_mean)

    return np.array(each_shape(is_torn, shapes))


def _lower_median(values: Floats) -> Floats:
    return np.asarray(np.sort(values, axis=0)[(len(values) - 1) // 2])


def _refuse(bad: Bools, names: Sequence[str], cause: str) -> None:
    if bad.any():
        first, *rest = (names[index] for index in np.flatnonzero(bad).tolist())
        more = f" and {len(rest) - 3} more" if len(rest) > 3 else ""
        likewise = f" Likewise {', '.join(rest[:3])}{more}." if rest else ""
        raise AnamodeError(f"{first}: {cause}{likewise}")
