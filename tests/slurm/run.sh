#!/usr/bin/env bash
# Start a private one-node Slurm on loopback, run the cohort tests on it, and stop it again.
# Needs root, pytest, and Debian's packages slurmctld, slurmd, slurm-client, munge and iproute2.
set -euo pipefail
PATH=$PATH:/usr/sbin
for program in unshare ip munged mungekey slurmctld slurmd sbatch anamode pytest; do
    command -v $program > /dev/null || { echo "Error: $program is not installed." >&2; exit 1; }
done

# In namespaces of its own, the cluster has loopback for its only network, meets no other Slurm,
# and ends with this script.
if [[ ${1:-} != --inside ]]; then
    exec unshare --net --uts --pid --mount-proc --kill-child "$0" --inside "$@"
fi
shift
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, glibc tells Slurm that there is no IPv4
hostname localhost

state=$(mktemp -d)
trap 'kill $(jobs -p) 2> /dev/null; wait; rm -rf "$state"' EXIT
chmod 755 "$state"
mkdir "$state/controller" "$state/node"
export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" << CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=test Nodes=localhost Default=YES State=UP
CONF

wait_until() {
    for _ in {1..40}; do
        eval "$1" 2> /dev/null && return
        sleep 0.5
    done
    echo "Error: Slurm did not start." >&2
    tail "$state"/*.log >&2
    exit 1
}

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" > "$state/munged.log" 2>&1 &
wait_until '[[ -S $state/munge.socket ]]'
slurmctld -D > "$state/slurmctld.log" 2>&1 &
slurmd -D > "$state/slurmd.log" 2>&1 &
wait_until '[[ $(timeout 1 sinfo --noheader --format=%t) == idle ]]'

ANAMODE_TEST_SLURM=1 pytest -q "$(dirname "$0")" "$@"
