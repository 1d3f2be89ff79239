"""Only the messages: a persistent neighbour collective on the agents' graph, with one agent to a rank.

mpiexec -n AGENTS python -m benchmarks.peers.messages WEIGHTS.npy NUMBERS ROUNDS
"""

import json
import sys
import time

import numpy as np
from mpi4py import MPI

weights, numbers, rounds = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
rank = MPI.COMM_WORLD.rank
neighbours = [int(j) for j in np.flatnonzero(weights[rank]) if j != rank]
graph = MPI.COMM_WORLD.Create_dist_graph_adjacent(neighbours, neighbours, reorder=False)
own, received = np.full(numbers, float(rank)), np.zeros((len(neighbours), numbers))
request = graph.Neighbor_allgather_init(own, received)
graph.Barrier()
start = time.perf_counter()
for _ in range(rounds):
    request.Start()
    request.Wait()
seconds = time.perf_counter() - start
assert (neighbours == received.T).all()
if rank == 0:
    print(json.dumps({"seconds": seconds}))
