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

submit() {
    local list=$1 out=$2 cohort batch count tasks array table after=() options=() memory=2G
    local range=${SBATCH_ARRAY_INX:-} throttle= work="classifies %s scans" result=volumes.csv
    shift 2
    # The subjects set the array's range, so only the user's %N is kept. The table is no array.
    unset SBATCH_ARRAY_INX
    while (($#)); do
        case $1 in
            -a | --array) range=$2 && shift ;;
            -a* | --array=*) range=$1 ;;
            *) options+=("$1") ;;
        esac
        shift
    done
    if [[ $range =~ %[0-9]+$ ]]; then
        throttle=${BASH_REMATCH[0]}
    elif [[ $range ]]; then
        echo "Error: the subjects set the array's range. --array=%20 runs 20 at a time." >&2
        return 2
    fi
    set -- ${options[@]+"${options[@]}"}
    # sbatch takes only one of --mem, --mem-per-cpu and --mem-per-gpu.
    [[ " $* " =~ \ --mem(-per-[cg]pu)?[=\ ] || -n ${!SBATCH_MEM_PER_*} ]] && memory=
    cohort=$(dirname "$0")/cohort.py
    mkdir -p "$out/logs"
    batch=$(mktemp -d "$out/logs/batch-XXXXXX")
    python3 "$cohort" pending "$list" "$out" "${METHOD:-}" "${SETTINGS:-}" > "$batch/pending.txt"
    if [[ -d $list ]]; then
        work="segments %s participants" result=volumes.tsv
    else  # The jobs read a copy, so the list may be edited while they wait.
        cp -- "$list" "$batch/list-${list##*/}"
        list=$batch/list-${list##*/}
    fi
    [[ ${METHOD:-} == fit-* ]] && work="fits %s subjects" result=model.npz
    local study=("$list" "$out" "${METHOD:-}" "${SETTINGS:-}")
    count=$(($(wc -l < "$batch/pending.txt")))
    if ((count)); then
        tasks=$((count < MAX_TASKS ? count : MAX_TASKS))
        array=$(sbatch --parsable --array="1-$tasks$throttle" ${memory:+--mem=$memory} \
            --output="${batch//%/%%}/task-%a.log" "$@" \
            "$0" --task "$batch/pending.txt" "$tasks" "$cohort" run "${study[@]}")
        after=(--dependency="afterany:${array%%;*}")
        echo "Job $array ${work/\%s/$count}."
    fi
    table=$(sbatch --parsable --job-name=anamode-table ${memory:+--mem=$memory} \
        --output="${batch//%/%%}/table.log" "$@" ${after[@]+"${after[@]}"} \
        "$0" --table "$cohort" table "${study[@]}")
    echo "Job $table writes $out/$result."
}

if [[ ${1:-} == --task ]]; then
    # Names hold no spaces or wildcards.
    python3 "${@:4}" $(awk -v n="$3" -v k="$SLURM_ARRAY_TASK_ID" 'NR % n == k % n' < "$2")
elif [[ ${1:-} == --table ]]; then
    python3 "${@:2}"
elif (($# >= 2)) && [[ $0 != */slurm_script ]]; then
    submit "$@"
else
    echo "Usage, without sbatch: slurm-array.sh SCANS OUT [SBATCH OPTION...]" >&2
    exit 2
fi
