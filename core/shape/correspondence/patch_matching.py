"""Refine a landmark by matching the relief around it, which is finer than a warp can follow.

Each surface's normals are spread on a small grid, and the two grids are compared at every shift
by a windowed correlation. The landmark moves by the mean shift under that score, so it finds a
suture or a crest, and stays where it is on smooth bone. Lengths are in template sizes.
"""

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from anamode.core.arrays import Floats
from anamode.core.mesh import area_vectors, lengths, sum_by, unit
from anamode.core.mesh.cleaning import Surface
from anamode.core.mesh.sampling import interpolate, scatter

# A cell is 0.12 mm on a mouse's skull. The blur and the window are Gaussian deviations.
CELL, CELLS = 0.0033, 32
BLUR, WINDOW = 0.004, 0.016
POINTS_PER_CELL = 2
# Surface that faces away from the landmark's by more than this cosine is the back of a wall.
BACK_OF_WALL = -0.3
# The deviation of the shift before the relief is seen, and the gain in correlation that makes a
# shift e times as likely.
SHIFT_DEVIATION, TEMPERATURE = 0.012, 0.025

_GRID = (CELLS,) * 3
_AXES = (-3, -2, -1)


class Relief:
    """Dense, oriented points on a surface."""

    def __init__(self, surface: Surface) -> None:
        vectors = area_vectors(surface.points, surface.faces)
        areas = lengths(vectors)
        count = int(POINTS_PER_CELL * areas.sum() / CELL**2)
        chosen, weights = scatter(areas, count, np.random.default_rng(0))
        self._normals = unit(vectors)[chosen]
        points = interpolate(surface.points, surface.faces[chosen], weights)
        self._tree = KDTree(points, leafsize=64, balanced_tree=False)

    def around(self, centre: Floats) -> tuple[Floats, Floats]:
        """The (n, 3) offsets and normals of the points near a centre."""
        near = np.array(self._tree.query_ball_point(centre, CELL * CELLS / 2, p=np.inf), int)
        return self._tree.data[near] - centre, self._normals[near]


def refine(
    template: Relief, landmark: Floats, jacobian: Floats, subject: Relief, guess: Floats
) -> Floats:
    """Improve the `guess` (3,) at a template's `landmark`, where the warp has this (3, 3) slope."""
    offsets, normals = template.around(landmark)
    facing = unit(np.exp(-((lengths(offsets) / CELL) ** 2) / 2) @ normals)
    fixed = _field(offsets @ jacobian, normals, facing)
    moving = _field(*subject.around(guess), facing)

    shifts = np.stack(np.meshgrid(*[fft.fftfreq(CELLS) * CELLS * CELL] * 3, indexing="ij"), axis=-1)
    squares = np.vecdot(shifts, shifts).astype(np.float32)
    window = np.exp(-squares / (2 * WINDOW**2))
    products = _correlate(fixed * window, moving)
    energies = (fixed**2 * window).sum() + _correlate(window[None], (moving**2).sum(axis=0)[None])
    scores = 2 * products / np.maximum(energies, 1e-6) / TEMPERATURE - squares / (
        2 * SHIFT_DEVIATION**2
    )
    odds = np.exp(scores - scores.max())
    return np.asarray(guess + np.tensordot(odds / odds.sum(), shifts, axes=3))


def _field(offsets: Floats, normals: Floats, facing: Floats) -> Floats:
    """(3, CELLS, CELLS, CELLS): the blurred sum of the normals, with the origin in cell zero."""
    cells = np.rint(offsets / CELL).astype(int)
    kept = (normals @ facing > BACK_OF_WALL) & (np.abs(cells) < CELLS // 2).all(axis=1)
    flat = np.ravel_multi_index(tuple(cells[kept].T), _GRID, mode="wrap")
    sums = sum_by(flat, normals[kept], CELLS**3).T.reshape(3, *_GRID).astype(np.float32)
    return np.asarray(gaussian_filter(sums, BLUR / CELL, mode="wrap", axes=_AXES, truncate=3))


def _correlate(fixed: Floats, moving: Floats) -> Floats:
    """The sum over channels and cells of fixed(x) moving(x + shift), for every shift."""
    spectrum = fft.rfftn(fixed, axes=_AXES).conj() * fft.rfftn(moving, axes=_AXES)
    return np.asarray(fft.irfftn(spectrum.sum(axis=0), _GRID))
