"""DISROPT's gradient tracking on the expected ridge loss, with two agents.

It draws no samples and gives no region. Its gradient is written out, which is faster than its own expression trees.

mpiexec -n 2 python -m benchmarks.peers.disropt_tracking ITERATIONS
"""

import json
import sys
import time

import numpy as np
from disropt.agents import Agent
from disropt.algorithms import GradientTracking
from disropt.functions import QuadraticForm, Variable
from disropt.problems import Problem
from mpi4py import MPI

SECOND = 1 + np.eye(3) / 3  # E wwᵀ, for w uniform on [0, 2]³
HESSIAN, AT_ZERO = 2 * (SECOND + np.eye(3)), -2 * SECOND @ [[1.0], [50.0], [100.0]]


class Ridge(QuadraticForm):
    def subgradient(self, x):
        return HESSIAN @ x + AT_ZERO


rank = MPI.COMM_WORLD.rank
agent = Agent(in_neighbors=[1 - rank], out_neighbors=[1 - rank], in_weights=[0.5, 0.5])
agent.set_problem(Problem(Ridge(Variable(3), HESSIAN / 2, AT_ZERO)))
algorithm = GradientTracking(agent, np.zeros((3, 1)))
start = time.perf_counter()
algorithm.run(iterations=int(sys.argv[1]), stepsize=0.02)
if rank == 0:
    print(json.dumps({"seconds": time.perf_counter() - start, "estimate": algorithm.get_result().ravel().tolist()}))
