"""All the modes of a local model in one picture: numbered arrows on coloured regions, and a key."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh import lengths, unit
from anamode.core.report.colours import FAINT, INK, codes, rgb
from anamode.core.report.modes import Modes, Place
from anamode.core.report.plate import GAP, LINE, TEXT, Plate
from anamode.core.report.rendering import Camera, View
from anamode.core.report.scenes import Scene
from anamode.core.report.tiles import PIXELS, draw_tile, fitted, views_of, ways
from anamode.core.shape.description import FAIRLY_STABLE, STABLE, ModeDescription

# In points: the key's width, the views' least height, a number's radius, and a view's caption.
_KEY, _LEAST_HEIGHT, _DISC, _CAPTION = 200, 290, 4.3, 26
# A view suits a mode if it shows the region and the direction this well, beside the best view.
_GOOD_VIEW = 0.25


class _Arrows(NamedTuple):
    """A mode in one view: its `tails` and `tips` (n, 2) on the plate."""

    mode: ModeDescription
    colour: str
    tails: Floats
    tips: Floats

    @property
    def path(self) -> Floats:
        """Places from the first arrow's middle to its number. Arrows may share their tails."""
        step = self.tips[0] - self.tails[0]
        return np.linspace(self.tips[0] - step / 2, self.tips[0] + (_DISC + 1) * unit(step), 5)


def draw_overview(plate: Plate, figure: Modes) -> None:
    scene = figure.overview()
    plate.heading(figure.title, f"{figure.note} {scene.note}")
    top = plate.height + GAP
    bottom = _draw_key(plate, figure, top)
    plate.strip(3 * GAP)  # numbers stand out above the views
    height = max(bottom - plate.height - LINE, _LEAST_HEIGHT)
    corners, views = _arranged(plate, figure, plate.width - _KEY - 4 * GAP, height)
    arrows = _uncrowded(
        [each for p in figure.places for each in _choices(figure, p, corners, views)]
    )
    taken = [np.linspace(tails, tips, 6).reshape(-1, 2) for *_, tails, tips in arrows]
    for mode, colour, tails, tips in arrows:
        if len(scene.faces):
            plate.arrows(tails, tips, INK, 1.35, ec="white", lw=0.35)
            plate.dots(tails, [INK], 1.1)
        else:
            plate.arrows(tails, tips, colour, 1.1)
        centre = _beside(tips[0], tips[0] - tails[0], np.vstack(taken))
        _draw_number(plate, centre, mode, colour)
        taken.append(centre + 0.7 * _DISC * ways(0.0))
    for corner, view in zip(corners, views, strict=True):
        draw_tile(plate, scene, view, corner, *taken)
    plate.ruler(views[0].camera.scale / PIXELS, scene.units)
    plate.height = max(plate.height, bottom)


