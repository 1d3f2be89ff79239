"""The options of ``run``, ``coverage``, ``sweep`` and ``paper``."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any


def counts(text: str) -> list[int]:
    if ",0" in text:
        raise ArgumentTypeError(f"commas separate horizons, so write {text} without thousands separators")
    return [int(word) for word in text.split(",")]


def numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


def add_commands(commands: Any) -> list[ArgumentParser]:
    run, coverage, sweep, paper = (
        commands.add_parser(name, help=purpose, description=purpose)
        for name, purpose in [
            ("run", "one run: estimate, intervals, region"),
            ("coverage", "a Monte-Carlo study of how often the regions cover"),
            ("sweep", "a study for each combination of problems, graphs and agent counts, listed with spaces"),
            ("paper", "the paper's Table 1 and Figures 1 to 3"),
        ]
    )
    run.add_argument("--iterations", type=int, metavar="K", help="samples per agent, warm-up included (default 5000)")
    paper.add_argument("--out", type=Path, metavar="DIR", required=True, help="folder for the table and figures")
    for study, iterations, replications in [
        (coverage, "5000", 1000),
        (sweep, "5000", 1000),
        (paper, "2000,5000,30000", 500),
    ]:
        study.add_argument("--iterations", type=counts, metavar="K1,K2,…", help=f"horizons (default {iterations})")
        study.add_argument("--replications", type=int, metavar="R", help=f"independent runs (default {replications})")
    for command in (run, coverage, sweep):
        _add_setting(command, **({"nargs": "+"} if command is sweep else {}))
    for command in (run, coverage, paper):
        add = command.add_argument
        add("--checkpoint", type=Path, metavar="DIR", help="save as the job goes; the same command resumes")
        add("--save-every", type=float, metavar="SECONDS", help="time between saves (default 60)")
    return [run, coverage, sweep, paper]


def _add_setting(command: ArgumentParser, **swept: Any) -> None:
    add = command.add_argument
    add("--problem", help="ridge (default), logistic, poisson or huber, as in logistic:dim=8; or path.py:name", **swept)
    add("--agents", type=int, help="default: the number of ranks, or 20 in one process", **swept)
    add(
        "--graph", help="random (default), ring, path, star, grid, complete, exponential, or an edge-list file", **swept
    )
    add("--recipe", help="auto (default), or paper for the paper's step, estimators and cut-off")
    add("--methods", help="any of corrected, plugin, batch-means, online-batch-means, random-scaling, with commas")
    add("--batch-size", type=int, metavar="B", help="samples per agent in each iteration (default 1)")
    add("--start", type=numbers, metavar="X1,X2,…", help="the first point (default 0)")
    add("--batches", type=int, metavar="M", help="batches for batch-means (default: set by the recipe)")
    add = command.add_argument_group("the step a / (k + b)^alpha of --recipe paper").add_argument
    add("--step-a", type=float, metavar="A", help="default 0.1")
    add("--step-b", type=float, metavar="B", help="default 1")
    add("--step-alpha", type=float, metavar="ALPHA", help="default 0.505")
