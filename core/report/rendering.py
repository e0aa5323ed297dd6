"""Shaded views of a surface, with no display or GPU.

The surface is drawn once, as a map from pixel to triangle. Any colouring is then a look-up.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anamode.core.arrays import Array, Floats, Ints
from anamode.core.mesh import centroid, unit, vertex_normals
from anamode.core.shape.alignment import principal_axes

# The principal axes, from 1 and signed, that point right and up in each view. The views come in
# the order of their use: the broadest side, then the other two, and then their opposites.
_AROUND = ((1, 2), (1, 3), (1, -2), (1, -3))
_ALL_SIDES = ((1, 2), (1, 3), (2, 3), (1, -2), (-1, 3), (-2, 3))
# A shape this many times longer than it is wide shows nothing more from its ends.
_LONG = 2.6
_MARGIN = 0.04
_LIGHT = unit(np.array([-0.3, -0.45, 1.0]))
_AMBIENT = 0.35
_EDGE_TOLERANCE = 1e-4  # in pixels, so that rounding opens no gap between triangles


@dataclass(frozen=True)
class Camera:
    """`turn` (3, 3) takes vectors to the picture: right, down and towards the eye.

    `middle` (3,) and `extent` (2,) are those of what must fit in it, after that turn.
    """

    turn: Floats
    middle: Floats
    extent: Floats
    scale: float = 1.0

    @property
    def size(self) -> tuple[int, int]:
        """The picture's width and height in pixels."""
        width, height = np.maximum(np.rint(self.extent * self.scale), 1).astype(int).tolist()
        return width, height

    def pixels(self, points: Floats) -> Floats:
        """(..., 3): across, down and nearness, in pixels."""
        return np.asarray((points @ self.turn - self.middle + [*self.extent / 2, 0]) * self.scale)


def cameras(shape: Floats, *others: Floats, roomy: bool = False) -> list[Camera]:
    """The views that suit a shape (V, 3), with room for `others`; the first half are unopposed.

    A flat set of landmarks has one, a long bone four round its shaft, and anything else six.
    `roomy` leaves space for labels.
    """
    everything = np.concatenate([shape, *others])
    axes: Floats = np.eye(3)
    sides: tuple[tuple[int, int], ...] = _AROUND[:1]
    if np.ptp(everything[:, 2]) > 0:
        axes = principal_axes(shape - centroid(shape))
        length, width, _ = np.ptp(shape @ axes, axis=0)
        sides = _AROUND if length > _LONG * width else _ALL_SIDES
    along = np.ascontiguousarray((everything @ axes).T)
    low, high = along.min(axis=1), along.max(axis=1)
    margin = 2 * _MARGIN * np.sqrt(np.prod(np.sort(high - low)[1:])) or _MARGIN * np.ptp(along) or 1
    margin *= 3 if roomy else 1
    found = []
    for side in sides:
        right, up = (np.sign(axis) * np.eye(3)[abs(axis) - 1] for axis in side)
        picks = np.stack([right, -up, np.cross(right, up)], axis=1)
        extent = np.abs((high - low) @ picks)[:2] + margin
        found.append(Camera(axes @ picks, (low + high) / 2 @ picks, extent))
    return found


