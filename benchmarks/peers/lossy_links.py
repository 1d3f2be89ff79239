"""decent-bench's gradient tracking on the expected ridge loss, over links that drop and quantise. It needs Python 3.13.

This is its lightest setting: the tracker that sends one message in a round, no samples, no snapshots, no metrics and
no progress bar. Lost messages take this tracker far from the solution, so only its time is compared.

python -m benchmarks.peers.lossy_links WEIGHTS.npy ITERATIONS
"""

import json
import sys
import time

import networkx as nx
import numpy as np
from decent_array import interoperability
from decent_array.types import Devices, Frameworks
from decent_bench.agents import Agent
from decent_bench.algorithms.p2p import SimpleGT
from decent_bench.benchmark import configure
from decent_bench.costs import QuadraticCost
from decent_bench.networks import P2PNetwork
from decent_bench.schemes import StochasticQuantization, UniformDropRate

SECOND = 1 + np.eye(3) / 3  # E wwᵀ, for w uniform on [0, 2]³
HESSIAN, AT_ZERO = 2 * (SECOND + np.eye(3)), -2 * SECOND @ [1.0, 50.0, 100.0]
LEVELS = 7
"""With a sign, these make 4 bits."""

weights, iterations = np.load(sys.argv[1]), int(sys.argv[2])
configure(Frameworks.NUMPY, Devices.CPU, seed=0)
graph = nx.from_numpy_array(np.triu(weights, 1) > 0)
agents = [
    Agent(QuadraticCost(*map(interoperability.from_numpy, (HESSIAN, AT_ZERO))), state_snapshot_period=iterations)
    for _ in graph
]
links = {"message_drop": UniformDropRate(0.2), "message_compression": StochasticQuantization(LEVELS)}
network = P2PNetwork(graph, agents, **links)
start = time.perf_counter()
SimpleGT(step_size=0.02).run(network, iterations)
seconds = time.perf_counter() - start
print(json.dumps({"seconds": seconds, "estimate": interoperability.to_numpy(agents[0].x).tolist()}))
