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
OUTLINE = (255, 60, 60)
SURROUND = 12.0  # mm shown about the labels, so that the skull can be seen
FIELD_LIMIT = 1.4
# Where each plane is cut, as shares of the brain's extent. None is the midline, which shows little.
CUTS = (0.33, 0.46, 0.62)
# Each plane: its name, the axis that it cuts, and the sides at its left and right.
PLANES = (("axial", 2, "LR"), ("coronal", 1, "LR"), ("sagittal", 0, "PA"))
TILE, MARGIN, LINE = 280, 8, 26  # pixels


def draw_slices(
    image: Array,
    labels: Array,
    affine: Floats,
    captions: Sequence[str],
    title: str,
    field: Floats | None = None,
) -> bytes:
    """A PNG with a row for each plane. Each slice is shown outlined, and then in colour.

    Args:
        image: (x, y, z) intensities.
        labels: (x, y, z) classes from 1, and 0 for background.
        affine: (4, 4) voxel indices to RAS mm, which turns the slices the right way up.
        captions: The legend's text for each class.
        title: Shown at the top.
        field: (x, y, z) a bias field, to be shown in a last row.
    """
    turn = io_orientation(affine)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[np.argsort(turn[:, 0])]
    image, labels = apply_orientation(image, turn), apply_orientation(labels, turn)
    margins = (SURROUND / spacing).astype(int).tolist()
    box = tuple(
        slice(max(side.start - margin, 0), side.stop + margin)
        for side, margin in zip(bounding_box(labels), margins, strict=True)
    )
    image, labels = image[box], labels[box]
    window = np.quantile(image[labels > 0][::7].astype(np.float32), (0.002, 0.995))
    window[0] -= 0.1 * np.ptp(window)
    palette = np.array([(0, 0, 0), *map(_colour, range(len(captions)))])
    sizes = np.array(labels.shape) * spacing * TILE / (labels.shape * spacing).max()

    rows, field_tiles = [], []
    logs = None if field is None else np.log(apply_orientation(field, turn)[box])
    for name, axis, sides in PLANES:
        if min(np.delete(labels.shape, axis)) == 1:
            continue
        size = np.maximum(np.delete(sizes, axis).round().astype(int), 1).tolist()
        tiles = []
        for cut in sorted({int(share * labels.shape[axis]) for share in CUTS}):
            plane = (slice(None),) * axis + (cut,)
            tiles += _tiles(np.rot90(image[plane]), np.rot90(labels[plane]), window, palette, size)
        rows.append((f"{name} ({sides[0]} to {sides[1]})", tiles))
        if logs is not None:
            plane = (slice(None),) * axis + (int(CUTS[1] * labels.shape[axis]),)
            field_tiles.append(_field_tile(np.rot90(logs[plane]), np.rot90(labels[plane]), size))
    if field_tiles:
        ends = f"blue {1 / FIELD_LIMIT:.2g}, white 1, red {FIELD_LIMIT:g}"
        rows.append((f"bias field ({ends})", field_tiles))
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
    inside = np.array(_enlarged(labels > 0, size))
    core = np.pad(inside, 1, "edge")
    outlined = np.array(_enlarged(grey, size))
    outlined[inside > core[2:, 1:-1] * core[:-2, 1:-1] * core[1:-1, 2:] * core[1:-1, :-2]] = OUTLINE
    return [Image.fromarray(outlined), _enlarged(tinted, size)]


def _field_tile(logs: Floats, labels: Array, size: list[int]) -> Image.Image:
    ends = np.log([1 / FIELD_LIMIT, 1, FIELD_LIMIT])
    parts = zip(COLOURS[0], (255, 255, 255), COLOURS[4], strict=True)
    pixels = np.stack([np.interp(logs, ends, part) for part in parts], axis=-1)
    return _enlarged(pixels * (labels > 0)[..., None], size)


def _enlarged(pixels: Array, size: list[int]) -> Image.Image:
    return Image.fromarray(pixels.astype(np.uint8)).resize(size, Image.Resampling.NEAREST)


def _height(tiles: list[Image.Image]) -> int:
    return max(tile.height for tile in tiles)


def _page(
    title: str, rows: list[tuple[str, list[Image.Image]]], captions: Sequence[str], palette: Array
) -> bytes:
    columns = max([len(tiles) for _, tiles in rows] + [2])
    legend_lines = -(-len(captions) // columns)
    height = sum(LINE + _height(tiles) for _, tiles in rows) + LINE * (2 + legend_lines)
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
        top += LINE + _height(tiles)
    for number, caption in enumerate(captions):
        line, column = divmod(number, columns)
        x, y = MARGIN + column * (TILE + MARGIN), top + MARGIN + line * LINE + 4
        pen.rectangle((x, y, x + 16, y + 16), tuple(palette[number + 1].tolist()))
        pen.text((x + 24, y), caption, "white", font)
    content = io.BytesIO()
    page.save(content, "PNG", compress_level=3)
    return content.getvalue()
