#!/bin/sh
# From label volumes to clustered modes.  Usage: shape-study.sh OUT LABEL VOLUME...
# VERTICES sets the size of the meshes, and MODES the number of factors.
set -eu
out=$1 label=$2
shift 2
modes=${MODES:-5}

anamode surface "$@" --label "$label" -o "$out/surfaces"
anamode correspond "$out"/surfaces/*.vtk --mirror --vertices "${VERTICES:-5000}" -o "$out/meshes"
anamode evaluate "$out"/meshes/*.vtk -o "$out/model-quality.csv"
anamode fit-pca "$out"/meshes/*.vtk --modes "$modes" -o "$out/pca.npz"
anamode fit-pfa "$out"/meshes/*.vtk --modes "$modes" -o "$out/pfa.npz" --scores "$out/scores.csv"
for mode in $(seq "$modes"); do
    anamode mode-field "$out/pfa.npz" --mode "$mode" -o "$out/mode$mode.npz"
    anamode cluster-modes "$out/mode$mode.npz" --gamma 0.01 -o "$out/clusters$mode.vtk" \
        --table "$out/clusters$mode.csv"
done
anamode compare-modes "$out/pca.npz" "$out/pfa.npz" -o "$out/study"
