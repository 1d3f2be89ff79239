"""Time and memory at ten times the usual sizes, the other features, and the cost model against measurements."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dsgt_mpi
from benchmarks.harness import best, duration, peer, python
from benchmarks.simulation import PAPER, timed, weights_file

Table = Iterator[list[str]]
METHODS = "corrected,plugin,batch-means,online-batch-means,random-scaling"


def sizes(folder: Path) -> Table:
    yield ["Job, after start-up", "Time", "For an agent's iteration", "Peak memory"]
    usual = {"agents": 20, "replications": 500, "iterations": 2000}
    jobs: list[tuple[str, dict[str, Any]]] = [
        ("Study: 20 agents, 500 runs, 2,000 iterations, d = 3", usual),
        ("200 agents", usual | {"agents": 200}),
        ("200 agents on a ring", usual | {"agents": 200, "graph": "ring"}),
        ("5,000 runs", usual | {"replications": 5000}),
        ("100,000 runs of 100 iterations", usual | {"replications": 100_000, "iterations": 100}),
        ("20,000 iterations", usual | {"iterations": 20_000}),
        ("d = 30", usual | {"problem": "ridge:dim=30"}),
        ("Mini-batches of 10", usual | {"batch_size": 10}),
        ("All five methods", usual | {"methods": METHODS}),
        *((f"`{name}`", usual | {"problem": name}) for name in ("logistic", "poisson", "huber")),
        *(
            (f"One run on a ring of {n:,}", {"agents": n, "graph": "ring", "iterations": 2000})
            for n in (100, 1000, 10_000)
        ),
        ("One run, d = 1,000, 5,000 iterations", {"agents": 20, "problem": "ridge:dim=1000", "iterations": 5000}),
    ]
    for name, job in jobs:
        result = timed("coverage" if "replications" in job else "run", **job)
        steps = job["agents"] * job["iterations"] * job.get("replications", 1)
        yield [name, duration(result["seconds"]), duration(result["seconds"] / steps), f"{result['megabytes']:,.0f} MB"]


def features(folder: Path) -> Table:
    yield ["Command or call", "Time"]
    rng = np.random.default_rng(0)
    for site in range(4):
        table = pd.DataFrame(rng.standard_normal((500_000, 8)).round(5), columns=list("abcdefgh"))
        table.assign(y=1 * (rng.logistic(size=len(table)) < table.a)).to_csv(folder / f"{site}.csv", index=False)
    fit = ["fit", "y ~ a + b + c + d + e + f + g + h", folder / "{rank}.csv", "--family", "binomial"]
    commands: list[tuple[str, list[Any], int | None]] = [
        ("`dsgt run --report`", ["run", "--report", folder / "page.html"], None),
        ("`dsgt run`, on 4 ranks", ["run"], 4),
        ("`dsgt coverage`", ["coverage"], None),
        (
            "`dsgt coverage --checkpoint`, saving every 0.1 s",
            ["coverage", "--checkpoint", folder / "saves", "--save-every", 0.1],
            None,
        ),
        ("`dsgt sweep --graph random ring star`", ["sweep", "--graph", "random", "ring", "star"], None),
        ("`dsgt paper`", ["paper", "--out", folder], None),
        ("`dsgt fit`: logistic, 4 files, 2 million rows × 8", fit, None),
        ("The same on 4 ranks", fit, 4),
        ("The same with `--online`", [*fit, "--online"], None),
    ]
    for name, arguments, ranks in commands:
        yield [name, duration(best(lambda: python("-m", "dsgt_mpi", *arguments, ranks=ranks))[0])]  # noqa: B023
    job = dsgt_mpi.Run()
    job.advance(1000)
    yield ["`Run.advance(100)`, with its result", duration(best(lambda: job.advance(100), 5)[0])]
    stream = dsgt_mpi.Problem(3, stream=lambda agent: iter(rng.random((5000, 3))), gradient=lambda x, z: x - z)
    yield ["`run` on a user's stream, 100,000 samples", duration(best(lambda: dsgt_mpi.run(problem=stream))[0])]


def cost_model(folder: Path) -> Table:
    """A round takes latency + neighbours · 16 d R / bandwidth + R c. All three constants are measured apart."""
    weights, rounds = weights_file(folder, 2), 20_000
    small, large = (peer("messages", weights, numbers, rounds, ranks=2)["seconds"] / rounds for numbers in (6, 60_000))
    bandwidth = 8 * 60_000 / (large - small)
    yield [f"2 ranks: latency {duration(small)}, {bandwidth / 1e9:.2g} GB/s", "Predicted round", "Measured"]
    for dim, runs, iterations in [(3, 1, 500_000), (3, 64, 200_000), (3, 1000, 50_000), (20, 256, 10_000)]:
        job = PAPER | {"problem": f"ridge:high=2,dim={dim}", "step_a": 0.01, "agents": 2, "methods": "plugin"}
        job |= {"replications": runs, "iterations": iterations}
        alone = python("-m", "benchmarks.timed", "coverage", json.dumps(job), env={"OMP_NUM_THREADS": "1"})
        predicted = small + 16 * dim * runs / bandwidth + json.loads(alone)["seconds"] / (2 * iterations)
        yield [
            f"d = {dim}, R = {runs:,}",
            duration(predicted),
            duration(timed("coverage", 2, **job)["seconds"] / iterations),
        ]
