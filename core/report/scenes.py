"""What a picture or a page shows of one shape, and the words that explain it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, lengths, outward_normals
from anamode.core.report import colours
from anamode.core.report.colours import SIGNED, Colouring, Scale, codes, rgb
from anamode.core.report.rendering import Camera, cameras, drawn_points
from anamode.core.shape.landmarks import Landmarks
from anamode.core.shape.settings import SIGNIFICANCE

# Displacements are magnified until the longest is up to this share of their extent.
_VISIBLE_SHARE = 0.2
_GRID_CELLS, _GRID_STEPS, _MOST_SPLINE_POINTS = 20, 4, 500


@dataclass(frozen=True)
class Scene:
    """A surface, or with no `faces` a set of landmarks.

    Attributes:
        units: Of its lengths.
        space: "RAS" or "LPS", if its axes are the patient's.
        values: (V,) to colour by `scale`.
        colours: (V, 3) instead of values.
        clusters: (F,) from 1, and 0 for unassigned, instead of either.
        vectors: (V, 3), for arrows. Those of landmarks are drawn at their own length.
        significant: (V,) to outline; the rest is grey.
        observed: (V,); the rest is slate blue.
        labels: The names of landmarks.
        marks: Landmarks that lie on the surface.
        cloud: (N, V, 3): `specimens` round these landmarks, in their `colouring`.
    """

    points: Floats
    faces: Ints
    title: str = ""
    note: str = ""
    units: str = ""
    space: str = ""
    values: Floats | None = None
    scale: Scale | None = None
    colours: Floats | None = None
    clusters: Ints | None = None
    vectors: Floats | None = None
    significant: Bools | None = None
    observed: Bools | None = None
    labels: tuple[str, ...] = ()
    marks: Landmarks | None = None
    cloud: Floats | None = None
    specimens: tuple[str, ...] = ()
    colouring: Colouring | None = None

    def coloured(self, label: str, values: Floats) -> "Scene":
        shown = values if self.observed is None else values[self.observed]
        return replace(self, values=values, scale=Scale.of(label, shown))

    def moved_outward(self, outward: Floats) -> "Scene":
        """Coloured by moves (V,) along the normals, on a scale that the significant ones span."""
        shown = outward if self.significant is None else outward[self.significant]
        most = float(np.abs(shown).max()) or 1.0
        scale = Scale(f"Inward (−) or outward (+), {self.units}", -most, most, SIGNED)
        return replace(self, values=outward, scale=scale)

    def with_arrows(self, vectors: Floats, meaning: str, when: str = "") -> "Scene":
        """Those of landmarks are magnified by a round factor, if they would be too short to see."""
        longest = float(lengths(vectors).max())
        most = f"{number_text(longest)} {self.units}"
        if len(self.faces):
            words = f"Arrows show the direction of {meaning}, and are longer where it is greater"
            return replace(self, vectors=vectors).noted(f"{words}: up to {most}.")
        factor = self.magnification(longest)
        drawn = f"magnified {factor:g} times" if factor > 1 else "to scale"
        scene = replace(self, vectors=factor * vectors)
        scene = scene.noted(f"Arrows show {meaning}, {drawn}; {when}the greatest is {most}.")
        return scene.noted("The grid bends with them, as a thin-plate spline." * bool(scene.grid))

    def magnification(self, longest: float) -> float:
        """The round factor, from 1, that makes an arrow of this length easy to see."""
        _, width, length = np.sort(np.ptp(self.points, axis=0))
        wanted = _VISIBLE_SHARE * np.sqrt(width * length)
        return round_below(max(wanted / longest, 1), range(1, 10)) if longest else 1

    def noted(self, sentence: str) -> "Scene":
        return replace(self, note=f"{self.note} {sentence}".strip())

    def paint(self, count: int, at: Callable[[Array], Floats]) -> Floats:
        """(count, 3): the colours at some places, to which `at` takes values of the vertices."""
        if self.scale and self.values is not None:
            paint = self.scale(at(self.values))
        elif self.colours is not None:
            paint = np.stack([at(part) for part in self.colours.T], axis=1)
        else:
            paint = np.tile(rgb(colours.BONE), (count, 1))
        for kept, colour in (self.significant, colours.GREYED), (self.observed, colours.UNOBSERVED):
            if kept is not None:
                paint[at(kept) < 0.5] = rgb(colour)
        return paint

    def vertex_colours(self) -> Floats:
        return self.paint(len(self.points), lambda values: values.astype(float))

    def arrow_colours(self) -> list[str]:
        """Of each landmark's arrow."""
        if self.significant is None:
            return [colours.CATEGORIES[0]] * len(self.points)
        return [colours.ALERT if each else colours.FAINT for each in self.significant]

    def landmark_colours(self) -> tuple[str, ...]:
        if self.values is not None or self.colours is not None:
            return codes(self.vertex_colours())
        fills = np.full(len(self.points), colours.INK)
        if self.significant is not None:
            fills = np.where(self.significant, colours.ALERT, colours.FAINT)
        if self.observed is not None:
            fills[~self.observed] = colours.UNOBSERVED
        return tuple(fills.tolist())

    @cached_property
    def grid(self) -> tuple[Floats, Floats] | None:
        """For flat landmarks, a grid's lines (n, 3), parted by NaN, and how `vectors` move them."""
        if self.vectors is None or len(self.faces):
            return None
        known = slice(None) if self.observed is None else self.observed
        points, vectors = self.points[known], self.vectors[known]
        if (
            np.ptp(points[:, 2])
            or vectors[:, 2].any()
            or not 2 < len(points) <= _MOST_SPLINE_POINTS
        ):
            return None
        return _bent_grid(points, vectors)

    @property
    def reach(self) -> list[Floats]:
        """The points that a view must hold."""
        tips = None if self.vectors is None or len(self.faces) else self.points + self.vectors
        bent = self.grid[0] + self.grid[1] if self.grid else None
        marks = self.marks.points if self.marks else None
        parts = (drawn_points(self.points, self.faces), tips, bent, self.cloud, marks)
        rows = (part.reshape(-1, 3) for part in parts if part is not None)
        return [part[np.isfinite(part[:, 0])] for part in rows]

    def cameras(self, *others: "Scene", upright: bool = False) -> list[Camera]:
        """The views that suit it, with room for other scenes. Landmarks need only two."""
        reach = [part for scene in (self, *others) for part in scene.reach]
        views = cameras(self.points, *reach, faces=self.faces, space=self.space, upright=upright)
        return views if len(self.faces) else views[:2]


