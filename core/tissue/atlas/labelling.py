"""The inside of the skull, its lesions and its tissues, voxel by voxel, from the fitted model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.image.lattice import blurred, spacing_of
from anamode.core.tissue.atlas import CSF, GREY, OUTSIDE, WHITE, Atlas
from anamode.core.tissue.atlas.appearance import STRAYS
from anamode.core.tissue.atlas.fitting import Fit
from anamode.core.tissue.partial_volumes import OUTLIERS, bell, partial_volumes

# The warp is uncertain by about this many mm, for this share of the prior.
MISFIT_BLUR, MISFIT_SHARE = 3.0, 0.1
# The pure intensities of grey and white matter follow the voxels within about this many mm.
LOCAL_BLUR = 20.0
# Tracers end the tissue sooner at a ventricle than in a sulcus, which is seldom wide enough to look
# like pure CSF. So CSF's intensity is taken at these shares of its distance from the cortex's.
VENTRICULAR, SULCAL = 0.8, 1.25
# The odds of a lesion: where none is near, this share of the atlas's rate; within this many mm of
# one, up to this much.
SEEDING, GROWTH_REACH, GROWTH = 0.4, 2.0, 300.0
# A lesion's edge is mixed with whatever lies beside it, so any intensities have this density there.
EDGE = 0.2


def intracranial(fit: Fit, atlas: Atlas) -> Floats:
    """The probability, on the lattice, of lying within the skull: one piece, with no holes."""
    from scipy import ndimage

    samples, outer = fit.samples, atlas.group_tissues == OUTSIDE
    inside, outside = np.array([~outer, outer], np.float32) @ (samples.priors * fit.likelihoods).T
    chances = samples.on_lattice(inside / (inside + outside + 1e-12))
    chances = blurred(chances, 2 / samples.lattice.spacing)
    pieces, _ = ndimage.label(chances > 0.5)
    largest = np.bincount(pieces.ravel(), minlength=2)[1:].argmax() + 1
    chances[(pieces != largest) & (pieces > 0)] = 0
    spaces, _ = ndimage.label(np.pad(pieces != largest, 1, constant_values=True))
    chances[spaces[1:-1, 1:-1, 1:-1] > 1] = 1
    return chances


@dataclass(frozen=True)
class Voxels:
    """The voxels to label: a `mask` in a (z, y, x) `box` of the grid of the `fit`."""

    fit: Fit
    box: tuple[slice, ...]
    mask: Bools

    def at(self, image: Floats) -> Floats:
        """(voxels,) the values of an image on the fit's lattice."""
        return self.fit.samples.lattice.enlarged(image, self.box)[self.mask]

    def shares(self, values: Floats, atlas: Atlas) -> tuple[Floats, Bools]:
        """The (3, voxels) shares of the tissues, and the lesions, which count as white matter.

        `values` (channels, voxels) are their restored intensities; NaN where missing.
        """
        fit, samples = self.fit, self.fit.samples
        members = np.equal.outer((CSF, GREY, WHITE), atlas.group_tissues) & ~atlas.group_is_free
        images = samples.on_lattice(samples.prior(members))
        # Whatever else a mask holds counts as CSF.
        images[0] = np.maximum(1 - images[1] - images[2], 0)
        # Where the meninges are thick, as at a sinus, they are CSF of any intensity.
        free = samples.prior(atlas.group_is_free & (atlas.group_tissues == CSF))
        free *= (1 - fit.stripped) / 2 * samples.smoothed(free) ** 2
        free = self.at(samples.on_lattice(free))
        near = blurred(images, MISFIT_BLUR / samples.lattice.spacing)
        # Among outliers the atlas has no say.
        images += MISFIT_SHARE * near + samples.on_lattice(fit.outliers) + 1e-6
        images /= images.sum(axis=0)
        priors = np.array([self.at(image) for image in images])

        sizes = members * samples.priors[::16].sum(axis=0) + 1e-9
        sizes /= sizes.sum(axis=1, keepdims=True)
        densities, edge = np.vstack([priors, priors[2]]), EDGE ** (1 / len(values))
        for look, channel in zip(fit.looks, values, strict=True):
            table = np.vstack([sizes @ look.densities.T, look.lesion + edge])
            densities *= table.astype(np.float32).take(look.bins(channel), axis=1)
        # Thin white matter may be misplaced cortex, so lesions start where it is deep.
        seeds = self.at(SEEDING * samples.on_lattice(samples.lesion_rate(atlas)) * near[2] ** 4)
        rivals = densities[:3].sum(axis=0) + free + np.float32(STRAYS / 2)
        lesions = self._lesions(densities[3] / rivals, seeds)

        strays = np.full(priors.shape, OUTLIERS, np.float32)
        strays[0] += free
        # Cortex lies between CSF and white matter, so those two mix only where there is none.
        contact = [[2, 2, 2 * np.square(np.square(1 - priors[1]))], [0, 2, 2], [0, 0, 2]]
        # Further images have been resampled and blurred, so the first alone draws the boundaries.
        scale = np.float32(1 / fit.looks[0].deviation)
        centres = np.array([[self.at(scale * field)] for field in _centres(fit, atlas)])
        shares = partial_volumes(scale * values[:1], centres, priors, contact, strays)
        # The sulci's intensity lies beyond CSF's own, which must still come out pure.
        shares[1:] *= np.minimum(2 - 2 * shares[0], 1)
        shares[0] = 1 - shares[1] - shares[2]
        shares[:, lesions] = [[0], [0], [1]]
        return shares, lesions

    def _lesions(self, evidence: Floats, seeds: Floats) -> Bools:
        """Mean-field steps on a Markov field, in which a lesion spreads to its faint edge.

        `evidence` (voxels,) is the likelihood ratio, and `seeds` the prior odds to start from.
        Real densities have longer tails than the model's, so a seed counts half of its evidence.
        """
        spacing = spacing_of(self.fit.samples.lattice.affine)
        steps = np.indices((5, 5, 5)).reshape(3, -1).T - 2
        steps = steps[np.linalg.norm(steps * spacing, axis=1) <= GROWTH_REACH * 1.01]
        _, rows, columns = self.mask.shape
        places, odds = np.flatnonzero(self.mask), seeds * np.sqrt(evidence)
        for _ in range(2):
            likely = np.flatnonzero(odds > 0.02)
            chances = odds[likely] / (1 + odds[likely]) / len(steps)
            near, sources = np.zeros(self.mask.size, np.float32), places[likely]
            for jump in steps @ (rows * columns, columns, 1):
                near[(sources + jump) % len(near)] += chances
            odds = near[places]
            odds *= GROWTH * odds * odds * evidence
        return odds > 1