@dataclass(frozen=True)
class View:
    """A surface through a camera: the `triangles` (n,) seen at the covered `pixels` (n,)."""

    camera: Camera
    pixels: Ints
    triangles: Ints
    corners: Ints  # (3, n)
    weights: Floats  # (3, n): barycentric
    normals: Floats  # (V, 3)

    @classmethod
    def of(
        cls, points: Floats, faces: Ints, camera: Camera, normals: Floats | None = None
    ) -> "View":
        pixels, triangles, weights = _rasterised(camera.pixels(points), faces, camera.size)
        normals = vertex_normals(points, faces) if normals is None else normals
        return cls(camera, pixels, triangles, faces.T.take(triangles, axis=1), weights, normals)

    def blended(self, values: Array) -> Floats:
        """(n,): values at the vertices (V,), at the covered pixels."""
        return np.asarray((values.astype(np.float32).take(self.corners) * self.weights).sum(axis=0))

    @cached_property
    def shades(self) -> Floats:
        """(n,): the light, which falls alike on both sides of a triangle."""
        normals = self.normals @ self.camera.turn
        lit = np.abs(self.blended(normals @ _LIGHT))
        return np.asarray(_AMBIENT + (1 - _AMBIENT) * np.sqrt(lit) * (0.6 + 0.4 * lit))

    def image(self, values: Array, background: int) -> Array:
        """(H, W, ...) from values at the covered pixels."""
        width, height = self.camera.size
        image = np.full((height * width, *values.shape[1:]), background, values.dtype)
        image[self.pixels] = values
        return image.reshape(height, width, *values.shape[1:])

    def borders(self, regions: Ints) -> Ints:
        """Which of the covered pixels lie where one of their `regions` (n,) meets another."""
        image = self.image(regions.astype(np.int32), -1)
        border = np.zeros(image.shape, bool)
        for own, flags in ((image, border), (image.T, border.T)):
            meets = (own[1:] != own[:-1]) & (np.minimum(own[1:], own[:-1]) >= 0)
            flags[1:] |= meets
            flags[:-1] |= meets
        return np.flatnonzero(border.take(self.pixels))


def _rasterised(points: Floats, faces: Ints, size: tuple[int, int]) -> tuple[Ints, Ints, Floats]:
    """The covered pixels' numbers, and the nearest triangle and its (3, n) weights at each."""
    width, height = size
    x, y, z = (column.take(faces.T) for column in (points - 0.5).T)
    top = np.maximum(np.ceil(y.min(axis=0)), 0)
    rows = np.minimum(np.floor(y.max(axis=0)), height - 1) - top + 1
    area = (x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])
    drawn = np.flatnonzero((rows > 0) & (np.abs(area) > 1e-9))
    x, y, z, top, rows, area = (each.take(drawn, axis=-1) for each in (x, y, z, top, rows, area))
    # Each corner's weight is a plane over the picture, and a row's span is where none is negative.
    after, before = [1, 2, 0], [2, 0, 1]
    per_column, per_row = (y[after] - y[before]) / area, (x[before] - x[after]) / area
    offset = (x[after] * y[before] - x[before] * y[after]) / area
    triangle, row = _runs(top, rows)
    slope = per_column.take(triangle, axis=1)
    start = per_row.take(triangle, axis=1) * row + offset.take(triangle, axis=1)
    crossing = -start / np.where(slope == 0, 1, slope)
    left = np.ceil(np.where(slope > 0, crossing, 0).max(axis=0).clip(0) - _EDGE_TOLERANCE)
    right = np.where(slope < 0, crossing, width - 1).min(axis=0).clip(max=width - 1)
    span, column = _runs(left, (np.floor(right + _EDGE_TOLERANCE) - left + 1).clip(0))
    # The depth buffer holds the nearness in its high bits, and the span's number below.
    depths = z.take(triangle, axis=1) - points[:, 2].min()
    nearness = (depths * slope).sum(axis=0)[span] * column + (depths * start).sum(axis=0)[span]
    buffer = np.full(width * height, -1)
    keys = (256 * nearness.clip(0)).astype(np.int64) << 32 | span
    np.maximum.at(buffer, row[span] * width + column, keys)
    pixels = np.flatnonzero(buffer >= 0)
    span = buffer[pixels] & 0xFFFFFFFF
    weights = slope.take(span, axis=1) * (pixels % width) + start.take(span, axis=1)
    return pixels, drawn[triangle[span]], weights.astype(np.float32).clip(0, 1)


def _runs(firsts: Floats, counts: Floats) -> tuple[Ints, Ints]:
    """Runs of consecutive whole numbers, end to end: each number's run, and the number."""
    lengths = counts.astype(np.int64)
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, (firsts.astype(np.int64) - np.cumsum(lengths) + lengths)[run] + np.arange(len(run))
