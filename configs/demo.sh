#!/bin/sh
# Both pipelines on the simulated samples.  Usage: demo.sh SAMPLES OUT
set -eu
samples=$1 out=$2

echo "Shape: the five ways in which the simulated femurs were made to differ, found by fit-local"
mkdir -p "$out/shape"
anamode fit-local "$samples"/femurs/*.vtk --modes 5 -o "$out/shape/local.npz" \
    --scores "$out/shape/scores.csv" > "$out/shape/local.txt"
grep '^mode [0-9]' "$out/shape/local.txt"
anamode show "$out/shape/local.npz" -o "$out/shape/modes.png" --quiet
anamode show "$out/shape/local.npz" -o "$out/shape/modes.html" --quiet
anamode fit-pca "$samples"/femurs/*.vtk --modes 5 -o "$out/shape/pca.npz" --quiet
anamode fit-pfa "$samples"/femurs/*.vtk --modes 5 -o "$out/shape/pfa.npz" --quiet
anamode cluster-modes "$out/shape/pfa.npz" --mode 2 --gamma 0.01 -o "$out/shape/clusters.vtk" \
    --table "$out/shape/clusters.csv" --quiet
anamode compare-modes "$out/shape/pca.npz" "$out/shape/pfa.npz" "$out/shape/local.npz" \
    -o "$out/shape/study" --quiet

echo
echo "Tissue: overlap with the truth on a simulated brain"
for method in ss nystrom; do
    anamode "spectral-$method" "$samples/brain/t1.nii.gz" -o "$out/tissue/$method.nii.gz" \
        --volumes "$out/tissue/$method.csv" --picture "$out/tissue/$method.png" --quiet
    overlap=$(anamode tao "$out/tissue/$method.nii.gz" "$samples/brain/truth.nii.gz")
    echo "spectral-$method: $overlap"
done

echo
echo "Head: overlap with the truth on a simulated head, skull and all"
anamode phantom head -o "$out/head" --quiet
anamode segment "$out/head/t1.nii.gz" -o "$out/head/labels.nii.gz" \
    --volumes "$out/head/volumes.csv" --picture "$out/head/labels.png" --quiet
overlap=$(anamode tao "$out/head/labels.nii.gz" "$out/head/truth.nii.gz")
echo "segment: $overlap"

echo
echo "The results are in $out. Start with:"
echo "  $out/shape/modes.png           each mode as a region and an arrow"
echo "  $out/shape/modes.html          the same, moving, in a browser"
echo "  $out/shape/study/report.html   local modes beside PCA and factor analysis"
echo "  $out/tissue/nystrom.png        labels over the scan"
echo "  $out/head/labels.png           the brain found in the head"
