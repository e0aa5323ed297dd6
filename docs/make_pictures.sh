#!/bin/sh
# Draws the README's pictures from phantoms.  Usage: make_pictures.sh FOLDER
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

anamode phantom femurs --vertices 12000 --noise 0.01 -o "$work" --quiet
# Bones from the phantom's model lie as in a scanner, so their directions have anatomical names.
anamode synthesize "$work/truth.npz" --random 40 -o "$work/upright" --quiet
anamode fit-local "$work"/upright/*.vtk --modes 5 -o "$work/Simulated femurs.npz" --quiet
anamode show "$work/Simulated femurs.npz" -o "$1/local-modes.png" --quiet

anamode phantom head --voxel-size 1 -o "$work" --quiet
anamode spectral-nystrom "$work/t1.nii.gz" --mask "$work/truth.nii.gz" -o "$work/labels.nii.gz" \
    --picture "$1/tissue.png" --quiet
