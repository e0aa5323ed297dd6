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
    # Results mirror the scans' own folders, so that scans of one name stay apart.
    root=$(cd "$(dirname "$1")" && pwd)
    for scan; do
        folder=$(cd "$(dirname "$scan")" && pwd)/
        while [ -n "$root" ] && [ "${folder#"$root"/}" = "$folder" ]; do root=${root%/*}; done
    done
    for scan; do
        path=$(cd "$(dirname "$scan")" && pwd)/$(basename "$scan" .gz)
        name=${path#"$root"/} && name=${name%.*}
        structures=$out/structures/$name.nii.gz record=$out/structures/$name.source
        source=$(cksum < "$scan")
        if [ ! -f "$structures" ] || [ "$(cat "$record" 2> /dev/null)" != "$source" ]; then
            echo "Segmenting $scan"
            anamode segment "$scan" -o "$out/tissues/$name.nii.gz" --structures "$structures" \
                --volumes "$out/volumes/$name.csv" --picture "$out/pictures/$name.png" > /dev/null
            echo "$source" > "$record"
        fi
        shift && set -- "$@" "$structures"
    done
fi

BLUR=${BLUR:-1} VERTICES=${VERTICES:-1500} MODES=${MODES:-3} POSES=--posed \
    sh "$(dirname "$0")/shape-study.sh" "$out/label-$label" "$label" "$@"
