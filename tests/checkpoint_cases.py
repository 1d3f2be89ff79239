"""Jobs of every kind. As a script, this stops each at every chance and resumes it on 3, 2 and 1 ranks in turn."""

import itertools
import json
import signal
from pathlib import Path

import numpy as np

import dsgt_mpi
from dsgt_mpi.studies.checkpoint import Checkpoint


def gradient(x, sample):
    return x - sample


def sample(rng, agent, size):
    return rng.normal(agent, 1, (size, 2))


class Stream:
    def __init__(self, agent):
        self.agent, self.rng = agent, np.random.default_rng(agent)

    def __iter__(self):
        while True:
            yield self.rng.normal(self.agent, 1, 2)

    def state(self):
        return self.rng.bit_generator.state

    def restore(self, state):
        self.rng.bit_generator.state = state


SAMPLED = dsgt_mpi.Problem(2, gradient=gradient, sample=sample, solution=[2, 2])
STREAMED = dsgt_mpi.Problem(2, gradient=gradient, stream=Stream)
FOUR = "plugin,batch-means,online-batch-means,random-scaling"
AUTO = {"problem": "logistic", "agents": 5, "graph": "ring", "methods": f"corrected,{FOUR}"}
PAPER = AUTO | {"problem": "ridge:high=2", "recipe": "paper", "methods": FOUR}
EXAMPLES = Path(__file__).parents[1] / "examples"
OWN = {"algorithm": f"{EXAMPLES}/own_algorithm.py:Momentum", "methods": f"{EXAMPLES}/own_estimator.py:Bootstrap"}
CASES = {
    "run": ("run", AUTO | {"iterations": 1500, "batch_size": 2}),
    "paper-run": ("run", PAPER | {"iterations": 300}),
    "waves": ("coverage", AUTO | {"problem": "ridge", "iterations": [50, 100, 130], "replications": 1100}),
    "paper-waves": ("coverage", PAPER | {"iterations": [30, 80], "replications": 1100}),
    "paper": ("paper", {"iterations": [40, 150], "replications": 2}),
    "study": ("coverage", {"problem": "ridge", "agents": 3, "iterations": [100, 400], "replications": 16}),
    "in-flight": ("run", AUTO | {"graph": "directed-random", "links": "drop=0.3,burst=3,bits=4", "iterations": 600}),
    "own": ("run", AUTO | OWN | {"iterations": 1300, "record_every": 500}),
    "sampler": ("run", AUTO | {"problem": SAMPLED, "iterations": 600}),
    "sampler-study": ("coverage", AUTO | {"problem": SAMPLED, "iterations": [100, 300], "replications": 20}),
    "stream": ("run", AUTO | {"problem": STREAMED, "iterations": 600}),
    "paper-stream": ("run", PAPER | {"problem": STREAMED, "iterations": 200}),
}


def call(case, **more):
    function, options = CASES[case]
    return getattr(dsgt_mpi, function)(**options | more)


def signalled_poll(self, finished, cohorts, last=False, poll=Checkpoint.poll):
    """The last rank alone gets a signal."""
    if self.world.rank == self.world.size - 1:
        signal.raise_signal(signal.SIGUSR1)
    poll(self, finished, cohorts, last)


def attempt(case, folder, comm=None):
    try:
        return call(case, checkpoint=Path(folder, case), comm=comm).to_dict()
    except dsgt_mpi.StoppedError:
        return None


if __name__ == "__main__":
    from mpi4py import MPI

    Checkpoint.poll, world = signalled_poll, MPI.COMM_WORLD
    comms = [world.Split(0 if world.rank < size else MPI.UNDEFINED) for size in (3, 3, 2, 1)]
    for case in CASES:
        for stops, comm in enumerate(itertools.cycle(comms)):
            if result := world.bcast(attempt(case, ".", comm) if comm else None):
                if world.rank == 0:
                    Path(f"{case}.json").write_text(json.dumps([stops, result]))
                break
