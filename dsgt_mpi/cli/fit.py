"""The command ``fit``."""

from argparse import ArgumentParser
from typing import Any

from dsgt_mpi.cli.flags import add_flags
from dsgt_mpi.sites.options import FitOptions


def add_command(commands: Any) -> ArgumentParser:
    purpose = "one regression over site files, without pooling rows"
    command = commands.add_parser("fit", help=purpose, description=purpose)
    add_flags(command, FitOptions)
    return command
