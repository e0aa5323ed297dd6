"""Figures as one HTML page that opens offline, and in which plotly turns and moves the shapes.

The page's own script, `viewer.html`, only chooses among what is prepared here.
"""

import io
import json
import pkgutil
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from plotly.offline import get_plotlyjs

from anamode.core.arrays import Array, Floats, Ints
from anamode.core.mesh import (
    enclosed_volume,
    lengths,
    triangle_areas,
    unit,
    vertex_normals,
)
from anamode.core.mesh.decimation import decimated
from anamode.core.report import colours
from anamode.core.report.canvas import printable
from anamode.core.report.cohorts import Sheet
from anamode.core.report.modes import Modes, Scores
from anamode.core.report.rendering import cameras
from anamode.core.report.scenes import Scene
from anamode.core.shape.clustering import hierarchy
from anamode.core.shape.settings import DEFAULT_CLUSTERS, MIN_MAGNITUDE

if TYPE_CHECKING:
    from anamode.core.report.figures import Figure

Json = dict[str, Any]

# Triangles: at rest, while the slider moves, and over all the page's scenes, which sets its size.
_AT_REST, _MOVING, _IN_ALL = 60_000, 3000, 1_000_000
_ARROWS_ACROSS = 22  # over the square root of the surface's area


def page(figures: Sequence["Figure"]) -> bytes:
    scenes = sum(
        len(f.numbers)
        if isinstance(f, Modes)
        else sum(map(len, f.subjects))
        if isinstance(f, Sheet)
        else 1
        for f in figures
    )
    packer = _Packer(max(min(_AT_REST, _IN_ALL // scenes), _MOVING))
    content = {"figures": list(map(packer.figure, figures)), "arrays": packer.arrays}
    # With no "<" in it, no name can end the script.
    data = json.dumps(content, allow_nan=False).replace("<", "\\u003c")
    template = (pkgutil.get_data(__name__, "viewer.html") or b"").decode()
    before, between, after = template.split("/*INSERT*/")
    return "".join([before, get_plotlyjs(), between, data, after]).encode()


class _Packer:
    """Makes JSON of figures. Each distinct array is kept once, and referred to by its number."""

    def __init__(self, triangles: int) -> None:
        self.arrays: list[Json] = []
        self._triangles = triangles
        self._numbers: dict[str, int] = {}
        self._surfaces: dict[int, Json] = {}
        self._picks: dict[int, tuple[Ints, Ints]] = {}

    def figure(self, figure: "Figure") -> Json:
        if isinstance(figure, Modes):
            scenes = [self._mode(figure, number) for number in figure.numbers]
            charts = {
                "scores": _scores(figure.scores),
                "explained": figure.model.explained.tolist(),
            }
            return {
                **_texts(figure.title, figure.note),
                "scenes": scenes,
                "sd": figure.sd,
                **charts,
            }
        if isinstance(figure, Scores):
            return {**_texts(figure.title), "scores": _scores(figure)}
        if isinstance(figure, Sheet):
            scenes = [
                self._scene(replace(scene, title=scene.title + ", slip" * bool(place)))
                for subject in figure.subjects
                for place, scene in enumerate(subject)
            ]
            return {
                **_texts(figure.title, figure.note),
                "scenes": scenes,
                "own_views": not figure.aligned,
            }
        if isinstance(figure, Scene):
            return {**_texts(figure.title), "scenes": [self._scene(figure)]}
        content = io.BytesIO()
        figure.save(content, "PNG")
        return {**_texts("Slices"), "image": b64encode(content.getvalue()).decode()}

    def _mode(self, figure: Modes, number: int) -> Json:
        model, scene = figure.model, figure.mean(number)
        scene = replace(scene, vectors=figure.sd * model.mode(number))
        if len(scene.faces):
            tree = hierarchy(model.field(number))
            scene = replace(
                scene, clusters=tree.at_count(tree.nearest_count(DEFAULT_CLUSTERS)).labels
            )
            scene = scene.coloured(
                f"Move at {figure.sd:g} SD", figure.sd * lengths(model.mode(number))
            )
        return self._scene(scene, model.mode(number))

    def _scene(self, scene: Scene, moves: Floats | None = None) -> Json:
        views = cameras(scene.points)
        packed: Json = {**_texts(scene.title, scene.note), "turn": views[0].turn.T.tolist()}
        kept: Ints = np.arange(len(scene.points))
        if len(scene.faces):
            packed["levels"], (kept, triangles) = self._surface(scene)
            packed["colours"] = self._array(scene.vertex_colours()[kept].astype(np.uint8))
            if scene.clusters is not None:
                packed["clusters"] = self._array(scene.clusters[triangles])
                packed["palette"] = (
                    colours.cluster_colours(int(scene.clusters.max())).astype(int).tolist()
                )
            if scene.vectors is not None and scene.vectors.any():
                packed["arrows"] = self._arrows(scene, scene.vectors, kept)
        else:
            packed |= {"flat": len(views) == 1, "labels": _labels(scene.labels, len(kept))}
            packed["fills"] = scene.landmark_colours()
            if scene.vectors is not None:
                packed["vectors"] = self._array(scene.vectors)
        packed["points"] = self._array(scene.points[kept])
        if moves is not None:
            packed["moves"] = self._array(moves[kept])
        if scene.scale:
            packed["scale"] = asdict(replace(scene.scale, label=printable(scene.scale.label)))
        if scene.marks:
            known, names = (
                scene.marks.observed,
                _labels(scene.marks.labels, len(scene.marks.points)),
            )
            packed["marks"] = self._array(scene.marks.points[known])
            packed["labels"] = np.array(names)[known].tolist()
        if scene.cloud is not None and scene.colouring:
            owners, places = np.nonzero(np.isfinite(scene.cloud[..., 0]))
            packed["cloud"] = {
                "points": self._array(scene.cloud[owners, places]),
                "owners": self._array(owners),
                **_colouring(scene.colouring, scene.specimens),
            }
        return packed

    def _surface(self, scene: Scene) -> tuple[Json, tuple[Ints, Ints]]:
        """Its levels of detail, and the vertices and triangles that the finer one stands for."""
        key = hash(scene.faces.tobytes())
        if key not in self._surfaces:
            kept, faces, triangles = decimated(scene.points, scene.faces, self._triangles)
            coarse = decimated(scene.points[kept], faces, _MOVING)
            names = ("vertices", "faces", "triangles")
            self._surfaces[key] = {
                "fine": {"faces": self._array(faces)},
                "coarse": dict(zip(names, map(self._array, coarse), strict=True)),
            }
            self._picks[key] = kept, triangles
        return self._surfaces[key], self._picks[key]

    def _arrows(self, scene: Scene, vectors: Floats, kept: Ints) -> Json:
        """One in each cell of a grid, standing outside the surface wherever it points."""
        spacing = np.sqrt(triangle_areas(scene.points, scene.faces).sum()) / _ARROWS_ACROSS or 1.0
        shares = lengths(vectors[kept]) / lengths(vectors).max()
        shown = shares >= MIN_MAGNITUDE if scene.significant is None else scene.significant[kept]
        cells = np.floor(scene.points[kept] / spacing).astype(np.int64)
        picks = np.unique(cells, axis=0, return_index=True)[1]
        picks = picks[shown[picks]]
        steps = unit(vectors[kept][picks]) * spacing * np.sqrt(shares[picks])[:, None]
        outward = np.sign(enclosed_volume(scene.points, scene.faces)) or 1
        normals = outward * vertex_normals(scene.points, scene.faces)[kept][picks]
        inward = (steps * normals).sum(axis=1, keepdims=True) < 0
        tails = 0.1 * spacing * normals - inward * steps
        return {"at": self._array(picks), "tails": self._array(tails), "steps": self._array(steps)}

    def _array(self, values: Array) -> int:
        """Coordinates are rounded to 16 bits of their range, which no screen can show."""
        low, step = np.zeros(values.shape[1:] or 1), 1.0
        if values.dtype.kind == "f" and values.size:
            low = values.min(axis=0)
            step = float((values - low).max()) / 0xFFFF or 1.0
            values = np.rint((values - low) / step)
        kind = np.min_scalar_type(int(values.max(initial=0))).newbyteorder("<")
        text = b64encode(values.T.astype(kind).tobytes()).decode()
        packed = {"text": text, "bytes": kind.itemsize, "low": low.tolist(), "step": step}
        number = self._numbers.setdefault(json.dumps(packed), len(self.arrays))
        self.arrays[number : number + 1] = [packed]
        return number


def _texts(title: str, note: str = "") -> Json:
    return {"title": printable(title), "note": printable(note)}


def _labels(labels: Sequence[str], count: int) -> list[str]:
    return [printable(label) for label in labels] or [str(n) for n in range(1, count + 1)]


def _colouring(colouring: colours.Colouring, subjects: Sequence[str]) -> Json:
    groups = [[printable(name), members] for name, members in colouring.groups.items()]
    scale = colouring.scale and asdict(colouring.scale)
    named = {"subjects": list(map(printable, subjects)), "by": printable(colouring.title)}
    return {**named, "colours": colouring.colours, "groups": groups, "scale": scale}


def _scores(scores: Scores) -> Json:
    packed = {"values": scores.values.T.tolist(), "axes": scores.axes}
    return {**packed, **_colouring(scores.colouring, scores.subjects)}
