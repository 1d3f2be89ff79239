#!/usr/bin/env bash
# Run dsgt on this machine, on any number of ranks, under MPICH or Open MPI:
#
#     launch/laptop.sh 8 coverage --iterations 500,2000
#
# dsgt and mpiexec come from PATH, or else from this checkout's .venv. MPIEXEC names another launcher.
set -euo pipefail

if [[ $# -lt 2 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 RANKS COMMAND [OPTION...]" >&2
    exit 2
fi
ranks=$1
shift

command -v dsgt >/dev/null || PATH=$(cd "$(dirname "$0")/.." && pwd)/.venv/bin:$PATH
mpiexec=${MPIEXEC:-mpiexec}
if ! command -v dsgt >/dev/null || ! command -v "$mpiexec" >/dev/null; then
    echo "$0: dsgt and $mpiexec must be on PATH; 'make setup' installs both" >&2
    exit 2
fi

# The ranks divide the cores. Otherwise each would start a thread for every core.
cores=$(OMP_NUM_THREADS='' nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((ranks < cores ? cores / ranks : 1))}

# MPICH runs as it is. Open MPI refuses root and more ranks than cores, and its waiting ranks keep their core.
flags=(-n "$ranks")
if [[ $("$mpiexec" --version 2>&1) =~ Open\ MPI|OpenRTE ]]; then
    flags+=(--oversubscribe --bind-to none)
    ((ranks <= cores)) || flags+=(--mca mpi_yield_when_idle 1)
    ((EUID != 0)) || flags+=(--allow-run-as-root)
fi

exec "$mpiexec" "${flags[@]}" dsgt "$@"
