"""The ``dsgt`` command: parsing, output and exit status. Nothing heavy is imported until a command runs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import dsgt_mpi
from dsgt_mpi import files, signals
from dsgt_mpi.cli import fit, simulate
from dsgt_mpi.errors import DsgtError, InputError, NoRegionError, require
from dsgt_mpi.network.world import DEFAULT_TIMEOUT, connect, launcher


class Parser(argparse.ArgumentParser):
    """Options that are not given stay out of the namespace, so the Python functions own the defaults."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def build_parser() -> Parser:
    parser = Parser(prog="dsgt", description=dsgt_mpi.__doc__)
    parser.add_argument("--version", action="version", version=f"dsgt-mpi {dsgt_mpi.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command in [*simulate.add_commands(commands), fit.add_command(commands)]:
        add = command.add_argument_group("on every command").add_argument
        add("--seed", type=int, help="seed of the samples and of a random graph (default 0)")
        add("--level", type=float, help="confidence level (default 0.95)")
        add("--json", type=Path, metavar="PATH", help="write the result as JSON")
        add("--report", type=Path, metavar="FILE.html", help="write the result as one self-contained page")
        add("--timeout", type=float, metavar="SECONDS", help=f"longest wait for a rank (default {DEFAULT_TIMEOUT:g})")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    leads = (launcher() or ("", 0, 1))[1] == 0
    try:
        # A signal that comes while the libraries load must not end a job that could save.
        with signals.noting(any(word.startswith("--checkpoint") for word in (sys.argv if argv is None else argv))):
            _execute(argv, leads)
    except DsgtError as error:
        if leads:
            print(f"dsgt: {'error: ' * isinstance(error, InputError)}{error}", file=sys.stderr, flush=True)
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    return 0


def _execute(argv: Sequence[str] | None, leads: bool) -> None:
    with connect() as world:
        with world.together():
            try:
                options = vars(build_parser().parse_args(argv))
            except SystemExit:  # --help or --version
                options = {"command": None}
            outputs = {name: options.pop(name) for name in ("json", "report") if name in options}
            if leads:
                _check_outputs(list(outputs.values()), options)
        command = options.pop("command")
        world.agree({"command": command})
        if command is None:
            return
        result = getattr(dsgt_mpi, command)(**options)
        with world.together():
            if leads:
                print(result.summary() if result.reliable else "", end="\n" * result.reliable, flush=True)
                if "json" in outputs:
                    result.save(outputs["json"])
                if "report" in outputs:
                    result.save_report(outputs["report"])
        if not result.reliable:
            raise NoRegionError(result.verdict)


def _check_outputs(outputs: list[Path], options: dict[str, Any]) -> None:
    graphs, problems = (
        [value] if isinstance(value := options.get(key, []), str) else value for key in ("graph", "problem")
    )
    inputs = [*options.get("sites", []), *graphs, *(problem.rpartition(":")[0] for problem in problems)]
    taken = {Path(name).resolve() for name in inputs}
    if "out" in options:
        files.make_folder(options["out"])
    for path in outputs:
        require(path.resolve() not in taken, f"cannot write {path}: this command already reads or writes it")
        files.check_writable(path)
        taken.add(path.resolve())
