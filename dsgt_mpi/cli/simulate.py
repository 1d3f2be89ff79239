"""The commands ``run``, ``coverage``, ``sweep`` and ``paper``."""

from typing import Any

from dsgt_mpi.cli.flags import add_flags
from dsgt_mpi.studies.settings import PaperOptions, RunOptions, StudyOptions
from dsgt_mpi.studies.sweep_settings import SweepOptions

COMMANDS = {
    "run": ("one run: estimate, intervals, region", RunOptions),
    "coverage": ("a Monte-Carlo study of how often the regions cover", StudyOptions),
    "sweep": ("a study for each combination of several values of any options", SweepOptions),
    "paper": ("the paper's Table 1 and Figures 1 to 3", PaperOptions),
}
LISTS = (
    "Any option takes a list of values, with commas or spaces: --graph ring,star --agents 5,20. So does a parameter: "
    "--problem logistic:heterogeneity=0,1,2 --links drop=0,0.2. Each study judges all --iterations and --methods."
)


def add_commands(commands: Any) -> None:
    for name, (purpose, declaration) in COMMANDS.items():
        description = f"{purpose}. {LISTS}" if name == "sweep" else purpose
        add_flags(
            commands.add_parser(name, help=purpose, description=description), declaration, sweeping=name == "sweep"
        )
