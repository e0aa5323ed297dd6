"""One scene through one camera, and a scene from all its sides."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from anamode.core.arrays import Bools, Floats
from anamode.core.mesh import lengths, unit, vertex_normals
from anamode.core.report import colours
from anamode.core.report.canvas import Canvas, font, printable
from anamode.core.report.colours import ALERT, INK
from anamode.core.report.rendering import Camera, View, cameras
from anamode.core.report.scenes import Scene
from anamode.core.shape.settings import MIN_MAGNITUDE

# Lines are drawn this many times too large and shrunk, which smooths them.
_OVERSAMPLING = 2
_ARROW_SPACING = 7.5  # points
_OUTLINE_SHADE = 0.3
_MOST_LABELS, _LABEL_LETTERS, _LABEL_POINTS = 60, 5, 5.5
_GRID_CELLS, _GRID_STEPS, _MOST_SPLINE_POINTS = 18, 4, 500


def fitted(
    views: Sequence[Camera], across: int, canvas: Canvas, tallest: float, share: float = 1
) -> list[Camera]:
    """At one scale: `across` fill a `share` of the canvas, and none is over `tallest` inches."""
    widest = max(
        sum(view.extent[0] for view in views[start : start + across])
        for start in range(0, len(views), across)
    )
    by_width = (share * canvas.width - across * (canvas.gap + 1)) / widest
    scale = min(by_width, tallest * canvas.dpi / max(view.extent[1] for view in views))
    return [replace(view, scale=scale) for view in views]


def draw_scene(canvas: Canvas, scene: Scene) -> None:
    """Under its heading, from every side that shows something new."""
    views = cameras(scene.points, *scene.reach, roomy=not len(scene.faces))
    across = {1: 1, 4: 2 if len(scene.faces) else 1, 6: 3}[len(views)]
    if not len(scene.faces):  # nothing hides a landmark
        views, across = views[: -(-len(views) // 2)], min(across, 2)
    canvas.heading(scene.title, scene.note, scene.scale)
    normals = vertex_normals(scene.points, scene.faces)
    tiles = [
        tile(scene, camera, canvas.point, View.of(scene.points, scene.faces, camera, normals))
        for camera in fitted(views, across, canvas, 4.0 if len(views) == 1 else 2.6)
    ]
    for start in range(0, len(tiles), across):
        canvas.row(tiles[start : start + across])
    if (colouring := scene.colouring) and colouring.title and not colouring.scale:
        canvas.legend({name: colouring.colours[own[0]] for name, own in colouring.groups.items()})


def tile(scene: Scene, camera: Camera, point: float, view: View | None = None) -> Image.Image:
    """`point` is a typographic point in pixels. A `view` of this surface saves drawing it again."""
    large = (_OVERSAMPLING * camera.size[0], _OVERSAMPLING * camera.size[1])
    if len(scene.faces):
        view = view or View.of(scene.points, scene.faces, camera)
        picture = _painted(scene, view).resize(large, Image.Resampling.BILINEAR)
        pen = _Pen(picture, camera, point)
        _add_arrows(pen, scene, view)
        _add_marks(pen, scene, view)
    else:
        picture = Image.new("RGB", large, "white")
        _add_landmarks(_Pen(picture, camera, point), scene)
    return picture.reduce(_OVERSAMPLING)


def _painted(scene: Scene, view: View) -> Image.Image:
    regions = None
    if scene.clusters is not None:
        regions = scene.clusters[view.triangles]
        paint = colours.cluster_colours(int(scene.clusters.max())).take(regions, axis=0)
    else:
        paint = scene.paint(len(view.pixels), view.blended)
        if scene.significant is not None:
            regions = (view.blended(scene.significant) >= 0.5).astype(np.int8)
    paint *= view.shades[:, None]
    if regions is not None:
        paint[view.borders(regions)] *= _OUTLINE_SHADE
    return Image.fromarray(view.image(paint.astype(np.uint8), 255))


class _Pen:
    """Takes places in the camera's pixels, and sizes in typographic points."""

    def __init__(self, picture: Image.Image, camera: Camera, point: float) -> None:
        self.camera, self.point, self._draw = camera, point, ImageDraw.Draw(picture)

    def line(self, places: Floats, colour: str, width: float) -> None:
        pixels = max(round(_OVERSAMPLING * width * self.point), 1)
        self._draw.line((_OVERSAMPLING * places[:, :2]).ravel().tolist(), colour, pixels)

    def dot(self, place: Floats, radius: float, fill: str, outline: str | None = None) -> None:
        size = _OVERSAMPLING * self.point
        self._draw.circle(
            (_OVERSAMPLING * place[:2]).tolist(),
            radius * size,
            fill,
            outline,
            round(radius * size / 4),
        )

    def arrow(self, start: Floats, end: Floats, colour: str, width: float) -> None:
        step = (end - start)[:2]
        head = min(float(np.hypot(*step)) * 0.6, 4.5 * width * self.point) * unit(step)
        base, side = end[:2] - head, 0.45 * head[::-1] * [1, -1]
        self.line(np.array([start[:2], base]), colour, width)
        corners = _OVERSAMPLING * np.array([end[:2], base + side, base - side])
        self._draw.polygon(corners.ravel().tolist(), colour)

    def labels(self, places: Floats, texts: Sequence[str], away: Floats) -> None:
        """Each beside its dot, as near the side `away` as it fits. One with no room is left out."""
        size = _LABEL_POINTS * self.point
        face, angles = (
            font(round(_OVERSAMPLING * size)),
            np.pi / 4 * np.array([0, 1, -1, 2, -2, 3, -3, 4]),
        )
        centres, halves = places[:, :2], np.full((len(places), 2), 1.5 * self.point)
        for place, text, side in zip(places[:, :2], map(printable, texts), away, strict=True):
            half = np.array([face.getlength(text) / _OVERSAMPLING + 0.4 * size, 0.85 * size]) / 2
            turns = np.arctan2(side[1], side[0]) + angles
            ways = np.stack([np.cos(turns), np.sin(turns)], axis=1)
            spots = place + ways / np.abs(ways).max(axis=1)[:, None] * (half + 2.2 * self.point)
            inside = ((spots > half) & (spots < self.camera.size - half)).all(axis=1)
            free = (np.abs(spots[:, None] - centres) >= half + halves).any(axis=2).all(axis=1)
            for spot in spots[inside & free][:1]:
                x, y = _OVERSAMPLING * spot
                self._draw.text((x, y), text, INK, face, "mm", stroke_width=3, stroke_fill="white")
                centres, halves = np.vstack([centres, spot]), np.vstack([halves, half])

    def radius(self, count: int) -> float:
        """Of this many dots, so that they leave room between them."""
        return float(np.clip(max(self.camera.size) / self.point / np.sqrt(count) / 20, 0.7, 2))


