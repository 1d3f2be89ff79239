"""What the results of all simulations share, and what those of studies share."""

import os
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from dsgt_mpi.problems.builtin import BUILT_IN
from dsgt_mpi.report import command
from dsgt_mpi.report.result import Result, write_csv

if TYPE_CHECKING:
    import pandas as pd

NOT_KEPT = "this result is from dsgt-mpi 0.1.0, which kept no single replications; run the study again"


@dataclass(kw_only=True, repr=False, eq=False)
class SimulationResult(Result):
    def _subject(self) -> str:
        """As in "sgd on logistic, links drop=0.2"."""
        settings = self.settings
        links = f", links {settings['links']}" if settings.get("links") else ""
        return f"{settings.get('algorithm', 'tracking')} on {settings['problem']}{links}"

    def python_objects(self) -> list[str]:
        """A problem that is neither built in nor in a file goes by the name that its author gave it."""
        problems = command.texts(self.settings["problem"])
        own = any(name.partition(":")[0] not in BUILT_IN and ".py:" not in name for name in problems)
        labelled = Result.python_objects(self)
        return [name for name in self.settings if name in labelled or (own and name == "problem")]


@dataclass(kw_only=True, repr=False, eq=False)
class StudyResult(SimulationResult):
    bulky: ClassVar[tuple[str, ...]] = ("outcomes",)

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """The rows, as a table."""

    @abstractmethod
    def replications(self) -> "pd.DataFrame":
        """A line for each replication, horizon, method and agent."""

    def csv_table(self) -> "pd.DataFrame":
        return self.to_frame()

    def save_replications(self, path: str | os.PathLike[str]) -> None:
        """Write `replications` as CSV."""
        write_csv(path, self.replications())

    @classmethod
    def upgrade(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """The coverage among unflagged runs follows from what format 1 has."""
        for row in content["rows"]:
            if row["flagged"] < 1:
                row["coverage_unflagged"] = 1 - row["silent_miss"] / (1 - row["flagged"])
        return content
