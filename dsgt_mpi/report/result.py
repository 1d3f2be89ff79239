"""What every result shares: its settings, its text and page, and its JSON file."""

import os
import platform
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
import numpy as np

from dsgt_mpi import __version__
from dsgt_mpi.comm.network import Network
from dsgt_mpi.core import files
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT = 2
KINDS = {kind: f"{kind.title()}Result" for kind in ("run", "coverage", "sweep", "paper", "fit")}
LIBRARIES = ("numpy", "scipy", "numba", "mpi4py", "formulaic", "pyarrow")
"""A result records the versions of those that its job loaded."""
MAX_DRAWN_EDGES = 2_000


@dataclass
class Layout:
    """The agents' graph, and the ranks that hosted it."""

    agents: int
    ranks: int
    mpi: str | None
    spectral_gap: float
    edge_count: int
    edges: list[list[int]]
    """Empty for a graph too large to draw."""

    @classmethod
    def of(cls, network: Network) -> "Layout":
        edges, world = network.weights.edges, network.world
        drawn = edges.tolist() if len(edges) <= MAX_DRAWN_EDGES else []
        return cls(network.agents, world.size, world.library, network.weights.gap, len(edges), drawn)

    def __str__(self) -> str:
        hosts = f"on {self.ranks} ranks of {self.mpi}" if self.mpi else "in one process"
        edges = count(self.edge_count, "edge")
        return f"{count(self.agents, 'agent')} {hosts}; {edges}, spectral gap {self.spectral_gap:.3g}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _versions() -> dict[str, str]:
    libraries = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    return {"dsgt_mpi": __version__, "python": platform.python_version(), **libraries}


@dataclass(kw_only=True, repr=False, eq=False)
class Result(ABC):
    """Fields are the keys of the JSON file."""

    kind: ClassVar[str]
    """The command that gives this result."""

    settings: dict[str, Any]
    """The keyword arguments that give this result again."""
    seed: int
    layout: Layout
    resumed_from: int = 0
    versions: dict[str, str] = field(default_factory=_versions)

    @property
    @abstractmethod
    def verdict(self) -> str:
        """What the reader most needs to know, in a sentence or a few."""

    @property
    def reliable(self) -> bool:
        """False when the result supports no region. The command then exits 3."""
        return True

    @abstractmethod
    def sections(self) -> list[Table | str]:
        """The tables and paragraphs that follow the verdict."""

    @abstractmethod
    def figures(self) -> dict[str, "Figure"]:
        """Matplotlib figures, by title."""

    def csv_table(self) -> "DataFrame":
        """What `save_csv` and ``--csv`` write: the columns, without the index. By default, the first table's cells."""
        import pandas as pd

        table = next(section for section in self.sections() if isinstance(section, Table))
        return pd.DataFrame(table.rows, columns=table.header)

    @classmethod
    def upgrade(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """The content of a file of an earlier format, as `FORMAT` has it. New fields with defaults need nothing."""
        return content

    def summary(self) -> str:
        return "\n\n".join(map(str, [self.verdict, *self.sections()]))

    def __repr__(self) -> str:
        return self.summary()

    def to_dict(self) -> dict[str, Any]:
        return msgspec.json.decode(self._json())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON that `load` reads back. Numbers that are not finite become null."""
        with files.replacing(Path(path)) as file:
            file.write(msgspec.json.format(self._json()) + b"\n")

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that needs no other file."""
        from dsgt_mpi.report import page

        with files.replacing(Path(path)) as file:
            file.write(page.page(self).encode(errors="replace"))

    def _repr_html_(self) -> str:
        from dsgt_mpi.report import page

        return page.fragment(self)

    def _json(self) -> bytes:
        content = {"format": FORMAT, "kind": self.kind} | msgspec.to_builtins(
            self, enc_hook=lambda array: array.tolist()
        )
        return msgspec.json.encode(content)


def load(path: str | os.PathLike[str]) -> Any:
    """The result that `Result.save` or ``--json`` wrote."""
    try:
        content = msgspec.json.decode(Path(path).read_bytes(), type=dict)
        version = content["format"]
        require(version <= FORMAT, f"{path} has format {version}, from a later dsgt-mpi; upgrade to read it")
        result = getattr(import_module("dsgt_mpi"), KINDS[content["kind"]])
        if version < FORMAT:
            content = result.upgrade(content, version)
        return msgspec.convert(content, result, dec_hook=lambda _, values: np.array(values, float))
    except (OSError, msgspec.MsgspecError) as error:
        raise InputError(f"cannot load a result from {path}: {error}") from None
    except (KeyError, TypeError):
        raise InputError(f"{path} is not a dsgt-mpi result") from None
