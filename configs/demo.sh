#!/bin/sh
# Both pipelines on the simulated samples.  Usage: demo.sh SAMPLES OUT
set -eu
samples=$1 out=$2

echo "Shape: two models of simulated femurs, and their modes' clusters"
anamode fit-pca "$samples"/femurs/*.vtk -o "$out/shape/pca.npz" --modes 5 --quiet
anamode fit-pfa "$samples"/femurs/*.vtk -o "$out/shape/pfa.npz" --scores "$out/shape/scores.csv" --quiet
anamode mode-field "$out/shape/pfa.npz" --mode 2 -o "$out/shape/mode2.vtk" --quiet
anamode cluster-modes "$out/shape/mode2.vtk" --gamma 0.01 -o "$out/shape/clusters.vtk" \
    --table "$out/shape/clusters.csv" --quiet
anamode compare-modes "$out/shape/pca.npz" "$out/shape/pfa.npz" -o "$out/shape/study"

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
echo "  $out/shape/study/report.html   in a browser"
echo "  $out/shape/clusters.vtk        in ParaView or 3D Slicer"
echo "  $out/tissue/nystrom.png        labels over the scan"
echo "  $out/head/labels.png           the brain found in the head"
