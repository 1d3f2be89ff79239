"""Each algorithm and each kind of link, beside tracking on perfect links. All are studies under the default recipe."""

import importlib.util
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

import dsgt_mpi
from benchmarks.harness import Row, best, peer, weights_file
from dsgt_mpi.comm.threads import cores

AGENTS, RUNS, ITERATIONS = 20, 512, 5000
ALGORITHMS = ["sgd", "exact-diffusion", "push-pull", "central"]
LINKS = ["drop=0.2", "fail=0.3,burst=10", "offline=0.2", "every=4", "bits=4", "noise=0.01"]
GRAPHS = ["directed-random", "directed-ring", "one-peer-exponential", "random-matching"]


@cache
def _seconds(size: float, **options: str) -> float:
    """After start-up. The study includes the search for its stable step."""
    study = partial(dsgt_mpi.coverage, agents=AGENTS, **options)
    study(replications=8, iterations=30)
    seconds, found = best(partial(study, replications=RUNS, iterations=round(size * ITERATIONS)), 2 if size == 1 else 1)
    assert abs(found.row("corrected").coverage - 0.95) < 0.05
    return seconds


def _beside_tracking(size: float, option: str, values: list[str]) -> Iterator[Row]:
    for value in values:
        seconds, usual = _seconds(size, **{option: value}), _seconds(size)
        yield Row(f"`--{option} {value}`", seconds, "`tracking` on perfect links", usual, 2, limit=True)


def algorithms(folder: Path, size: float) -> Iterator[Row]:
    yield from _beside_tracking(size, "algorithm", ALGORITHMS)


def links(folder: Path, size: float) -> Iterator[Row]:
    yield from _beside_tracking(size, "links", LINKS)
    yield from _beside_tracking(size, "graph", GRAPHS)


def against_decent_bench(folder: Path, size: float) -> Iterator[Row]:
    """It can run its trials in several processes, so it is credited with a perfect use of all cores."""
    if not importlib.util.find_spec("decent_bench"):
        print("  left out: decent-bench is not installed, and needs Python 3.13", file=sys.stderr)
        return
    rounds = round(size * 500)
    theirs = peer("lossy_links", weights_file(folder, AGENTS), rounds)
    assert np.isfinite(theirs["estimate"]).all()
    ours = _seconds(size, links="drop=0.2,bits=4") / (AGENTS * RUNS * size * ITERATIONS)
    work = "`--links drop=0.2,bits=4`, an agent's iteration"
    yield Row(work, ours, "decent-bench", theirs["seconds"] / (AGENTS * rounds * cores()), 100)