def _arranged(
    plate: Plate, figure: Modes, width: float, height: float
) -> tuple[list[Floats], list[View]]:
    """The views' corners and the views, in the rows that make them largest, with their bearings."""
    scene = figure.mean
    cameras = scene.cameras(figure.tips(), upright=True)

    def in_rows(across: int) -> list[Camera]:
        return fitted(cameras, across, width, height / -(-len(cameras) // across) - _CAPTION)

    across = max(range(len(cameras), 0, -1), key=lambda count: in_rows(count)[0].scale)
    views, corners = views_of(scene, in_rows(across)), []
    for start in range(0, len(views), across):
        row = views[start : start + across]
        sizes = np.array([view.camera.size for view in row]) / PIXELS
        tallest, gap = sizes[:, 1].max(), (width - sizes[:, 0].sum()) / len(row)
        left, top = GAP + gap / 2, plate.strip(tallest + _CAPTION)
        for view, (wide, tall) in zip(row, sizes, strict=True):
            corners.append(np.array([left, top + (tallest - tall) / 2]))
            below = np.array([left + wide / 2, top + tallest + _CAPTION / 2])
            _draw_bearings(plate, below, view.camera, scene.space)
            left += wide + gap
    return corners, views


def _choices(
    figure: Modes, place: Place, corners: list[Floats], views: list[View]
) -> Iterator[list[_Arrows]]:
    """Each mode's arrows in the views that show it well, the best first.

    A surface has one arrow, in the middle of the colour; landmarks have one each, the peak's first.
    """
    scene = figure.mean
    spots = [_spot(scene, place, view) for view in views]
    for mode in place.modes:
        moves = figure.magnification * figure.model.mode(mode.number)
        at = np.argsort(-lengths(moves))[: 1 if len(scene.faces) else mode.region.sum()]
        across = lengths(np.array([mode.direction @ view.camera.turn[:, :2] for view in views]))
        merits = across**4 * [seen for _, seen in spots]
        choices = []
        for n in np.argsort(-merits, kind="stable")[: sum(merits >= _GOOD_VIEW * merits.max())]:
            camera = views[n].camera
            tails = spots[n][0][None] if len(scene.faces) else camera.pixels(scene.points[at])
            tails = corners[n] + tails[:, :2] / PIXELS
            tips = tails + moves[at] @ camera.turn[:, :2] * camera.scale / PIXELS
            choices.append(_Arrows(mode, place.colour, tails, tips))
        yield choices


def _uncrowded(modes: list[list[_Arrows]]) -> list[_Arrows]:
    """Each mode in its best view that has room, and then in a second one if that has room too."""
    chosen: list[_Arrows] = []
    for needed in (True, False):
        for choices in modes:
            rooms = [
                min(
                    (lengths(own.path[:, None] - other.path).min() for other in chosen),
                    default=np.inf,
                )
                for own in choices
            ]
            if choices and (needed or max(rooms) >= 1.5 * _DISC):
                chosen.append(choices.pop(int(np.minimum(rooms, 1.5 * _DISC).argmax())))
    return chosen


def _draw_bearings(plate: Plate, centre: Floats, camera: Camera, space: str) -> None:
    """Where the view is from or, with no anatomical space, the axes that the key names."""
    if space:
        plate.text(centre[0], centre[1] - GAP, camera.side(space), 6.5, ha="center", color="0.3")
        return
    for letter, way in zip("xyz", camera.turn[:, :2], strict=True):
        if lengths(way) > 0.5:
            plate.arrows(centre[None], (centre + 8 * way)[None], FAINT, 0.6)
            x, y = centre + 8 * way + 3.5 * unit(way)
            plate.text(x, y, letter, 5.5, ha="center", color=FAINT)


def _spot(scene: Scene, place: Place, view: View) -> tuple[Floats, float]:
    """The pixel (2,) in the middle of what a view shows of a place, and how much that is."""
    weights = (view.blended(place.shares) - 0.5).clip(0) if len(scene.faces) else np.zeros(0)
    if not weights.any():  # it is hidden from this side, or it is landmarks
        return view.camera.pixels(scene.points[place.modes[0].peak])[:2], 1e-9
    pixels = np.stack(np.divmod(view.pixels, view.camera.size[0])[::-1], axis=1)
    own = pixels[weights > 0]
    middle = weights @ pixels / weights.sum()
    return own[lengths(own - middle).argmin()] + 0.5, float(weights.sum())


def _beside(tip: Floats, step: Floats, taken: Floats) -> Floats:
    """A number's place: ahead of its arrow, or as near that as is free."""
    spots = tip + (_DISC + 1) * ways(np.arctan2(step[1], step[0]))
    room = lengths(spots[:, None] - taken).min(axis=1) * (spots[:, 0] > 0)
    return np.asarray(spots[room.clip(max=_DISC + 0.5).argmax()])


def _draw_number(plate: Plate, centre: Floats, mode: ModeDescription, colour: str) -> None:
    """Filled, unless the mode is unstable."""
    (dark,), firm = codes(0.72 * rgb(colour)), round(mode.stability, 2) >= FAIRLY_STABLE
    fill, rim = (dark, "white") if firm else ("white", dark)
    plate.dots(centre[None], [fill], _DISC - 0.3 * (not firm), mec=rim, mew=0.4 if firm else 0.8)
    look = {"ha": "center", "weight": "bold", "color": "white" if firm else dark}
    plate.text(centre[0], centre[1] - 0.15, str(mode.number), 5, **look)


def _draw_key(plate: Plate, figure: Modes, top: float) -> float:
    """By colour, a row for each mode, under the words for its place. Returns its bottom."""
    left, right = plate.width - _KEY, plate.width
    columns = (right - 74, right - 37, right)
    sizes = [Place([mode], np.zeros(0), FAINT) for mode in figure.described if mode.is_size]
    # A short key is spread out beside the views.
    spare = np.clip(_LEAST_HEIGHT / (len(figure.described) + len(figure.places) + 9) - LINE, 0, 6)
    size, pitch = (TEXT if spare else 6.5), LINE + spare / 2
    least = min(mode.movement for mode in figure.described)
    digits = int(np.clip(1 - np.floor(np.log10(least or 1)), 0, 5))

    def row(y: float, words: str, *numbers: str) -> None:
        plate.text(left + 20, y, words.replace("-", "−"), size, color="0.25")
        for x, text in zip(columns, numbers, strict=True):
            plate.text(x, y, text, size, ha="right", color="0.25")

    def rule(y: float) -> None:
        plate.lines([np.array([[left, y], [right, y]])], INK, 0.5)

    row(top + 3, "Towards", "Move", "Variance", "Stability")
    rule(top + LINE)
    top += LINE + 2.5
    for place in sizes + figure.places:
        start = top = top + 1.5 * spare
        said = ""
        for mode in place.modes:
            words = mode.sentence.partition(" for one SD")[0] if mode.is_size else mode.where
            words = re.sub(r"-(?=[xyz]\b)", "−", words.removeprefix("the "))
            if words != said:
                top = plate.paragraph(left + 7, top, words[0].upper() + words[1:], _KEY - 7, size)
            said = words
            _draw_number(plate, np.array([left + 12, top + pitch / 2]), mode, place.colour)
            move, share = f"{mode.movement:.{digits}f}", figure.model.explained[mode.number - 1]
            row(top + pitch / 2, mode.towards, move, f"{share:.1%}", f"{mode.stability:.2f}")
            top += pitch
        plate.lines([np.array([[left + 1.5, start], [left + 1.5, top]])], place.colour, 3)
        top += 2.5
    rule(top + spare)
    note = (
        f"The move is in {figure.units}, for one SD. Variance is what a mode adds to those before "
        "it. Stability is how alike it stays when the subjects are resampled: from "
        f"{STABLE:g} it is stable, and under {FAIRLY_STABLE:g} (an open circle) unstable."
    )
    return plate.paragraph(left, top + spare + 3, note, _KEY, 6, color="0.3")
