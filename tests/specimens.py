"""Simulated specimens whose classes are known, for the tests and the accuracy tables."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

from anamode.core.phantom.brain import smooth_field

# Defaults were chosen on the first four kinds, with seeds under 300.
KINDS = ("blobs", "layers", "inclusions", "shells", "grains", "fibres")


@dataclass(frozen=True)
class Specimen:
    """Scanned `images`, the `truth` from 1, and the `ideal` labels: each voxel of the image without
    noise or field, given to the nearest true intensity."""

    images: list[np.ndarray]
    truth: np.ndarray
    ideal: np.ndarray
    levels: np.ndarray

    def worst_dice(self, labels):
        """The lowest Dice of any class, under the best pairing of labels with classes."""
        from scipy.optimize import linear_sum_assignment

        size, inside = len(self.levels) + 1, self.truth > 0
        table = np.bincount(self.truth[inside] * size + labels[inside], minlength=size**2)
        table = table.reshape(size, size)[1:, 1:]
        dice = 2 * table / (table.sum(axis=0) + table.sum(axis=1)[:, None])
        return dice[linear_sum_assignment(dice, maximize=True)].min()

    def shortfall(self, labels):
        return self.worst_dice(self.ideal) - self.worst_dice(labels)


def specimen(kind, shares, levels, noise=8, field=20, blur=0.7, grain=4, side=96, seed=0):
    """A ball whose classes fill these `shares`, at these (classes, channels) `levels`."""
    rng, levels = np.random.default_rng(seed), np.reshape(levels, (len(shares), -1))
    places = np.indices((side,) * 3, np.float32) - (side - 1) / 2
    mask = np.linalg.norm(places, axis=0) < side / 2 - 1
    classes = _arranged(kind, np.divide(shares, np.sum(shares)), places, mask, grain, rng)
    clean = [ndimage.gaussian_filter(c.astype(np.float32)[classes], blur) for c in levels.T]
    distances = np.square(np.array([c[mask] for c in clean]).T[:, None] - levels).sum(axis=2)
    ideal, images = np.zeros(mask.shape, int), []
    ideal[mask] = distances.argmin(axis=1) + 1
    for channel in clean:
        gains = smooth_field(mask, mask, np.ones(3), field / 100, rng)
        image = np.zeros(mask.shape, np.float32)
        image[mask] = channel[mask] * gains + rng.normal(0, noise, gains.shape)
        images.append(image)
    return Specimen(images, (classes + 1) * mask, ideal, levels)


def random_specimen(seed, kinds=KINDS, side=96):
    """Two to six classes, down to 0.5%, in one or two channels. Also returns its description."""
    rng = np.random.default_rng([seed, 1])
    classes, channels = rng.integers(2, 7), rng.integers(1, 3)
    shares = np.maximum(rng.dirichlet(np.full(classes, 0.7)), 0.01)
    if rng.random() < 0.5:
        shares[shares.argmin()] = 0.005
    shares[shares.argmax()] += 1 - shares.sum()
    if channels == 1:
        gaps = np.full(classes, 60) if rng.random() < 0.5 else rng.uniform(45, 110, classes)
        levels = rng.permutation(np.cumsum(gaps))[:, None]
    else:  # places on a grid, so that neither channel need tell all the classes apart
        steps = rng.integers(2 + (classes > 4), classes + 1)
        while True:
            levels = 60 + 60 * np.transpose(np.divmod(rng.permutation(steps**2)[:classes], steps))
            if np.ptp(levels, axis=0).all():
                break
    options = {
        "kind": str(rng.choice(kinds)),
        "shares": shares,
        "levels": levels + rng.integers(50),
        "noise": rng.choice([4, 8, 8, 11]),
        "field": rng.choice([0, 20, 20, 30]),
        "blur": rng.choice([0.5, 0.7, 0.7, 1]),
        "grain": rng.choice([2.5, 4, 6]),
    }
    return specimen(**options, side=side, seed=seed), options


def _arranged(kind, shares, places, mask, grain, rng):
    """The class of each voxel, from 0. Each class takes the highest scores that are still free."""

    def smooth(deviations=grain):
        return ndimage.gaussian_filter(rng.standard_normal(mask.shape, np.float32), deviations)

    def nearest_of(count):
        seeds = spatial.KDTree(rng.uniform(places.min(), places.max(), (count, 3)))
        return (a.reshape(mask.shape) for a in seeds.query(places.reshape(3, -1).T))

    if kind in ("layers", "shells"):
        tilted = np.tensordot(rng.normal(size=3), places, 1)
        scores = tilted if kind == "layers" else np.linalg.norm(places, axis=0)
        return np.digitize(scores, np.quantile(scores[mask], np.cumsum(shares)[:-1]))
    if kind == "grains":
        _, grains = nearest_of(int(mask.size / (3 * grain) ** 3))
        scores = rng.permutation(grains.max() + 1)[grains] + places[0] / len(mask)
        return np.digitize(scores, np.quantile(scores[mask], np.cumsum(shares)[:-1]))
    *smaller, largest = np.argsort(shares, kind="stable")
    classes, free = np.full(mask.shape, largest), np.ones(mask.shape, bool)
    for number in smaller:
        if kind == "inclusions":
            scores = -next(nearest_of(2 + int(shares[number] * mask.size / (2.5 * grain) ** 3)))
        else:
            scores = smooth() if kind == "blobs" else smooth((grain * 0.7, grain * 0.7, 5 * grain))
        cut = np.sort(scores[free & mask])[-round(shares[number] * mask.sum())]
        classes[free & (scores >= cut)] = number
        free &= scores < cut
    return classes
