"""The options of ``run``, ``coverage`` and ``paper``. Nothing heavy is imported, since the command reads them."""

import os
from argparse import ArgumentTypeError
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dsgt_mpi.core.declared import JobOptions, option
from dsgt_mpi.engine.settings import SimulationOptions


def counts(text: str) -> list[int]:
    if ",0" in text:
        raise ArgumentTypeError(f"commas separate horizons, so write {text} without thousands separators")
    return [int(word) for word in text.split(",")]


@dataclass(kw_only=True)
class SaveOptions:
    checkpoint: str | os.PathLike[str] | None = option(
        None, "A folder to save in as the job goes. The same command resumes.", type=Path, metavar="DIR"
    )
    save_every: float = option(60.0, "The time between saves.", type=float, metavar="SECONDS")


@dataclass(kw_only=True)
class OngoingRunOptions(SimulationOptions):
    replication: int | None = option(
        None, "Replay this replication of the study with the same options; they count from 0.", type=int, metavar="N"
    )
    record_every: int | None = option(
        None, "Record every agent's iterate, and the estimate, at this spacing in iterations.", type=int, metavar="K"
    )


@dataclass(kw_only=True)
class RunOptions(SaveOptions, OngoingRunOptions):
    iterations: int = option(5000, "Samples, or mini-batches, for each agent, warm-up included.", type=int, metavar="K")


@dataclass(kw_only=True)
class StudyOptions(SaveOptions, SimulationOptions):
    iterations: int | Iterable[int] = option(
        5000, "The horizons at which the regions are judged.", type=counts, metavar="K1,K2,…"
    )
    replications: int = option(1000, "The number of independent runs.", type=int, metavar="R")
    record_every: int | None = option(
        None, "Add a horizon at every multiple of this, up to the last one.", type=int, metavar="K"
    )


@dataclass(kw_only=True)
class PaperOptions(SaveOptions, JobOptions):
    out: str | os.PathLike[str] | None = option(
        None, "A folder for the table and the figures.", type=Path, metavar="DIR", required=True
    )
    iterations: int | Iterable[int] = option((2000, 5000, 30000), "The horizons.", type=counts, metavar="K1,K2,…")
    replications: int = option(500, "The number of independent runs.", type=int, metavar="R")
