"""The commands ``run``, ``coverage``, ``sweep`` and ``paper``."""

from argparse import ArgumentParser
from typing import Any

from dsgt_mpi.cli.flags import add_flags
from dsgt_mpi.studies.settings import PaperOptions, RunOptions, StudyOptions

COMMANDS = {
    "run": ("one run: estimate, intervals, region", RunOptions),
    "coverage": ("a Monte-Carlo study of how often the regions cover", StudyOptions),
    "sweep": ("a study for each combination of problems, graphs and agent counts, listed with spaces", StudyOptions),
    "paper": ("the paper's Table 1 and Figures 1 to 3", PaperOptions),
}


def add_commands(commands: Any) -> list[ArgumentParser]:
    parsers = []
    for name, (purpose, declaration) in COMMANDS.items():
        parsers.append(commands.add_parser(name, help=purpose, description=purpose, conflict_handler="resolve"))
        add_flags(parsers[-1], declaration)
        if name == "sweep":
            for swept, kind in [("--problem", str), ("--graph", str), ("--agents", int)]:
                parsers[-1].add_argument(swept, type=kind, nargs="+")
    return parsers
