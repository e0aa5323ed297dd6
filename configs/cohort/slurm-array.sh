#!/usr/bin/env bash
# From a list of scans to labels and one table of volumes, as a Slurm array. See docs/cohorts.md.
#
#   [METHOD=spectral-ss] [SETTINGS=my.toml] configs/cohort/slurm-array.sh LIST OUT [SBATCH OPTION...]
#
# Run it, don't sbatch it: it submits itself for the scans that are not yet done, then the table.
#SBATCH --job-name=anamode
#SBATCH --cpus-per-task=1
#SBATCH --time=1:00:00
set -euo pipefail

# Slurm's default MaxArraySize is 1001. With more scans than tasks, each task takes several.
MAX_TASKS=${MAX_TASKS:-1000}

classify_share() {
    local pending=$1 tasks=$2 failed=0 row
    while IFS=$'\t' read -r -a row; do  # a log, then a command's words
        "${row[@]:1}" < /dev/null > "${row[0]}" 2>&1 || failed=1
    done < <(awk -v n="$tasks" -v k="$SLURM_ARRAY_TASK_ID" 'NR % n == k % n' < "$pending")
    return $failed
}

submit() {
    local list=$1 out=$2 cohort batch count tasks array table after=() memory=2G
    shift 2
    # sbatch takes only one of --mem, --mem-per-cpu and --mem-per-gpu.
    [[ " $* " =~ \ --mem(-per-[cg]pu)?[=\ ] || -n ${!SBATCH_MEM_PER_*} ]] && memory=
    cohort=$(dirname "$0")/cohort.py
    command -v anamode > /dev/null || { echo "Error: anamode is not on the PATH." >&2; return 1; }
    mkdir -p "$out/logs"
    # The jobs read copies, so the list may be edited while they wait.
    batch=$(mktemp -d "$out/logs/batch-XXXXXX")
    cp "$list" "$batch/scans.tsv"
    python3 "$cohort" pending "$list" "$out" "${METHOD:-spectral-nystrom}" "${SETTINGS:-}" \
        > "$batch/pending.tsv"
    count=$(($(wc -l < "$batch/pending.tsv")))
    if ((count)); then
        tasks=$((count < MAX_TASKS ? count : MAX_TASKS))
        array=$(sbatch --parsable --array="1-$tasks" --output="${batch//%/%%}/task-%a.log" \
            ${memory:+--mem=$memory} "$@" "$0" --task "$batch/pending.tsv" "$tasks")
        after=(--dependency="afterany:${array%%;*}")
        echo "Job $array classifies $count scans."
    fi
    table=$(sbatch --parsable --job-name=anamode-table ${memory:+--mem=500M} --time=10 \
        --output="${batch//%/%%}/table.log" "$@" ${after[@]+"${after[@]}"} \
        "$cohort" table "$batch/scans.tsv" "$out")
    echo "Job $table writes $out/volumes.csv."
}

if [[ ${1:-} == --task ]]; then
    classify_share "$2" "$3"
elif (($# >= 2)) && [[ $0 != */slurm_script ]]; then
    submit "$@"
else
    echo "Usage, without sbatch: slurm-array.sh LIST OUT [SBATCH OPTION...]" >&2
    exit 2
fi
