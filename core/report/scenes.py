"""What a picture or a page shows of one shape, whatever draws it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from anamode.core.arrays import Array, Bools, Floats, Ints
from anamode.core.errors import AnamodeError
from anamode.core.mesh import Mesh, centroid, enclosed_volume, lengths, vertex_normals
from anamode.core.report import colours
from anamode.core.report.canvas import number_text
from anamode.core.report.colours import SIGNED, Colouring, Scale, codes, rgb
from anamode.core.shape.landmarks import Landmarks
from anamode.core.shape.settings import SIGNIFICANCE

# Landmarks' displacements are magnified until the longest is about this share of their extent.
_VISIBLE_SHARE = 0.12
_FADING = 0.7


@dataclass(frozen=True)
class Scene:
    """A surface, or with no `faces` a set of landmarks.

    Attributes:
        values: (V,) to colour by `scale`.
        colours: (V, 3) instead of values.
        clusters: (F,) from 1, and 0 for unassigned, instead of either.
        vectors: (V, 3), for arrows. Those of landmarks are drawn at their true length.
        significant: (V,); the rest is greyed.
        observed: (V,); the rest is slate blue.
        labels: The names of landmarks.
        marks: Landmarks that lie on the surface.
        cloud: (N, V, 3): `specimens` round these landmarks, in their `colouring`.
    """

    points: Floats
    faces: Ints
    title: str = ""
    note: str = ""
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
        if self.significant is not None:
            paint += (rgb(colours.GREYED) - paint) * (
                np.float32(_FADING) * (at(self.significant) < 0.5)
            )[:, None]
        if self.observed is not None:
            paint[at(self.observed) < 0.5] = rgb(colours.UNOBSERVED)
        return paint

    def vertex_colours(self) -> Floats:
        return self.paint(len(self.points), lambda values: values.astype(float))

    def landmark_colours(self) -> tuple[str, ...]:
        if self.values is not None:
            return codes(self.vertex_colours())
        fills = np.full(len(self.points), "#ffffff" if self.vectors is not None else colours.INK)
        if self.significant is not None:
            fills[self.significant] = colours.ALERT
        if self.observed is not None:
            fills[~self.observed] = colours.UNOBSERVED
        return tuple(fills.tolist())

    @property
    def reach(self) -> list[Floats]:
        """The points that a view must hold besides the scene's own."""
        tips = None if self.vectors is None or len(self.faces) else self.points + self.vectors
        parts = (tips, self.cloud, self.marks.points if self.marks else None)
        rows = (part.reshape(-1, 3) for part in parts if part is not None)
        return [part[np.isfinite(part[:, 0])] for part in rows]


def mesh_scene(mesh: Mesh, title: str, array: str | None = None) -> Scene:
    """A mesh by what it carries: clusters, a test's result, a field, or a reconstruction's error.

    `array` names point data to colour by instead.
    """
    data = mesh.point_data
    observed = data["observed"].ravel() > 0 if "observed" in data else None
    scene = Scene(mesh.points, mesh.faces, title, observed=observed)
    if array is not None:
        if array not in data:
            raise AnamodeError(
                f"it has no point data '{array}'; it has {', '.join(data) or 'none'}."
            )
        values = data[array].reshape(len(mesh.points), -1).astype(float)
        scene = replace(scene, observed=None if array in ("sd", "observed") else observed)
        scene = scene.coloured(array, values[:, 0] if values.shape[1] == 1 else lengths(values))
    elif np.shape(data.get("vectors", ())) == mesh.points.shape:
        scene = _field(scene, np.nan_to_num(data["vectors"].astype(float)), mesh)
    elif "sd" in data and observed is not None:
        scene = replace(scene, observed=None, significant=~observed)
        scene = scene.coloured("Expected error", data["sd"].ravel())
        return scene.noted("The greyed part was observed, and the rest is reconstructed.")
    if scene.observed is not None and not scene.observed.all():
        return scene.noted("The slate-blue part was not observed.")
    return scene


def _field(scene: Scene, vectors: Floats, mesh: Mesh) -> Scene:
    scene = replace(scene, vectors=vectors)
    longest = f"The longest vector is {number_text(lengths(vectors).max())}."
    if "labels" in mesh.cell_data:
        found, clusters = np.unique(np.r_[0, mesh.cell_data["labels"].ravel()], return_inverse=True)
        note = f"{len(found) - 1} clusters, in arbitrary colours; light grey is unassigned."
        return replace(scene, clusters=clusters[1:]).noted(f"{note} {longest}")
    if "p_corrected" in mesh.point_data:
        significant = mesh.point_data["p_corrected"].ravel() <= SIGNIFICANCE
        scene = replace(scene, significant=significant).noted(_significance(significant, scene))
    if not len(scene.faces):
        factor = magnification(scene.points, vectors)
        drawn = f"Arrows are magnified {factor:g} times." if factor > 1 else "Arrows are to scale."
        return replace(scene, vectors=factor * vectors).noted(f"{longest} {drawn}")
    has_arrows = scene.significant is None or scene.significant.any()
    scene = scene.noted(longest + " Arrows show direction and relative length." * bool(has_arrows))
    if scene.significant is None:
        return scene.coloured("Length of the vector", lengths(vectors))
    return moved_outward(scene, vectors)


def _significance(significant: Bools, scene: Scene) -> str:
    level, count = f"at corrected p ≤ {SIGNIFICANCE:g}", np.count_nonzero(significant)
    if not count:
        return f"Nothing is significant {level}."
    if not len(scene.faces):
        return f"Red marks the {count} of {len(significant)} points that are significant {level}."
    return (
        f"{count:,} of {len(significant):,} vertices are significant {level}; the rest is greyed."
    )


def moved_outward(scene: Scene, vectors: Floats) -> Scene:
    """Coloured by the part of `vectors` (V, 3) that is normal to the surface."""
    sign = -1 if enclosed_volume(scene.points, scene.faces) < 0 else 1
    outward = sign * (vectors * vertex_normals(scene.points, scene.faces)).sum(axis=1)
    most = float(np.abs(outward).max()) or 1.0
    return replace(scene, values=outward, scale=Scale("Inward or outward", -most, most, SIGNED))


def magnification(points: Floats, vectors: Floats) -> float:
    """The round factor, from 1, that makes landmarks' displacements visible."""
    wanted = 2 * _VISIBLE_SHARE * lengths(points - centroid(points)).max()
    factors = np.outer(10.0 ** np.arange(4), [1, 2, 5]).ravel()
    return float(max(factors[factors * lengths(vectors).max() <= wanted], default=1))