def _centres(fit: Fit, atlas: Atlas) -> Iterator[Floats]:
    """Each tissue's pure intensity in the first image, on the fit's lattice.

    It is that of the groups that the atlas expects there. Those of grey and white matter then move
    towards the nearest mode of the voxels nearby.
    """
    samples, look, spacing = fit.samples, fit.looks[0], fit.samples.lattice.spacing
    tissues, (csf, grey, white) = atlas.group_tissues, look.centres[atlas.pure_groups].tolist()
    sulcal, ventricular = (grey + share * (csf - grey) for share in (SULCAL, VENTRICULAR))
    folded = np.isin(atlas.group_names, ("cortex", "cerebellar cortex"))
    walls = (tissues == GREY) | np.isin(atlas.group_names, ("ventricles", "choroid plexus"))
    for members, centres, usual, steps in (
        (walls, np.where(folded, sulcal, ventricular), sulcal, 0),
        (tissues == GREY, look.centres, grey, 3),
        (tissues == WHITE, look.centres, white, 3),
    ):
        sums = samples.prior(np.array([members, (centres - usual) * members]))
        sure, sums = np.square(np.square(sums[0])), samples.on_lattice(sums)
        sums += MISFIT_SHARE * blurred(sums, MISFIT_BLUR / spacing)
        field = sums[1] / (sums[0] + 1e-3) + usual
        for _ in range(steps):
            residuals = samples.values[0] - field.ravel()[samples.places]
            weights = np.nan_to_num(sure * bell(np.square(residuals / look.deviation)))
            sums = samples.on_lattice(np.array([weights, weights * np.nan_to_num(residuals)]))
            sums = blurred(sums, LOCAL_BLUR / spacing)
            field += sums[1] / (sums[0] + weights.mean() / 10 + 1e-12)
        yield field
