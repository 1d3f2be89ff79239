"""The ``dsgt`` command: parsing, output and exit status. Nothing heavy is imported until a command runs."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, NoReturn

import dsgt_mpi
from dsgt_mpi.cli import fit, simulate
from dsgt_mpi.cli.flags import add_flags
from dsgt_mpi.cli.outputs import Outputs, show
from dsgt_mpi.comm.world import connect, leads
from dsgt_mpi.core import signals
from dsgt_mpi.core.declared import DEFAULT_TIMEOUT, JobOptions
from dsgt_mpi.core.errors import DsgtError, InputError, NoRegionError
from dsgt_mpi.core.text import visible_lines

STUDIES = ("coverage", "sweep", "paper")


class Parser(argparse.ArgumentParser):
    """Options that are not given stay out of the namespace, so the Python functions own the defaults."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **settings)
        self.register("type", Path, _path)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _path(text: str) -> Path:
    if not text:  # as from a shell variable that is not set; Path would take it for the current folder
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


def build_parser() -> Parser:
    parser = Parser(prog="dsgt", description=dsgt_mpi.__doc__)
    parser.add_argument("--version", action="version", version=f"dsgt-mpi {dsgt_mpi.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    simulate.add_commands(commands)
    fit.add_command(commands)
    for name, command in commands.choices.items():
        add_flags(command.add_argument_group("on every command"), JobOptions, sweeping=name == "sweep")
        Outputs.add_flags(command, study=name in STUDIES)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    _set_up_process()
    options: dict[str, Any] = {}
    refusal = None
    try:
        options = _parse(argv)
    except InputError as error:  # other ranks may have other arguments, and would wait for this one
        refusal = error
    try:
        # A signal that comes while the libraries load must not end a job that could save.
        with signals.noting("checkpoint" in options):
            _execute(options, refusal)
    except DsgtError as error:
        prefix = "dsgt: error:" if isinstance(error, InputError) else "dsgt:"
        if leads():
            with suppress(OSError):
                print(prefix, visible_lines(str(error)), file=sys.stderr, flush=True)
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    return 0


def _parse(argv: Sequence[str] | None) -> dict[str, Any]:
    """Empty after ``--help`` or ``--version``, which one rank answers."""
    answer = io.StringIO()
    with suppress(SystemExit), redirect_stdout(answer):
        return vars(build_parser().parse_args(argv))
    if leads():
        show(answer.getvalue())
    return {}


def _set_up_process() -> None:
    """Idle BLAS threads, and collecting garbage among the libraries' objects, would be a third of a short job."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _execute(options: dict[str, Any], refusal: InputError | None) -> None:
    command, outputs = options.pop("command", None), Outputs.take_from(options)
    with connect(timeout=options.get("timeout", DEFAULT_TIMEOUT)) as world:
        with world.together():
            if refusal:
                raise refusal
            if world.rank == 0:
                outputs.check(options)
        world.agree({"command": command})
        if command is None:
            return
        result = getattr(dsgt_mpi, command)(**options)
    # The other ranks are patient now, since drawing the figures is no stall.
    with connect() as world, world.together():
        if world.rank == 0:
            outputs.write(result)
    if not result.reliable:
        raise NoRegionError(result.verdict)
