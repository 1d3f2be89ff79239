"""DISROPT's gradient tracking on the expected ridge loss, with two agents. It draws no samples.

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

rank, second = MPI.COMM_WORLD.rank, 1 + np.eye(3) / 3  # E wwᵀ, for w uniform on [0, 2]³
agent = Agent(in_neighbors=[1 - rank], out_neighbors=[1 - rank], in_weights=[0.5, 0.5])
agent.set_problem(Problem(QuadraticForm(Variable(3), second + np.eye(3), -2 * second @ [[1.0], [50.0], [100.0]])))
algorithm = GradientTracking(agent, np.zeros((3, 1)))
start = time.perf_counter()
algorithm.run(iterations=int(sys.argv[1]), stepsize=0.02)
if rank == 0:
    print(json.dumps({"seconds": time.perf_counter() - start, "estimate": algorithm.get_result().ravel().tolist()}))
