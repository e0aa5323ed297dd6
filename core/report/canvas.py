"""A figure of a journal page's width, filled from the top.

It uses Pillow alone: importing matplotlib takes longer than most commands that draw one.
"""

import io
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from anamode.core.report.colours import ALERT, INK, Scale

WIDTH_INCHES = 7.0
PRINT_DPI, SCREEN_DPI = 300, 200
# In points.
_MARGIN, _GAP, _HEADING, _TEXT = 6, 4, 9, 7
_BAR_WIDTH, _BAR_HEIGHT = 110, 5


@cache
def font(pixels: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """The charts' font, which has most alphabets."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    folder = Path(spec.origin).parent / "mpl-data/fonts/ttf"
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(folder / name, pixels, layout_engine=ImageFont.Layout.BASIC)


def printable(text: str) -> str:
    """One line, without the stray bytes of a file name that is not UTF-8."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


class Canvas:
    """`width` is the room between the margins, and `point` a typographic point, both in pixels."""

    def __init__(self, dpi: int = SCREEN_DPI, inches: float = WIDTH_INCHES) -> None:
        self.dpi, self.point = dpi, dpi / 72
        self.width, self.gap = round(inches * dpi - 2 * _MARGIN * self.point), self._px(_GAP)
        self._strips: list[Image.Image] = []

    def heading(self, title: str, note: str = "", scale: Scale | None = None) -> None:
        """A title, a note under it, and at their right the key to a scale."""
        room = self.width - self._px(_BAR_WIDTH + 30) * bool(scale)
        lines = self._wrapped(note, room)
        height = max(19 + 9 * len(lines), 34 * bool(scale))
        strip, pen = self._strip(self._px(height))
        self._write(pen, 0, self._px(6), title, room, _HEADING, "la", bold=True)
        for number, line in enumerate(lines):
            self._write(pen, 0, self._px(18 + 9 * number), line, room, anchor="la")
        if scale:
            wide, top = self._px(_BAR_WIDTH), self._px(16)
            left = self.width - wide - self._px(14)
            ramp = scale(np.linspace(scale.low, scale.high, wide)).astype(np.uint8)
            strip.paste(Image.fromarray(np.tile(ramp, (self._px(_BAR_HEIGHT), 1, 1))), (left, top))
            self._write(pen, left + wide / 2, self._px(7), scale.label, wide + self._px(28))
            for share in (0, 0.5, 1):
                text = number_text(scale.low + share * (scale.high - scale.low))
                self._write(pen, left + share * wide, self._px(22), text, wide / 2)

    def row(
        self,
        tiles: Sequence[Image.Image],
        captions: Sequence[str] = (),
        alerts: Sequence[bool] = (),
    ) -> None:
        """Tiles side by side about the middle. Each caption is under an equal share of them."""
        tall = max(tile.height for tile in tiles)
        strip, pen = self._strip(tall + self._px(11) * bool(captions))
        lefts = np.cumsum([0, *(tile.width + self.gap for tile in tiles)])
        lefts += (self.width - lefts[-1] + self.gap) // 2
        for tile, left in zip(tiles, lefts.tolist(), strict=False):
            strip.paste(tile, (left, (tall - tile.height) // 2))
        edges = lefts[:: len(tiles) // len(captions)] if captions else ()
        for number, caption in enumerate(captions):
            left, right = edges[number], edges[number + 1] - self.gap
            colour = ALERT if alerts and alerts[number] else INK
            room = max(right - left, self.width * (len(captions) == 1))
            self._write(pen, (left + right) / 2, tall, caption, room, colour=colour)

    def label(self, text: str) -> None:
        """At the top left of the last row."""
        self._write(
            ImageDraw.Draw(self._strips[-1]), 0, 0, text, self.width, anchor="la", bold=True
        )

    def legend(self, entries: dict[str, str]) -> None:
        """A dot of each colour, with its name."""
        left, pen = float(self.width), None
        for name, colour in entries.items():
            wide = font(self._px(_TEXT)).getlength(printable(name)) + self._px(20)
            if pen is None or left + wide > self.width:
                left, (_, pen) = 0, self._strip(self._px(11))
            pen.circle((left + self._px(3), self._px(6)), self._px(3), colour)
            self._write(pen, left + self._px(9), self._px(2), name, self.width, anchor="la")
            left += wide

    def png(self) -> bytes:
        margin = self._px(_MARGIN)
        height = sum(strip.height for strip in self._strips) + margin
        page, top = Image.new("RGB", (self.width + 2 * margin, height), "white"), 0
        for strip in self._strips:
            page.paste(strip, (margin, top))
            top += strip.height
        content = io.BytesIO()
        page.save(content, "PNG", compress_level=1, dpi=(self.dpi, self.dpi))
        return content.getvalue()

    def _px(self, points: float) -> int:
        return round(points * self.point)

    def _strip(self, height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
        self._strips.append(Image.new("RGB", (self.width, height), "white"))
        return self._strips[-1], ImageDraw.Draw(self._strips[-1])

    def _wrapped(self, text: str, room: float) -> list[str]:
        lines: list[str] = []
        for word in printable(text).split():
            if lines and font(self._px(_TEXT)).getlength(f"{lines[-1]} {word}") <= room:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        return lines

    def _write(
        self,
        pen: ImageDraw.ImageDraw,
        x: float,
        y: float,
        text: str,
        room: float,
        points: float = _TEXT,
        anchor: str = "ma",
        bold: bool = False,
        colour: str = INK,
    ) -> None:
        """Text that is too long loses its middle, as names differ most at their ends."""
        face, whole = font(self._px(points), bold), printable(text)
        text, kept = whole, min(len(whole) // 2, 200)
        while face.getlength(text) > room and kept > 1:
            kept -= 1
            text = f"{whole[:kept]}…{whole[-kept:]}"
        pen.text((x, y), text, colour, face, anchor)


def number_text(value: float) -> str:
    """Three digits, and a true minus sign."""
    return f"{float(f'{value:.3g}') + 0:g}".replace("-", "−")
