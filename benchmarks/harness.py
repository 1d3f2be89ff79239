"""Timing, launching, and the rows of a table."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dsgt_mpi.topology.weights import weights_for

MPIEXEC = os.environ.get("MPIEXEC") or shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
ROOT = Path(__file__).parents[1]
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
PAPER = {"recipe": "paper", "problem": "ridge:high=2"}


class Row(NamedTuple):
    """``goal`` is the least speed-up over a peer or, for a limit, the most that we may take as a multiple of it."""

    work: str
    ours: float
    other: str
    theirs: float
    goal: float | None = None
    limit: bool = False

    def cells(self) -> list[str]:
        if self.limit:
            ratio, words, sign = self.ours / self.theirs, "as long", "≤"
        else:
            ratio, words, sign = self.theirs / self.ours, "faster", "≥"
        goal = ""
        if self.goal is not None:
            met = ratio <= self.goal if self.limit else ratio >= self.goal
            goal = f"{sign} {self.goal:g}x, {'met' if met else '**missed**'}"
        return [self.work, duration(self.ours), self.other, duration(self.theirs), f"{figure(ratio)}x {words}", goal]


def figure(number: float) -> str:
    return f"{number:.3g}" if number < 999 else f"{number:,.0f}"


def duration(seconds: float) -> str:
    for size, unit in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")]:
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds * 1e9)} ns"


def best(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The shortest wall time, and the last answer."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), answer


def python(*arguments: Any, ranks: int | None = None, env: dict[str, str] | None = None) -> str:
    """Run Python in a new process, and return what it prints."""
    launcher = [MPIEXEC, "-n", ranks] if ranks else []
    return output([*launcher, sys.executable, *arguments], env)


def output(command: list[Any], env: dict[str, str] | None = None) -> str:
    env = os.environ | OPEN_MPI | (env or {})
    return subprocess.run(
        list(map(str, command)), cwd=ROOT, env=env, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def peer(name: str, *arguments: Any, ranks: int | None = None) -> Any:
    return json.loads(python("-m", f"benchmarks.peers.{name}", *arguments, ranks=ranks).splitlines()[-1])


def timed(function: str, ranks: int | None = None, env: dict[str, str] | None = None, **options: Any) -> Any:
    """The result of a call of dsgt_mpi in a new process, with its ``seconds`` after start-up and its ``megabytes``."""
    return json.loads(python("-m", "benchmarks.timed", function, json.dumps(options), ranks=ranks, env=env))


def weights_file(folder: Path, agents: int) -> Path:
    """The default graph's weights, for a peer."""
    np.save(folder / "weights.npy", weights_for("random", agents, seed=0).matrix.toarray())
    return folder / "weights.npy"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *rows])