def _add_arrows(pen: _Pen, scene: Scene, view: View) -> None:
    """On a grid over the picture. Lengths go by the square root, which keeps short ones visible."""
    if scene.vectors is None or not scene.vectors.any():
        return
    spacing = round(_ARROW_SPACING * pen.point)
    rows, columns = np.divmod(view.pixels, view.camera.size[0])
    staggered = columns + spacing // 2 * (rows // spacing)
    picks = np.flatnonzero((rows % spacing == spacing // 2) & (staggered % spacing == 0))
    corners = view.corners[:, picks]
    vectors = scene.vectors[corners].mean(axis=0) / lengths(scene.vectors).max()
    shown = lengths(vectors) >= MIN_MAGNITUDE  # as `cluster-modes`, leave out what hardly moves
    if scene.significant is not None:
        shown = np.asarray(scene.significant[corners].all(axis=0))
    steps = (unit(vectors) * np.sqrt(lengths(vectors))[:, None] @ view.camera.turn)[shown, :2]
    places = np.stack([columns[picks], rows[picks]], axis=1)[shown] + 0.5
    for place, step in zip(places, 0.5 * spacing * steps, strict=True):
        pen.arrow(place - step, place + step, INK, 0.45)


def _add_marks(pen: _Pen, scene: Scene, view: View) -> None:
    """Those that the surface does not hide."""
    if scene.marks is None:
        return
    places = pen.camera.pixels(scene.marks.points)
    nearness = view.image(view.blended(pen.camera.pixels(scene.points)[:, 2]), -(10**6))
    columns, rows = np.nan_to_num(places[:, :2]).astype(int).T
    seen = places[:, 2] > nearness[rows, columns] - 0.03 * max(pen.camera.size)
    for place in places[seen]:
        pen.dot(place, 0.3 + pen.radius(len(places)), ALERT, "white")
    _add_labels(pen, places, scene.marks.labels, seen, places - [*np.divide(pen.camera.size, 2), 0])


def _add_labels(
    pen: _Pen, places: Floats, labels: Sequence[str], seen: Bools, away: Floats
) -> None:
    """Short names, or else numbers from 1."""
    if np.count_nonzero(seen) <= _MOST_LABELS:
        short = labels and max(map(len, labels)) <= _LABEL_LETTERS
        texts = [
            labels[index] if short else str(index + 1) for index in np.flatnonzero(seen).tolist()
        ]
        pen.labels(places[seen], texts, away[seen])


def _add_landmarks(pen: _Pen, scene: Scene) -> None:
    places, count = pen.camera.pixels(scene.points), len(scene.points)
    radius = pen.radius(count)
    known = np.ones(count, bool) if scene.observed is None else scene.observed
    away = places.mean(axis=0) - places
    if scene.cloud is not None and scene.colouring:
        for specimen, colour in zip(
            pen.camera.pixels(scene.cloud), scene.colouring.colours, strict=True
        ):
            for place in specimen[np.isfinite(specimen[:, 0])]:
                pen.dot(place, 0.6 * radius, colour)
    if scene.vectors is not None:
        _add_grid(pen, scene.points[known], scene.vectors[known])
        tips = pen.camera.pixels(scene.points + scene.vectors)
        strong = scene.significant
        for index in np.flatnonzero(known):
            colour = INK if strong is None else ALERT if strong[index] else "#666666"
            pen.arrow(places[index], tips[index], colour, max(radius / 2.2, 0.55))
        away = np.where(lengths((places - tips)[:, :2])[:, None] > 1, places - tips, away)
    for place, fill in zip(places, scene.landmark_colours(), strict=True):
        pen.dot(place, radius, fill, INK)
    _add_labels(pen, places, scene.labels, np.ones(count, bool), away)


def _add_grid(pen: _Pen, points: Floats, vectors: Floats) -> None:
    """In two dimensions, a square grid as the thin-plate spline through the landmarks bends it."""
    if np.ptp(points[:, 2]) or vectors[:, 2].any() or not 2 < len(points) <= _MOST_SPLINE_POINTS:
        return
    low, cell = points.min(axis=0), np.ptp(points, axis=0).max() / _GRID_CELLS or 1.0
    knots = (points - low)[:, :2] / cell

    def basis(places: Floats) -> Floats:
        distances = lengths(places[:, None] - knots)
        bending = distances**2 * np.log(np.where(distances > 0, distances, 1))
        return np.column_stack([bending, np.ones(len(places)), places])

    system = basis(knots)
    system = np.vstack([system, np.pad(system[:, len(knots) :].T, [(0, 0), (0, 3)])])
    weights = np.linalg.lstsq(system, np.pad(vectors, [(0, 3), (0, 0)]))[0]
    cells = np.ceil(knots.max(axis=0) - 1e-6)
    steps = (
        np.arange(_GRID_STEPS * n + 1) / _GRID_STEPS - (n - top) / 2
        for n, top in zip(cells, knots.max(axis=0), strict=True)
    )
    grid = np.stack(np.meshgrid(*steps), axis=-1)
    for line in (*grid[::_GRID_STEPS], *grid.swapaxes(0, 1)[::_GRID_STEPS]):
        bent = low + cell * np.pad(line, [(0, 0), (0, 1)]) + basis(line) @ weights
        pen.line(pen.camera.pixels(bent), "#c4c4c4", 0.3)
