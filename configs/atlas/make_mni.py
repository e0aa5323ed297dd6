"""Remake the shipped MNI template and the atlas's warp to it: python make_mni.py NILEARN OUTPUT.npz

NILEARN is the folder of the package nilearn 0.14.1, which holds the ICBM 2009a symmetric T1.
`make atlas` fetches it. The template is segmented as any head is, so that its tissues are defined
as a subject's are.
"""

import sys
from pathlib import Path

import numpy as np

import anamode
from anamode.core.tissue.mni.deformation import Grid
from anamode.core.tissue.mni.registration import atlas_warp, tissues_on

T1 = "datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"
TISSUES = Grid.regular((-80, -116, -78), (80, 84, 92), 2)
OFFSETS = Grid.regular((-88, -124, -88), (88, 92, 100), 4)
# Partial volumes are stored in 50ths, and the warp in tenths of a mm.
TISSUES_SCALE, OFFSETS_SCALE = np.float32(50), np.float32(10)


def write_template(nilearn, path):
    head = anamode.segment(Path(nilearn, T1))
    from_atlas = atlas_warp(head).inverse(OFFSETS)
    np.savez_compressed(
        path,
        tissues=np.rint(TISSUES_SCALE * tissues_on(TISSUES, head)).astype(np.uint8),
        tissues_scale=TISSUES_SCALE,
        tissues_affine=TISSUES.affine,
        matrix=from_atlas.matrix,
        offsets=np.rint(OFFSETS_SCALE * from_atlas.offsets).astype(np.int16),
        offsets_scale=OFFSETS_SCALE,
        offsets_affine=OFFSETS.affine,
    )


if __name__ == "__main__":
    write_template(*sys.argv[1:])
