"""Remake the shipped atlas from SAMSEG's: python make_atlas.py OUTPUT.npz

It needs the wheel `samseg==0.4a0`, in an environment of its own; `make atlas` sees to that.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

FOLDER = "atlas/20Subjects_smoothing2_down2_smoothingForAffine2"
# The mesh lies on the 1 mm grid of its template. Every second voxel is kept, from the second on,
# since the outermost ones lie on the mesh's boundary.
SHAPE = [181, 217, 181]
AFFINE = np.array([[-2, 0, 0, 89], [0, 2, 0, -125], [0, 0, 2, -71], [0, 0, 0, 1.0]])
# Each group of structures has one intensity: its tissue, and their FreeSurfer numbers.
GROUPS = {
    "background": (0, [0]),
    "skull": (0, [165]),
    "soft tissue": (0, [258, 259]),
    "outer CSF": (1, [24, 72]),
    "meninges": (1, [30]),
    "ventricles": (1, [4, 43, 5, 44, 14, 15]),
    "choroid plexus": (1, [31, 63]),
    "cortex": (2, [3, 42]),
    "cerebellar cortex": (2, [8, 47]),
    "medial temporal": (2, [17, 53, 18, 54]),
    "caudate": (2, [11, 50, 26, 58]),
    "putamen": (2, [12, 51, 80]),
    "pallidum": (2, [13, 52]),
    "thalamus": (2, [10, 49]),
    "ventral diencephalon": (2, [28, 60]),
    "white matter": (3, [2, 41]),
    "lesions": (3, [77]),
    "hindbrain white matter": (3, [7, 46, 16, 85]),
}
# Classes that one scan cannot delimit are reported as part of what surrounds them, on the left and
# on the right: choroid plexus, vessels, the cavum, and hypointensities of the nuclei.
PARTS = {31: (4, 4), 63: (43, 43), 30: (24, 24), 72: (24, 24), 80: (12, 51)}
# The dura and its sinuses run between these: each hemisphere, the hindbrain, and the skull.
COMPARTMENTS = ([2, 3, 4, 17, 18], [41, 42, 43, 53, 54], [7, 8, 16, 46, 47], [0, 165, 258, 259])
DURA_REACH, TENTORIUM_REACH = 2.0, 0.75  # voxels
TENTORIUM_SHARE = 0.7


def rasterised():
    """The 2 mm probabilities and the names, by FreeSurfer's numbers; and the lesions' map."""
    import samseg

    folder = Path(samseg.__file__).parent / FOLDER
    collection = samseg.gems.KvlMeshCollection()
    collection.read(str(folder / "atlas_level2.txt.gz"))
    mesh = collection.reference_mesh
    with np.load(folder.parent / "Lesion_Components/lesion_alphas.npz") as archive:
        mesh.alphas = np.c_[mesh.alphas, archive["lesion_alphas_level_2"]].astype(np.float32)
    images = mesh.rasterize(SHAPE, -1)[1::2, 1::2, 1::2] / 65535
    rows = [line.split() for line in (folder / "compressionLookupTable.txt").open()]
    shares = {int(row[0]): images[..., int(row[1])] for row in rows}
    return shares, {int(row[0]): row[2] for row in rows}, images[..., -1]


def add_meninges(shares):
    """SAMSEG's CSF takes in the dura and the sinuses. Move them to the class of vessels, 30."""

    def nearness(groups, reach):
        sums = np.array([gaussian_filter(sum(shares[n] for n in group), reach) for group in groups])
        return sums / (sums.sum(axis=0) + 1e-6)

    # SAMSEG's cortex meets its cerebellum with no tentorium between them.
    above, below = nearness(([3, 42], [8, 47]), TENTORIUM_REACH)
    for number in (3, 42, 8, 47):
        moved = shares[number] * TENTORIUM_SHARE * 4 * above * below
        shares[number], shares[24] = shares[number] - moved, shares[24] + moved
    # The chance that two places nearby lie in different compartments.
    near = nearness(COMPARTMENTS, DURA_REACH)
    dura = shares[24] * np.minimum(2 * (near * (1 - near)).sum(axis=0), 1)
    shares[24], shares[30] = shares[24] - dura, shares[30] + shares.pop(62) + dura


def add_lesions(shares, lesions, left):
    """Make 77 the share of the white matter that SAMSEG's map of lesions gives."""
    for number, side in ((2, left), (41, ~left)):
        shares[number] = shares[number] + shares[77] * side
    shares[77] = (shares[2] + shares[41]) * lesions
    for number in (2, 41):
        shares[number] *= 1 - lesions


def write_atlas(path, shares, names, lesions):
    left = (AFFINE[0, 0] * np.arange(len(lesions)) + AFFINE[0, 3] < 0)[:, None, None]
    add_meninges(shares)
    add_lesions(shares, lesions, left)
    names[24] = "Extra-Ventricular-CSF"
    classes = []
    for group, (tissue, numbers) in GROUPS.items():
        for number in numbers:
            image = np.rint(255 * shares[number]).astype(np.uint8)
            sides = PARTS.get(number, (number, number))
            parts = [image] if sides[0] == sides[1] else [image * left, image * ~left]
            for part, label in zip(parts, sides, strict=False):
                classes.append((part, label, names[label], tissue, group))
    keys = ("probabilities", "labels", "names", "tissues", "groups")
    arrays = {
        key: np.array(column) for key, column in zip(keys, zip(*classes, strict=True), strict=True)
    }
    np.savez_compressed(path, kind="atlas", format=1, affine=AFFINE, **arrays)


if __name__ == "__main__":
    write_atlas(sys.argv[1], *rasterised())
