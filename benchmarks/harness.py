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

MPIEXEC = os.environ.get("MPIEXEC") or shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
ROOT = Path(__file__).parents[1]
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


class Row(NamedTuple):
    """``goal`` is the least speed-up over a peer or, for a limit, the most that we may take as a multiple of it."""

    work: str
    ours: float
    other: str
    theirs: float
    goal: float | None = None
    limit: bool = False

    def cells(self) -> list[str]:
        ratio = self.ours / self.theirs if self.limit else self.theirs / self.ours
        met = self.goal is not None and (ratio <= self.goal if self.limit else ratio >= self.goal)
        verdict = "met" if met else "**missed**"
        goal = "" if self.goal is None else f"{'≤' if self.limit else '≥'} {self.goal:g}x, {verdict}"
        outcome = f"{ratio:.3g}x {'as long' if self.limit else 'faster'}"
        return [self.work, duration(self.ours), self.other, duration(self.theirs), outcome, goal]


def duration(seconds: float) -> str:
    size, unit = next(
        pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")] if seconds >= pair[0] or pair[1] == "ns"
    )
    return f"{seconds / size:.3g} {unit}"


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
    command = [*([MPIEXEC, "-n", ranks] if ranks else []), sys.executable, *arguments]
    env = os.environ | OPEN_MPI | (env or {})
    return subprocess.run(
        list(map(str, command)), cwd=ROOT, env=env, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def peer(name: str, *arguments: Any, ranks: int | None = None) -> Any:
    return json.loads(python("-m", f"benchmarks.peers.{name}", *arguments, ranks=ranks).splitlines()[-1])


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *rows])
