"""The options of ``fit``."""

from argparse import ArgumentParser
from typing import Any


def add_command(commands: Any) -> ArgumentParser:
    purpose = "one regression over site files, without pooling rows"
    command = commands.add_parser("fit", help=purpose, description=purpose)
    command.add_argument("formula", metavar="FORMULA")
    command.add_argument("sites", metavar="FILE", nargs="+")
    return command