def mesh_scene(scene: Scene, mesh: Mesh, array: str | None = None) -> Scene:
    """A bare scene with what its mesh carries: clusters, a test, a field, or an expected error.

    `array` names point data to colour by instead.
    """
    data = mesh.point_data
    observed = data["observed"].ravel() > 0 if "observed" in data else None
    scene = replace(scene, observed=None if array in ("sd", "observed") else observed)
    if array is not None:
        if array not in data:
            raise AnamodeError(
                f"it has no point data '{array}'; it has {', '.join(data) or 'none'}."
            )
        values = data[array].reshape(len(mesh.points), -1).astype(float)
        several = values.shape[1] > 1
        label = f"Length of {array}" if several else array
        scene = scene.coloured(label, lengths(values) if several else values[:, 0])
    elif np.shape(data.get("vectors", ())) == mesh.points.shape:
        scene = _field(scene, np.nan_to_num(data["vectors"].astype(float)), mesh)
    elif "residual" in data:
        scene = scene.coloured(
            f"Distance from the subject, {scene.units}", data["residual"].ravel()
        )
    elif "sd" in data and observed is not None:
        scene = replace(scene, observed=None, significant=~observed)
        scene = scene.coloured(f"Expected error, {scene.units}", data["sd"].ravel())
        return scene.noted("The grey part was observed, and the coloured part is reconstructed.")
    if scene.observed is not None and not scene.observed.all():
        return scene.noted("The slate-blue part was not observed.")
    return scene


