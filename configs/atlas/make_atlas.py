"""Remake the shipped atlas from SAMSEG's: python make_atlas.py OUTPUT.npz

It needs the wheel `samseg==0.4a0`, in an environment of its own; `make atlas` sees to that.
"""

import sys
from pathlib import Path

import numpy as np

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
    "outer CSF": (1, [24, 30, 62, 72]),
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
    "white matter": (3, [2, 41, 77]),
    "hindbrain white matter": (3, [7, 46, 16, 85]),
}
# Classes that one scan cannot delimit are reported as part of what surrounds them, on the left and
# on the right: choroid plexus, vessels, the cavum, and hypointensities.
PARTS = {31: (4, 4), 63: (43, 43), 30: (24, 24), 62: (24, 24), 72: (24, 24)}
PARTS |= {77: (2, 41), 80: (12, 51)}


def rasterised():
    """The 1 mm (x, y, z, classes) probabilities in 16 bits, and the rows of the class table."""
    import samseg

    folder = Path(samseg.__file__).parent / FOLDER
    collection = samseg.gems.KvlMeshCollection()
    collection.read(str(folder / "atlas_level2.txt.gz"))
    rows = [line.split() for line in (folder / "compressionLookupTable.txt").open()]
    return collection.reference_mesh.rasterize(SHAPE, -1), rows


def write_atlas(path, fine, rows):
    names = {int(row[0]): row[2] for row in rows}
    columns = {int(row[0]): int(row[1]) for row in rows}
    coarse = np.rint(fine[1::2, 1::2, 1::2] / 257).astype(np.uint8)
    left = (AFFINE[0, 0] * np.arange(len(coarse)) + AFFINE[0, 3] < 0)[:, None, None]
    classes = []
    for group, (tissue, numbers) in GROUPS.items():
        for number in numbers:
            image, sides = coarse[..., columns[number]], PARTS.get(number, (number, number))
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
