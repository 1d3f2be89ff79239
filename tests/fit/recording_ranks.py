"""Run on every rank by test_fit_privacy.py: fit each job, and record all that this rank receives meanwhile."""

import copy
import pickle
from pathlib import Path

from mpi4py import MPI

import dsgt_mpi
from dsgt_mpi.comm.mpi import MpiWorld
from dsgt_mpi.sites.masks import Masks

received, totals = [], []


def record_result(method, record):
    def recording(*arguments):
        record.append(method(*arguments))
        return copy.deepcopy(record[-1])

    return recording


def record_exchange(method):
    def recording(world, own, sends, ghosts, receives):
        method(world, own, sends, ghosts, receives)
        received.extend(ghosts[rows].copy() for rows in receives.values())

    return recording


# These and `channel`, which only --online uses, are all the ways for anything to reach a rank.
for name in ("allgather", "gather", "broadcast"):
    setattr(MpiWorld, name, record_result(getattr(MpiWorld, name), received))
MpiWorld.exchange = record_exchange(MpiWorld.exchange)
Masks.total = record_result(Masks.total, totals)

rank, records = MPI.COMM_WORLD.rank, {}
for name, (formula, sites, options) in pickle.loads(Path("jobs.pickle").read_bytes()).items():
    own_options = options[rank] if isinstance(options, list) else options
    received.clear()
    totals.clear()
    try:
        answer = dsgt_mpi.fit(formula, sites[rank], comm=MPI.COMM_WORLD, **own_options)
    except dsgt_mpi.DsgtError as error:
        answer = str(error)
    records[name] = answer, list(received), list(totals)
Path(f"records-{rank}.pickle").write_bytes(pickle.dumps(records))
