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
from dsgt_mpi.comm.world import DEFAULT_TIMEOUT, connect, leads
from dsgt_mpi.core import files, signals
from dsgt_mpi.core.declared import JobOptions
from dsgt_mpi.core.errors import DsgtError, InputError, NoRegionError, require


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
        common = command.add_argument_group("on every command")
        add_flags(common, JobOptions)
        add = common.add_argument
        add("--json", type=Path, metavar="PATH", help="write the result as JSON")
        add("--report", type=Path, metavar="FILE.html", help="write the result as one self-contained page")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    _set_up_process()
    options: dict[str, Any] = {}
    refusal = None
    try:
        with redirect_stdout(sys.stdout if leads() else io.StringIO()):
            options = vars(build_parser().parse_args(argv))
    except SystemExit:  # --help or --version
        pass
    except InputError as error:  # other ranks may have other arguments, and would wait for this one
        refusal = error
    try:
        # A signal that comes while the libraries load must not end a job that could save.
        with signals.noting("checkpoint" in options):
            _execute(options, refusal)
    except DsgtError as error:
        if leads():
            print(f"dsgt: {'error: ' * isinstance(error, InputError)}{error}", file=sys.stderr, flush=True)
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    return 0


def _set_up_process() -> None:
    """Idle BLAS threads, and collecting garbage among the libraries' objects, would be a third of a short job."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _execute(options: dict[str, Any], refusal: InputError | None) -> None:
    command, json, report = (options.pop(name, None) for name in ("command", "json", "report"))
    with connect(timeout=options.get("timeout", DEFAULT_TIMEOUT)) as world:
        with world.together():
            if refusal:
                raise refusal
            if world.rank == 0:
                _check_outputs([(path, kind) for path, kind in [(json, "json"), (report, "html")] if path], options)
        world.agree({"command": command})
        if command is None:
            return
        result = getattr(dsgt_mpi, command)(**options)
    # The other ranks are patient now, since drawing the figures is no stall.
    with connect() as world, world.together():
        if world.rank == 0:
            with suppress(BrokenPipeError):  # as in `dsgt run --json run.json | head -1`
                print(f"{result.summary()}\n" if result.reliable else "", end="", flush=True)
            if json:
                result.save(json)
            if report:
                result.save_report(report)
    if not result.reliable:
        raise NoRegionError(result.verdict)


def _check_outputs(outputs: list[tuple[Path, str]], options: dict[str, Any]) -> None:
    graphs, problems = (
        [value] if isinstance(value := options.get(key, []), str) else value for key in ("graph", "problem")
    )
    sites = [name for site in options.get("sites", []) for name in files.matching(site)]
    inputs = [*sites, *graphs, *(problem.rpartition(":")[0] for problem in problems)]
    taken = {Path(name).resolve() for name in inputs}
    if "checkpoint" in options:
        taken.add((options["checkpoint"] / "checkpoint.json").resolve())
    for path, kind in outputs:
        require(path.resolve() not in taken, f"cannot write {path}: this command already reads or writes it")
        if path.parent in (options.get("out"), options.get("checkpoint")):
            files.make_folder(path.parent)
        files.check_writable(path)
        if path.is_file() and path.suffix != f".{kind}":  # `--json sites/*.csv` would replace the first site
            with path.open("rb") as file:
                ours = file.read(1) in {"json": b"{", "html": b"<"}[kind]
            require(ours, f"{path} exists and is not {kind.upper()}, so it is not replaced; name another output")
        taken.add(path.resolve())
