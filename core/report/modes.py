"""What is shown of a shape model: its modes, its variance and its subjects' scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import and_, or_
from typing import TYPE_CHECKING

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.mesh import lengths, outward_normals
from anamode.core.report.colours import BONE, Colouring, Scale, cluster_colours, codes, rgb
from anamode.core.report.scenes import Scene, number_text
from anamode.core.shape.description import ModeDescription, describe_modes
from anamode.core.shape.model import ShapeModel

if TYPE_CHECKING:
    from anamode.core.shape.clustering.study import ModelStudy
    from anamode.core.shape.statistics.evaluation import Evaluation

_METHODS = {"pca": "Principal components", "pfa": "Principal factors", "local": "Local modes"}
_ALIGNMENTS = {"rigid": "position and rotation", "similarity": "position, rotation and size"}
# Local modes share a place, and so a colour, if their regions overlap this much (Jaccard's index).
_ONE_PLACE = 0.4
_SHARPNESS = 12  # of the borders between places


@dataclass(frozen=True)
class Scores:
    """Subjects' `values` (N, L), in standard deviations, of which `modes` are asked for."""

    title: str
    subjects: Sequence[str]
    values: Floats
    modes: Sequence[int]
    colouring: Colouring
    note = "Each dot is a subject, and its scores are in standard deviations (SD) from the mean."

    @property
    def pair(self) -> list[int]:
        """The two modes to plot, from 1; or the only one."""
        return [*dict.fromkeys([*self.modes, *range(1, self.values.shape[1] + 1)])][:2]


@dataclass(frozen=True)
class Place:
    """Local `modes` that move one region, of which each vertex has `shares` (V,) from 0 to 1."""

    modes: list[ModeDescription]
    shares: Floats
    colour: str