def _field(scene: Scene, vectors: Floats, mesh: Mesh) -> Scene:
    if "labels" in mesh.cell_data:
        found, clusters = np.unique(np.r_[0, mesh.cell_data["labels"].ravel()], return_inverse=True)
        scene = replace(scene, clusters=clusters[1:]).noted(clusters_note(len(found) - 1))
    elif "p_corrected" in mesh.point_data:
        return _tested(scene, vectors, mesh.point_data["p_corrected"].ravel() <= SIGNIFICANCE)
    elif len(scene.faces):
        scene = scene.coloured(f"Distance moved, {scene.units}", lengths(vectors))
    return scene.with_arrows(vectors, "the movement")


def clusters_note(count: int) -> str:
    return (
        f"Each colour is one of {count} clusters: connected regions that move along one axis. "
        "Light grey moves too little to be in any."
    )


def _tested(scene: Scene, vectors: Floats, significant: Bools) -> Scene:
    scene, count = replace(scene, significant=significant), np.count_nonzero(significant)
    level = f"p ≤ {SIGNIFICANCE:g}, corrected for multiple comparisons"
    if not len(scene.faces):
        found = (
            f"Red marks the {count} of {len(vectors)} landmarks with"
            if count
            else "No landmark has"
        )
        return scene.noted(f"{found} a significant change ({level}).").with_arrows(
            vectors, "the change"
        )
    if not count:
        return scene.noted(f"No vertex is significant ({level}), so the whole surface is grey.")
    scene = scene.noted(
        f"The outlined regions, {count:,} of {len(vectors):,} vertices, are significant ({level}); "
        "grey is not. Pale yellow moves along the surface, or hardly at all."
    )
    scene = scene.moved_outward(np.vecdot(vectors, outward_normals(scene.points, scene.faces)))
    return scene.with_arrows(vectors * significant[:, None], "the change")


def _bent_grid(points: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """By the thin-plate spline through the landmarks; SciPy's takes longer to load than to use."""
    low, cell = points.min(axis=0), np.ptp(points, axis=0).max() / _GRID_CELLS or 1.0
    knots = (points - low)[:, :2] / cell

    def basis(places: Floats) -> Floats:
        distances = lengths(places[:, None] - knots)
        bending = distances**2 * np.log(np.where(distances > 0, distances, 1))
        return np.column_stack([bending, np.ones(len(places)), places])

    system = basis(knots)
    system = np.vstack([system, np.pad(system[:, len(knots) :].T, [(0, 0), (0, 3)])])
    weights = np.linalg.lstsq(system, np.pad(vectors, [(0, 3), (0, 0)]))[0]
    steps = (
        np.arange(_GRID_STEPS * n + 1) / _GRID_STEPS - (n - top) / 2
        for n, top in zip(np.rint(knots.max(axis=0)) + 2, knots.max(axis=0), strict=True)
    )
    grid = np.stack(np.meshgrid(*steps), axis=-1)
    lines = (*grid[::_GRID_STEPS], *grid.swapaxes(0, 1)[::_GRID_STEPS])
    places = np.vstack([part for line in lines for part in (line, [[np.nan] * 2])])
    return low + cell * np.pad(places, [(0, 0), (0, 1)]), basis(places) @ weights


def units_of(thing: object) -> str:
    """Files that state their space are in mm."""
    return "mm" if getattr(thing, "space", "") else "file units"


def round_below(value: float, digits: Sequence[int] = (1, 2, 5)) -> float:
    """The greatest of the `digits` times a power of ten that is not above it."""
    steps = np.outer(10.0 ** (np.floor(np.log10(value)) - np.arange(2)), digits)
    return float(steps[steps <= value].max())


def number_text(value: float) -> str:
    """Three digits, and a true minus sign."""
    return f"{float(f'{value:.3g}') + 0:g}".replace("-", "−")


def printable(text: str) -> str:
    """One line, without the stray bytes of a file name that is not UTF-8."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
