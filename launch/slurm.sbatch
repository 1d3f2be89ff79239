#!/usr/bin/env bash
# Run dsgt under Slurm for as many time slots as it needs. Activate its environment, then:
#
#     sbatch --ntasks 20 launch/slurm.sbatch coverage --iterations 1000000 --json study.json
#
# Two minutes before the time limit the job saves, stops and goes back in the queue. It resumes from the
# folder CHECKPOINT, which every node must see. Options on sbatch's command line override those below.
#
#SBATCH --job-name=dsgt
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=1
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}

# The library's own launcher reads the allocation, and needs no matching PMI plugin in Slurm.
mpiexec=${MPIEXEC:-mpiexec}
flags=(-n "$SLURM_NTASKS")
if [[ $("$mpiexec" --version 2>&1) =~ Open\ MPI|OpenRTE ]]; then
    flags+=(--oversubscribe --bind-to none)
    ((EUID != 0)) || flags+=(--allow-run-as-root)
fi

case ${1:-} in
run | coverage | paper) set -- "$1" --checkpoint "${CHECKPOINT:-checkpoint-$SLURM_JOB_ID}" "${@:2}" ;;
*) exec "$mpiexec" "${flags[@]}" dsgt "$@" ;; # fit and sweep have no checkpoint
esac

"$mpiexec" "${flags[@]}" dsgt "$@" &
job=$!
trap 'kill -USR1 $job' USR1

# A signal cuts `wait` short, so wait again until the job has gone.
while kill -0 $job 2>/dev/null; do wait $job; done
wait $job
status=$?

# One task of an array has the array's own number, and requeueing by that number would requeue them all.
this_job=$SLURM_JOB_ID
[[ -z ${SLURM_ARRAY_TASK_ID:-} ]] || this_job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
((status != 75)) || scontrol requeue "$this_job"
exit $status