@dataclass(frozen=True)
class Modes:
    """A model, at ± `sd` standard deviations. `chosen` says that the user named its `numbers`."""

    title: str
    model: ShapeModel
    chosen: bool
    sd: float
    units: str
    scores: Scores

    @property
    def numbers(self) -> Sequence[int]:
        return self.scores.modes

    @property
    def note(self) -> str:
        model, count = self.model, len(self.model.modes)
        rotation = f", rotated by {model.rotation}" * (model.rotation != "none")
        aligned = f", aligned in {_ALIGNMENTS[model.align]}" if model.align in _ALIGNMENTS else ""
        return (
            f"{_METHODS[model.method]} of {len(model.subjects)} subjects{aligned}{rotation}: "
            f"{count} mode{'s' * (count > 1)}, with {model.explained.sum():.1%} of the variance."
        ) + " Parts that too few subjects have are left out." * (model.observed is not None)

    @cached_property
    def descriptions(self) -> list[ModeDescription]:
        """Of every mode of a local model; none of any other."""
        return describe_modes(self.model, self.units) if self.model.method == "local" else []

    @cached_property
    def places(self) -> list[Place]:
        """Of the local modes that are asked for, or of all. Each joins the place most like it."""
        groups: list[list[ModeDescription]] = []
        for mode in self.described:
            if mode.is_size:
                continue
            both, either = (
                [op(mode.region, g[0].region).sum() for g in groups] for op in (and_, or_)
            )
            overlaps = np.divide(both, either)
            if overlaps.max(initial=0) >= _ONE_PLACE:
                groups[overlaps.argmax()].append(mode)
            else:
                groups.append([mode])
        # Each vertex goes to the place in which it moves most, beside that place's peak.
        moves = lengths(self.model.modes)
        moves /= moves.max(axis=1, keepdims=True).clip(1e-30)
        claims = [moves[[m.number - 1 for m in g]].mean(axis=0) ** _SHARPNESS for g in groups]
        total, colours = 0.5**_SHARPNESS + sum(claims), codes(cluster_colours(len(groups))[1:])
        return [Place(g, c / total, ink) for g, c, ink in zip(groups, claims, colours, strict=True)]

    @property
    def described(self) -> list[ModeDescription]:
        return [
            mode for mode in self.descriptions if mode.number in self.numbers or not self.chosen
        ]

    @cached_property
    def magnification(self) -> float:
        """Of the arrows of `overview`, which must stay near a surface, but not near a dot."""
        longest = max((mode.movement for place in self.places for mode in place.modes), default=0)
        return self.mean.magnification(longest * (1.1 if len(self.mean.faces) else 0.6))

    def tips(self) -> Scene:
        """Where the arrows of `overview` end; on a surface, about half of one lies over it."""
        points, surface, ends = self.mean.points, len(self.mean.faces), [self.mean.reach[0]]
        for mode in (mode for place in self.places for mode in place.modes):
            moves = self.magnification * self.model.mode(mode.number)
            ends.append((points + moves / 2)[[mode.peak]] if surface else points + moves)
        return Scene(np.vstack(ends), self.mean.faces[:0])

    def overview(self) -> Scene:
        """The mean, with each place in its colour, which fades out where it moves half as far."""
        rest = 1 - sum(place.shares for place in self.places) + np.zeros(len(self.mean.points))
        tints = (p.shares[:, None] * (0.8 * rgb(p.colour) + 0.2 * 255) for p in self.places)
        times = f"magnified {self.magnification:g} times" if self.magnification > 1 else "to scale"
        note = (
            "Each colour is a region, and each numbered arrow is a mode: how that region moves for "
            f"one SD, {times}."
        )
        colours = sum(tints, rest[:, None] * rgb(BONE))
        return replace(self.mean, title="All the modes", note=note, colours=colours)

    @cached_property
    def mean(self) -> Scene:
        """Vertices outside the model stay still as the rest moves, so they have no triangles."""
        model = self.model
        faces = model.faces[model.used[model.faces].all(axis=1)]
        scene = Scene(model.mean, faces, units=self.units, space=model.anatomical_space)
        return replace(scene, observed=None if len(faces) else model.observed, labels=model.labels)

    @cached_property
    def normals(self) -> Floats:
        return outward_normals(self.mean.points, self.mean.faces)

    def mode(self, number: int, sign: int = 1) -> Scene:
        """The mean, with what a mode does to it at `sign` times `sd`."""
        moves = sign * self.sd * self.model.mode(number)
        share = f"{self.model.explained[number - 1]:.1%} of the variance"
        title = f"Mode {number}{' adds' if self.descriptions else ':'} {share}"
        note = self.descriptions[number - 1].sentence if self.descriptions else ""
        scene = replace(self.mean, title=title, note=note)
        if not len(scene.faces):
            return scene.with_arrows(moves, "the move from the mean (dots)", f"at {self.sd:g} SD ")
        most = f"{number_text(lengths(moves).max())} {self.units}"
        scene = scene.noted(f"At {self.sd:g} SD, the greatest move from the mean is {most}.")
        for place in self.places:
            if number in [mode.number for mode in place.modes]:
                label, ramp = f"Distance moved, {self.units}", (BONE, place.colour)
                scale = Scale(label, 0, float(lengths(moves).max()) or 1.0, ramp)
                return replace(scene, values=lengths(moves), scale=scale)
        return scene.moved_outward(np.vecdot(moves, self.normals))

    def moved(self, number: int, sign: int) -> Scene:
        """As `mode`, with a surface where that puts it. Landmarks stay, and have arrows."""
        scene, moves = self.mode(number, sign), sign * self.sd * self.model.mode(number)
        return replace(scene, points=scene.points + moves) if len(scene.faces) else scene


@dataclass(frozen=True)
class Compared:
    """The fields and clusters of several models, whose `studies` are by name."""

    title: str
    note: str
    studies: "Mapping[str, ModelStudy]"


@dataclass(frozen=True)
class Curves:
    """A model's quality: each of the `panels` has a title, a label and (modes, samples) values."""

    title: str
    panels: Sequence[tuple[str, str, Floats]]
    note = (
        "Generalisation is the error on a subject that was left out of the model. Specificity is "
        "the distance from a random shape of the model to the nearest subject. Both are RMS "
        "distances between vertices, and lower is better. Bands are one SD either side of the mean."
    )

    @classmethod
    def of(cls, title: str, quality: "Evaluation", units: str) -> "Curves":
        panels = [
            ("Compactness", "Variance explained, %", 100 * quality.compactness[:, None]),
            ("Generalisation", f"Error, {units}", quality.generalisation),
            ("Specificity", f"Distance, {units}", quality.specificity),
        ]
        return cls(title or "The model's quality, by its number of modes", panels)
