"""Shaded pictures of a surface, with no display or GPU.

The surface is drawn once, far to near, as a map from pixel to triangle. Any colouring of the
triangles is then a look-up.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.mesh import centroid, unit, vertex_normals
from anamode.core.shape.alignment import principal_axes

# Pictures are drawn this many times too large and shrunk, which smooths their edges.
OVERSAMPLING = 2
# The two views go one above the other if the shape is this many times longer than it is wide.
_LONG = 1.8
_MARGIN = 0.03
_LIGHT = unit(np.array([-0.3, -0.45, 1.0]))
_AMBIENT = 0.45
_INK = (25, 25, 25)
_OUTLINE_SHADE = 0.35


@dataclass(frozen=True)
class View:
    """A surface from the front and the back, its long axis across.

    `triangles` (H, W) is the triangle at each pixel, or -1, and `shades` the light on it.
    `turns` (2, 3, 3) take vectors to each view's pixels: across, down and towards the eye.
    `sides` (H, W) says which view a pixel is in.
    """

    triangles: Ints
    shades: Floats
    turns: Floats
    sides: Ints

    @classmethod
    def of(cls, points: Floats, faces: Ints, width: int) -> "View":
        centred = points - centroid(points)
        axes = principal_axes(centred)
        used = (centred @ axes)[faces.ravel()]
        extent = np.ptp(used, axis=0)[:2]
        stacked = extent[0] > _LONG * extent[1]
        panel = extent + 2 * _MARGIN * extent[0]
        scale = OVERSAMPLING * width / (panel[0] if stacked else 2 * panel[0])
        size = np.maximum(np.rint(panel * scale / OVERSAMPLING), 1).astype(int) * OVERSAMPLING
        turns = np.array([axes * (1, -1, 1), axes * ((1, 1, -1) if stacked else (-1, -1, -1))])
        normals = unit(vertex_normals(points, faces)[faces].sum(axis=1))
        maps = [_triangle_map((centred @ turn * scale)[faces], size) for turn in turns]
        shades = [
            (_AMBIENT + (1 - _AMBIENT) * np.abs(normals @ turn @ _LIGHT))[drawn]
            for turn, drawn in zip(turns, maps, strict=True)
        ]
        sides = [np.full_like(maps[0], side) for side in (0, 1)]
        triangles, light, side = (
            np.concatenate(p, axis=int(not stacked)) for p in (maps, shades, sides)
        )
        return cls(triangles, np.where(triangles < 0, 1, light).astype(np.float32), turns, side)

    def painted(self, colours: Floats, regions: Ints | None = None) -> Image.Image:
        """The triangles in `colours` (F, 3), from 0 to 1, with lines between `regions` (F,)."""
        shades = self.shades
        if regions is not None:
            shades = np.where(
                _borders(np.append(regions, -1)[self.triangles]), _OUTLINE_SHADE, shades
            )
        palette = np.vstack([255 * colours, [255, 255, 255]]).astype(np.float32)
        pixels = palette.take(self.triangles, axis=0) * shades[..., None]
        return Image.fromarray(pixels.astype(np.uint8))

    def add_strokes(self, picture: Image.Image, vectors: Floats, spacing: int) -> None:
        """Draw `vectors` (F, 3), none longer than 1, on a grid of this many pixels."""
        spacing *= OVERSAMPLING
        pen = ImageDraw.Draw(picture)
        for place in np.argwhere(self.triangles[::spacing, ::spacing] >= 0) * spacing:
            row, column = place
            vector = vectors[self.triangles[row, column]] @ self.turns[self.sides[row, column]]
            x, y = 0.95 * spacing * vector[:2]
            if vector.any():
                pen.line([column, row, column + x, row + y], _INK, OVERSAMPLING)
                pen.circle((column, row), OVERSAMPLING, _INK)


def finished(picture: Image.Image) -> Array:
    """(H, W, 3) at the size asked for."""
    return np.asarray(picture.reduce(OVERSAMPLING))


def _triangle_map(corners: Floats, size: Ints) -> Ints:
    flat = corners[..., :2]
    flat = flat + (size - flat.min(axis=(0, 1)) - flat.max(axis=(0, 1))) / 2
    order = np.argsort(corners[..., 2].sum(axis=1))
    image = Image.new("I", (int(size[0]), int(size[1])), -1)
    pen = ImageDraw.Draw(image)
    for triangle, outline in zip(order.tolist(), flat[order].reshape(-1, 6).tolist(), strict=True):
        pen.polygon(outline, triangle)
    return np.asarray(image)


def _borders(regions: Ints) -> Bools:
    border = np.zeros(regions.shape, bool)
    border[1:] = regions[1:] != regions[:-1]
    border[:, 1:] |= regions[:, 1:] != regions[:, :-1]
    return border & (regions >= 0)
