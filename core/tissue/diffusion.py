"""The spatial step: each voxel is drawn towards those of its neighbours that could be its tissue.

This is Perona and Malik's diffusion, which descends the energy of a Markov field with a robust
penalty on neighbours' differences. It acts on intensities, not labels, so partial volumes survive.
"""

import numpy as np

from anamode.core.arrays import Bools, Floats
from anamode.core.resources import blocks, thread_map
from anamode.core.tissue.region import Region

# Neighbours that differ by more than this many noise deviations are taken to be across an edge.
EDGE_IN_NOISE = 2.5
# Diffusion time in voxels squared at 1 mm, for each unit of noise over contrast. It is the best
# time, within 0.001 of overlap, on simulated scans with 2% to 9% noise at 1 and 2 mm.
TIME_PER_NOISE = 1.1
# An explicit step is stable up to 1 / (2 * axes).
STABLE_SUM_OF_RATES = 0.525
LEAST_STEPS, MOST_STEPS = 2, 4
# Unmeasured voxels are given this value in edge units, so that nothing flows to or from them.
FAR = 1e12
BLOCK_VOXELS = 1 << 16


def diffuse(
    image: Floats, measured: Bools, region: Region, noise: float, contrast: float
) -> Floats:
    """Smooth a cropped image, which is overwritten. The result is valid where `measured`.

    Args:
        image: Bias-corrected intensities.
        measured: The voxels that take part.
        region: Gives the neighbours and their distances.
        noise: The noise's standard deviation.
        contrast: The typical difference between neighbouring tissues.
    """
    steps = np.array(region.steps)
    used = steps > 0
    distances = np.maximum(region.spacing * steps, 1)[used]
    # A voxel's neighbours say less about it the farther away they are.
    times = TIME_PER_NOISE * noise / contrast / distances
    needed = int(np.ceil(times.sum() / STABLE_SUM_OF_RATES - 0.25))
    count = min(max(needed, LEAST_STEPS), MOST_STEPS)
    rates = (times / max(count, times.sum() / STABLE_SUM_OF_RATES)).tolist()
    strides = np.array(region.strides)[used]
    schedule = [strides * steps[used]] * count
    if steps.max() > 1:
        schedule[0] = strides

    edge = np.float32(EDGE_IN_NOISE * noise)
    image /= edge
    np.copyto(image, np.float32(FAR), where=~measured)
    current, following = image.ravel(), np.full(image.size, FAR, np.float32)
    for jumps in schedule:
        _step(current, following, jumps.tolist(), rates)
        current, following = following, current
    np.copyto(current, np.float32(0), where=~measured.ravel())
    current *= edge
    return current.reshape(image.shape)


def _step(source: Floats, target: Floats, jumps: list[int], rates: list[float]) -> None:
    margin = max(jumps)

    def update(block: slice) -> None:
        start, stop = block.start + margin, block.stop + margin
        total = target[start:stop]
        total[:] = source[start:stop]
        for jump, rate in zip(jumps, rates, strict=True):
            if jump < stop - start:
                flow = _flow(source[start : stop + jump], source[start - jump : stop], rate)
                total += flow[jump:]
                total -= flow[:-jump]
            else:
                total += _flow(source[start + jump : stop + jump], source[start:stop], rate)
                total += _flow(source[start - jump : stop - jump], source[start:stop], rate)

    thread_map(update, blocks(len(source) - 2 * margin, BLOCK_VOXELS))


def _flow(there: Floats, here: Floats, rate: float) -> Floats:
    """rate * d / (1 + d^2) for the differences d."""
    flow = there - here
    resistance = np.square(flow)
    resistance += 1
    flow /= resistance
    flow *= rate
    return flow
