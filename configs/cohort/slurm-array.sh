#!/usr/bin/env bash
# A Slurm array over a list or a BIDS folder, then its table or model. See docs/cohorts.md.
#
#   [METHOD=segment] [SETTINGS=my.toml] configs/cohort/slurm-array.sh SCANS OUT [SBATCH OPTION...]
#
# Run it, don't sbatch it: it submits itself for the subjects not yet done, then the table.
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
    local work="classifies %s scans" result=volumes.csv
    shift 2
    # sbatch takes only one of --mem, --mem-per-cpu and --mem-per-gpu.
    [[ " $* " =~ \ --mem(-per-[cg]pu)?[=\ ] || -n ${!SBATCH_MEM_PER_*} ]] && memory=
    cohort=$(dirname "$0")/cohort.py
    command -v anamode > /dev/null || { echo "Error: anamode is not on the PATH." >&2; return 1; }
    mkdir -p "$out/logs"
    # The jobs read copies, so the list may be edited while they wait.
    batch=$(mktemp -d "$out/logs/batch-XXXXXX")
    python3 "$cohort" pending "$list" "$out" "${METHOD:-}" "${SETTINGS:-}" > "$batch/pending.tsv"
    if [[ -d $list ]]; then
        work="segments %s participants" result=volumes.tsv
    else
        cp "$list" "$batch/scans.tsv"
        list=$batch/scans.tsv
    fi
    [[ ${METHOD:-} == fit-* ]] && work="fits %s subjects" result=model.npz
    count=$(($(wc -l < "$batch/pending.tsv")))
    if ((count)); then
        tasks=$((count < MAX_TASKS ? count : MAX_TASKS))
        array=$(sbatch --parsable --array="1-$tasks" --output="${batch//%/%%}/task-%a.log" \
            ${memory:+--mem=$memory} "$@" "$0" --task "$batch/pending.tsv" "$tasks")
        after=(--dependency="afterany:${array%%;*}")
        echo "Job $array ${work/\%s/$count}."
    fi
    table=$(sbatch --parsable --job-name=anamode-table ${memory:+--mem=$memory} \
        --output="${batch//%/%%}/table.log" "$@" ${after[@]+"${after[@]}"} \
        "$0" --table "$cohort" "$list" "$out" "${METHOD:-}" "${SETTINGS:-}")
    echo "Job $table writes $out/$result."
}

if [[ ${1:-} == --task ]]; then
    classify_share "$2" "$3"
elif [[ ${1:-} == --table ]]; then
    python3 "$2" table "${@:3}"
elif (($# >= 2)) && [[ $0 != */slurm_script ]]; then
    submit "$@"
else
    echo "Usage, without sbatch: slurm-array.sh SCANS OUT [SBATCH OPTION...]" >&2
    exit 2
fi
