"""The speed of ``fit`` with its default errors, from CSV files and as whole processes. All sides must agree.

``python -m benchmarks.fit 0.01`` checks the benchmark itself, at a hundredth of the size.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import MPIEXEC, OPEN_MPI, ROOT, Row, best, markdown

REPEATS = 3
PATIENCE = 120
"""In seconds. A peer that needs longer is stopped and left out, since only the fastest one matters."""
DSGT = [sys.executable, "-m", "dsgt_mpi", "fit"]
PEER = [sys.executable, "-m", "benchmarks.fit_peers"]
R_PEERS = ["coxph", "coxph.fit"]
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)"
)
"""Prints a command's peak memory. A child of this process would count the parent's memory as its own."""


class Study(NamedTuple):
    family: str
    slopes: list[str]
    formula: str
    files: list[Path]
    output: Path

    def ours(self, *options: Any) -> list[Any]:
        return [*DSGT, self.formula, *self.files, "--family", self.family, *options]

    def peer(self, name: str) -> list[Any]:
        if name in R_PEERS:
            return ["Rscript", ROOT / "benchmarks/fit_cox.R", name, self.output, *self.files]
        return [*PEER, name, self.family, self.output, *self.files]

    def answer(self) -> Any:
        """The slopes and their errors, as the last command wrote them."""
        fit = json.loads(self.output.read_text())
        return np.array([fit["estimate"], fit["std_error"]])[:, [fit["terms"].index(name) for name in self.slopes]]


def write(folder: Path, family: str, rows: int, columns: int, sites: int, factor: str = "") -> Study:
    """``factor`` is "g" for a factor of 500 levels, or "site" for site effects."""
    rng, folder = np.random.default_rng(0), Path(tempfile.mkdtemp(dir=folder))
    slopes, effects = rng.normal(0, 0.5 * columns**-0.5, columns), rng.normal(0, 0.3, 500)
    names, files, size = [f"x{column}" for column in range(columns)], [], rows // sites
    for site in range(sites):
        x, level = rng.standard_normal((size, columns)), rng.integers(500, size=size)
        table, predictor = dict(zip(names, x.T, strict=True)), x @ slopes
        if factor == "g":
            table["g"], predictor = level, predictor + effects[level]
        if family == "binomial":
            table["y"] = (rng.logistic(size=size) < predictor - 0.5).astype(int)
        elif family == "poisson":
            table["y"] = rng.poisson(np.exp(predictor + rng.normal(0.5, 0.3)))
        else:
            death, end = rng.exponential(1000 * np.exp(-predictor)), rng.exponential(2000, size)
            table["time"], table["y"] = np.ceil(np.minimum(death, end)).astype(int), (death < end).astype(int)
        files.append(folder / f"site{site:04}.csv")
        pl.DataFrame(table).write_csv(files[-1], float_precision=5)
    terms = names + {"": [], "g": ["C(g)"], "site": ["site"]}[factor]
    outcome = "Surv(time, y)" if family == "cox" else "y"
    return Study(family, names, f"{outcome} ~ {' + '.join(terms)}", files, folder / "fit.json")


def run(command: list[Any]) -> str:
    words = list(map(str, command))
    done = subprocess.run(
        words, cwd=ROOT, env=os.environ | OPEN_MPI, check=True, stdout=subprocess.PIPE, timeout=PATIENCE
    )
    return done.stdout.decode()


def gigabytes(command: list[Any]) -> float:
    return float(run([sys.executable, "-c", PEAK, *command]))


def against(study: Study, peers: list[str]) -> tuple[float, dict[str, float]]:
    """Our seconds, and those of each peer that finishes."""
    run(study.ours("--json", study.output))
    estimate, std_error = study.answer()
    seconds = {}
    for name in peers:
        try:
            seconds[name], _ = best(partial(run, study.peer(name)), REPEATS)
        except subprocess.TimeoutExpired:
            print(f"{name} needs over {PATIENCE} s", file=sys.stderr)
            continue
        theirs = study.answer()
        np.testing.assert_array_less(np.abs(theirs[0] - estimate) / std_error, 0.05)
        np.testing.assert_allclose(theirs[1], std_error, rtol=0.05)  # the kinds of error differ
    return best(partial(run, study.ours()), REPEATS)[0], seconds


def rows(folder: Path, size: float = 1) -> Iterator[Row]:
    million = int(1e6 * size)
    for work, factor, sites, goal in [
        ("a factor of 500 levels", "g", 4, 2),
        ("effects of 1,000 sites", "site", 1000, None),
    ]:
        study = write(folder, "poisson", max(million, 50_000), 5, sites, factor)
        ours, theirs = against(study, ["glum"])
        memory = [f"{gigabytes(command):.2f} GB" for command in (study.ours(), study.peer("glum"))]
        work = f"Poisson `fit`, 1 million rows × 5 and {work}, in {memory[0]}"
        yield Row(work, ours, f"Polars and glum, in {memory[1]}", theirs["glum"], goal)

    ours, theirs = against(write(folder, "binomial", 5 * million, 10, 4), ["glum"])
    yield Row("Logistic `fit`, 5 million rows × 10", ours, "Polars and glum", theirs["glum"], 2.5)

    peers = ["lifelines", "statsmodels", *(R_PEERS if shutil.which("Rscript") else [])]
    ours, theirs = against(write(folder, "cox", million, 10, 4), peers)
    for name, seconds in theirs.items():
        title = f"R's `fread` and `{name}`" if name in R_PEERS else f"Polars and {name}"
        yield Row("Cox `fit`, 1 million rows × 10", ours, title, seconds, 3)

    for work, study in [
        ("logistic, 1 million rows × 10", write(folder, "binomial", million, 10, 4)),
        ("Poisson with 500 levels", write(folder, "poisson", max(million, 50_000), 5, 4, "g")),
    ]:
        masked, plain = (
            best(partial(run, [MPIEXEC, "-n", 4, *study.ours(*options)]), REPEATS)[0]
            for options in ([], ["--no-masks"])
        )
        yield Row(f"Masks on 4 ranks, {work}", masked, "`--no-masks`", plain, 1.2, limit=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = [row.cells() for row in rows(Path(scratch), float(sys.argv[1]) if sys.argv[1:] else 1)]
    print(markdown(["Work", "dsgt-mpi", "Against", "Its time", "Ratio", "Target"], found))
