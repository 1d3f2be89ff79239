"""What a command writes: checked before the work starts, and written so that one failure costs no other output."""

import csv
import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from dsgt_mpi.core import files
from dsgt_mpi.core.errors import InputError, require

OUR_COLUMNS = {
    "term",
    "estimate",
    "std_error",
    "method",
    "agent",
    "iterations",
    "coverage",
    "rows_used",
    "rows_dropped",
}
"""A CSV file with two of these is taken for an earlier result, and may be replaced. Any other may be data."""
OTHER_FORMATS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".dta", ".sav", ".rds", ".docx", ".pdf", ".gz"}
"""Programs would not open text under these endings."""


@dataclass
class Outputs:
    json: Path | None = None
    report: Path | None = None
    csv: Path | None = None
    csv_replications: Path | None = None
    figures: Path | None = None
    figure_format: str = "pdf"

    @staticmethod
    def add_flags(command: ArgumentParser, *, study: bool) -> None:
        add = command.add_argument_group("outputs").add_argument
        add("--json", type=Path, metavar="PATH", help="Write the result as JSON.")
        add("--report", type=Path, metavar="FILE.html", help="Write the result as one self-contained page.")
        add("--csv", type=Path, metavar="PATH", help="Write the result's table as CSV.")
        if study:
            add("--csv-replications", type=Path, metavar="PATH", help="Write each replication's outcome as CSV.")
        add("--figures", type=Path, metavar="DIR", help="Write each figure as a file in this folder.")
        add("--figure-format", choices=["pdf", "svg", "png"], help="The format of --figures. Default: pdf.")

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> "Outputs":
        return cls(**{field.name: options.pop(field.name) for field in fields(cls) if field.name in options})

    def check(self, options: dict[str, Any]) -> None:
        """``options`` are the command's others, which name its inputs and its folders."""
        folders = [Path(name) for name in (options.get("out"), options.get("checkpoint"), self.figures) if name]
        taken = {files.real(name) for name in _inputs(options)}
        taken |= {place for folder in map(files.real, folders) for place in (folder, *folder.parents)}
        kinds = [(self.json, "json"), (self.report, "html"), (self.csv, "csv"), (self.csv_replications, "csv")]
        for path, kind in kinds:
            if path is None:
                continue
            require(
                path.suffix.lower() not in OTHER_FORMATS,
                f"cannot write {path}: this output is {kind.upper()}, so name it {path.stem}.{kind}",
            )
            target = files.real(path)
            in_checkpoint = "checkpoint" in options and target.parent == files.real(options["checkpoint"])
            clashes = target in taken or (in_checkpoint and files.CHECKPOINT_FILES.fullmatch(target.name))
            require(not clashes, f"cannot write {path}: this command already reads or writes it")
            if target.parent in map(files.real, folders):
                files.make_folder(target.parent)
            files.check_writable(path)
            require(  # `--csv sites/*.csv` would replace the first site
                _may_replace(path, kind),
                f"{path} exists and is not {kind.upper()} from dsgt, so it is not replaced; name another output",
            )
            taken.add(target)
        if self.figures:
            files.make_folder(self.figures)

    def write(self, result: Any) -> None:
        """The files, and then the text. Raises the first failure once all have been tried."""
        writers: list[tuple[Any, Callable[[Any], Any]]] = [
            (self.json, result.save),
            (self.csv, result.save_csv),
            (self.csv_replications, lambda path: result.save_replications(path)),
            (self.report, result.save_report),
            (self.figures, partial(result.save_figures, format=self.figure_format)),
            (result.reliable and f"{result.summary()}\n", show),
        ]
        failures = []
        for target, write in writers:
            try:
                if target:
                    write(target)
            except InputError as error:
                failures.append(error)
        if failures:
            raise failures[0]


def show(text: str) -> None:
    """Print. A reader may stop early, as in ``dsgt run | head -1``; any other failure is an error."""
    try:
        print(text, end="", flush=True)
    except OSError as error:
        with Path(os.devnull).open("wb") as nowhere:  # or Python would fail on the same text again as it exits
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write to standard output: {error.strerror}") from None


def _inputs(options: dict[str, Any]) -> list[str]:
    """Every file that the options may name: as it stands, by a pattern, or as in ``path.py:name``."""
    names = []
    for value in options.values():
        for text in value if isinstance(value, list | tuple) else [value]:
            if isinstance(text, str):
                names += [*files.matching(text), text.rpartition(":")[0]]
    return [name for name in names if os.path.lexists(name)]


def _may_replace(path: Path, kind: str) -> bool:
    if not path.is_file() or str(path.parent) in ("/dev", "/dev/fd"):
        return True
    if not os.access(path, os.R_OK):
        return False
    with path.open(errors="replace") as file:
        start = file.readline(10_000)
    if kind == "csv":
        return not start or len(OUR_COLUMNS.intersection(next(csv.reader([start])))) >= 2
    return not start or path.suffix == f".{kind}" or start.startswith("{" if kind == "json" else "<")
