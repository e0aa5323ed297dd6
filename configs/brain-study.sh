#!/bin/sh
# From T1 scans and a table to a shape study of one brain structure. See docs/brain-shape.md.
# With TRACED=1, the files are label volumes already.
set -eu
[ $# -ge 6 ] || { echo "Usage: $0 OUT LABEL TABLE FORMULA SCAN..." >&2; exit 2; }
out=$1 label=$2
export TABLE="$3" FORMULA="$4"
shift 4
for file in "$TABLE" "$@"; do
    [ -f "$file" ] || { echo "$0: $file is not a file." >&2; exit 2; }
done

if [ -z "${TRACED:-}" ]; then
    mkdir -p "$out"
    printf '%s\n' "$@" > "$out/scans.tsv"
    python3 "$(dirname "$0")/cohort/cohort.py" all "$out/scans.tsv" "$out" segment
    set --
    for subject in $(tail -n +2 "$out/volumes.csv" | cut -d , -f 1); do
        set -- "$@" "$out/structures/$subject.nii.gz"
    done
fi

BLUR=${BLUR:-1} VERTICES=${VERTICES:-1500} MODES=${MODES:-3} POSES=--posed \
    sh "$(dirname "$0")/shape-study.sh" "$out/label-$label" "$label" "$@"
