"""Time and memory at ten times the usual sizes, and the time of the other features."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dsgt_mpi
from benchmarks.harness import best, duration, python, timed

Table = Iterator[list[str]]
METHODS = "corrected,plugin,batch-means,online-batch-means,random-scaling"


def sizes(folder: Path, size: float) -> Table:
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
        *((f"`{name}`", usual | {"problem": name}) for name in ("logistic", "poisson", "huber", "quantile")),
        ("`ridge:memory=0.9`", usual | {"problem": "ridge:memory=0.9"}),
        *(
            (f"One run on a ring of {n:,}", {"agents": n, "graph": "ring", "iterations": 2000})
            for n in (100, 1000, 10_000)
        ),
        ("One run, d = 1,000, 5,000 iterations", {"agents": 20, "problem": "ridge:dim=1000", "iterations": 5000}),
    ]
    for name, job in jobs[: math.ceil(size * len(jobs))]:
        result = timed("coverage" if "replications" in job else "run", **job)
        steps = job["agents"] * job["iterations"] * job.get("replications", 1)
        yield [name, duration(result["seconds"]), duration(result["seconds"] / steps), f"{result['megabytes']:,.0f} MB"]


def features(folder: Path, size: float) -> Table:
    yield ["Command or call", "Time"]
    rng = np.random.default_rng(0)
    for site in range(4):
        table = pd.DataFrame(rng.standard_normal((round(size * 500_000), 8)).round(5), columns=list("abcdefgh"))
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
    for name, arguments, ranks in commands[: math.ceil(size * len(commands))]:
        yield [name, duration(best(lambda: python("-m", "dsgt_mpi", *arguments, ranks=ranks))[0])]  # noqa: B023
    job = dsgt_mpi.Run()
    job.advance(1000)
    yield ["`Run.advance(100)`, with its result", duration(best(lambda: job.advance(100), 5)[0])]
    stream = dsgt_mpi.Problem(3, stream=lambda agent: iter(rng.random((5000, 3))), gradient=lambda x, z: x - z)
    yield ["`run` on a user's stream, 100,000 samples", duration(best(lambda: dsgt_mpi.run(problem=stream))[0])]
    rows = dsgt_mpi.Problem(
        3, stream=lambda agent, rng: rng.random((2000, 3)), gradient=np.subtract, solution=[0.5] * 3
    )
    seconds, _ = best(lambda: dsgt_mpi.coverage(problem=rows, iterations=2000, replications=round(size * 500)))
    yield ["`coverage` on a user's stream of arrays, 500 runs of 2,000 iterations", duration(seconds)]
