"""A picture of tissue labels over a scan, in three planes, for checking at a glance."""

import colorsys
import io
from collections.abc import Sequence

import numpy as np
from nibabel.orientations import apply_orientation, io_orientation
from PIL import Image, ImageDraw, ImageFont

from anamode.core.arrays import Array, Floats
from anamode.core.image.voxels import bounding_box

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = (
    (0, 114, 178),
    (230, 159, 0),
    (0, 158, 115),
    (204, 121, 167),
    (213, 94, 0),
)
OPACITY = 0.5
# Where each plane is cut, as shares of the brain's extent. None is the midline, which shows little.
CUTS = (0.3, 0.45, 0.65)
# Each plane: its name, the axis that it cuts, and the sides at its left and right.
PLANES = (("axial", 2, "LR"), ("coronal", 1, "LR"), ("sagittal", 0, "PA"))
TILE, MARGIN, LINE = 280, 8, 26  # pixels


def draw_slices(
    image: Array, labels: Array, affine: Floats, captions: Sequence[str], title: str
) -> bytes:
    """A PNG with a row for each plane, and each slice shown bare and with its labels.

    Args:
        image: (x, y, z) intensities.
        labels: (x, y, z) classes from 1, and 0 for background.
        affine: (4, 4) voxel indices to RAS mm, which turns the slices the right way up.
        captions: The legend's text for each class.
        title: Shown at the top.
    """
    turn = io_orientation(affine)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[np.argsort(turn[:, 0])]
    image, labels = apply_orientation(image, turn), apply_orientation(labels, turn)
    box = bounding_box(labels)
    image, labels = image[box], labels[box]
    window = np.quantile(image[labels > 0][::7].astype(np.float32), (0.002, 0.995))
    window[0] -= 0.1 * np.ptp(window)
    palette = np.array([(0, 0, 0), *map(_colour, range(len(captions)))])
    sizes = np.array(labels.shape) * spacing * TILE / (labels.shape * spacing).max()

    rows = []
    for name, axis, sides in PLANES:
        if min(np.delete(labels.shape, axis)) == 1:
            continue
        size = np.maximum(np.delete(sizes, axis).round().astype(int), 1).tolist()
        tiles = []
        for cut in sorted({int(share * labels.shape[axis]) for share in CUTS}):
            plane = (slice(None),) * axis + (cut,)
            tiles += _tiles(np.rot90(image[plane]), np.rot90(labels[plane]), window, palette, size)
        rows.append((f"{name} ({sides[0]} to {sides[1]})", tiles))
    return _page(title, rows, captions, palette)


def _colour(number: int) -> tuple[int, ...]:
    if number < len(COLOURS):
        return COLOURS[number]
    # Steps of the golden ratio keep successive hues apart.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.7, 0.9))


def _tiles(
    image: Array, labels: Array, window: Floats, palette: Array, size: list[int]
) -> list[Image.Image]:
    grey = np.interp(np.nan_to_num(image), window, (0, 255))[..., None].repeat(3, axis=2)
    grey[image == 0] = 0
    tinted = np.where(labels[..., None] > 0, (1 - OPACITY) * grey + OPACITY * palette[labels], grey)
    return [
        Image.fromarray(pixels.astype(np.uint8)).resize(size, Image.Resampling.NEAREST)
        for pixels in (grey, tinted)
    ]


def _page(
    title: str, rows: list[tuple[str, list[Image.Image]]], captions: Sequence[str], palette: Array
) -> bytes:
    columns = max([len(tiles) for _, tiles in rows] + [2])
    legend_lines = -(-len(captions) // columns)
    height = sum(LINE + tiles[0].height for _, tiles in rows) + LINE * (2 + legend_lines)
    page = Image.new("RGB", (MARGIN + columns * (TILE + MARGIN), height))
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(16)
    pen.text((MARGIN, MARGIN), title, "white", font)
    top = LINE + MARGIN
    for name, tiles in rows:
        pen.text((MARGIN, top + 4), name, "silver", font)
        for column, tile in enumerate(tiles):
            page.paste(
                tile, (MARGIN + column * (TILE + MARGIN) + (TILE - tile.width) // 2, top + LINE)
            )
        top += LINE + tiles[0].height
    for number, caption in enumerate(captions):
        line, column = divmod(number, columns)
        x, y = MARGIN + column * (TILE + MARGIN), top + MARGIN + line * LINE + 4
        pen.rectangle((x, y, x + 16, y + 16), tuple(palette[number + 1].tolist()))
        pen.text((x + 24, y), caption, "white", font)
    content = io.BytesIO()
    page.save(content, "PNG", compress_level=3)
    return content.getvalue()
