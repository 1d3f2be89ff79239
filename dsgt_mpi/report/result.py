"""What every result shares: its settings, its text and page, and its JSON file."""

import os
import platform
import re
import sys
from abc import ABC, abstractmethod
from dataclasses import MISSING, dataclass, field, fields
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
import numpy as np

from dsgt_mpi import __version__
from dsgt_mpi.comm.network import Network
from dsgt_mpi.core import files, options
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.core.text import spreadsheet_cell, visible_lines
from dsgt_mpi.report import command
from dsgt_mpi.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT = 2
LIBRARIES = ("numpy", "scipy", "numba", "mpi4py", "formulaic", "pyarrow")
"""A result records the versions of those that its job loaded."""
MAX_DRAWN_EDGES = 2_000
BY_TERM = {"estimate": 1, "std_error": 1, "solution": 1, "covariance": 2, "true_covariance": 2}
"""Where a result has these arrays, they have so many axes, and each runs over its ``terms``."""


@dataclass
class Layout:
    """The agents' graph, and the ranks that hosted it."""

    agents: int
    ranks: int
    mpi: str | None
    spectral_gap: float
    edge_count: int
    edges: list[list[int]]
    """Empty for a graph too large to draw. For a graph that changes, these are the edges of all its rounds."""
    directed: bool = False
    """Whether an edge (i, j) means only that i sends to j."""
    changing: bool = False
    """Whether the graph changes from round to round. The spectral gap is then that of the mean weights."""

    @classmethod
    def of(cls, network: Network) -> "Layout":
        weights, world = network.weights, network.world
        drawn = weights.edges.tolist() if len(weights.edges) <= MAX_DRAWN_EDGES else []
        kind = {"directed": weights.directed, "changing": weights.changing}
        return cls(network.agents, world.size, world.library, weights.gap, len(weights.edges), drawn, **kind)

    def __str__(self) -> str:
        hosts = f"on {self.ranks} ranks of {self.mpi}" if self.mpi else "in one process"
        edges = count(self.edge_count, "directed edge" if self.directed else "edge")
        gap = " in turn, mean spectral gap" if self.changing else ", spectral gap"
        return f"{count(self.agents, 'agent')} {hosts}; {edges}{gap} {self.spectral_gap:.3g}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _versions() -> dict[str, str]:
    libraries = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    return {"dsgt_mpi": __version__, "python": platform.python_version(), **libraries}


@dataclass(kw_only=True, repr=False, eq=False)
class Result(ABC):
    """Fields are the keys of the JSON file."""

    kind: ClassVar[str]
    """The command that gives this result. The package's class for it is named after it, as `RunResult` is."""
    operands: ClassVar[tuple[str, ...]] = ()
    """The settings that the command takes without a flag."""
    repeated: ClassVar[tuple[str, ...]] = ()
    """The lists whose flag is given once for each value. Other lists are joined by commas."""
    bulky: ClassVar[tuple[str, ...]] = ()
    """The fields that nobody reads by eye. The file gives each one line, not one for every number."""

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

    def python_objects(self) -> list[str]:
        """The settings whose values only label an object, such as "your graph", which no command could pass."""
        return [name for name, value in self.settings.items() if command.is_label(value)]

    def command_words(self) -> list[str]:
        """What follows ``dsgt`` in the command that gives this result again."""
        return [self.kind, *command.words(self.settings, self.operands, self.repeated)]

    def command(self) -> str | None:
        """The shell command that gives this result again; None if it rests on `python_objects`."""
        if self.python_objects():
            return None
        return command.line(self.command_words(), self.layout.ranks)

    def graph_figures(self) -> dict[str, "Figure"]:
        """The agents' graph, unless it is too large to draw."""
        from dsgt_mpi.report import graph_figure

        layout = self.layout
        return {"Graph": graph_figure.draw(layout.edges, layout.directed)} if layout.edges else {}

    def summary(self) -> str:
        return visible_lines("\n\n".join(map(str, [self.verdict, *self.sections()])))

    def __repr__(self) -> str:
        return self.summary()

    def to_dict(self) -> dict[str, Any]:
        return msgspec.json.decode(self._json())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON that `load` reads back. Numbers that are not finite become null."""
        lines = []
        for key, value in msgspec.json.decode(self._json(), type=dict[str, msgspec.Raw]).items():
            text = bytes(value) if key in self.bulky else msgspec.json.format(value).replace(b"\n", b"\n  ")
            lines.append(b'  "%s": %s' % (key.encode(), text))
        _write(path, b"{\n%s\n}\n" % b",\n".join(lines))

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the result's table."""
        write_csv(path, self.csv_table())

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that needs no other file."""
        from dsgt_mpi.report import page

        _write(path, page.page(self, self.figures() | self.graph_figures()).encode(errors="replace"))

    def save_figures(self, folder: str | os.PathLike[str], format: str = "pdf") -> list[Path]:
        """Write each figure as ``pdf``, ``svg`` or ``png``, in a file named after its title. Gives the paths."""
        from dsgt_mpi.report import canvas

        options.one_of("figure format", format, canvas.FORMATS)
        folder, paths = files.as_path("the folder", folder), []
        files.make_folder(folder)
        for title, figure in (self.figures() | self.graph_figures()).items():
            name = "-".join(re.findall(r"[a-z0-9]+", title.lower().replace("'", "")))
            paths.append(folder / f"{name}.{format}")
            _write(paths[-1], canvas.render(figure, format))
        return paths

    def _repr_html_(self) -> str:
        from dsgt_mpi.report import page

        return page.fragment(self, self.figures())

    def check(self) -> None:
        """Raise, with any exception, if the fields of a loaded file do not fit together."""
        terms = getattr(self, "terms", None)
        if terms is not None:
            require(terms, "it has no terms")
            for declared in fields(self):
                array = getattr(self, declared.name)
                if declared.name in BY_TERM and array is not None:
                    left_out = not array.size and declared.default_factory is not MISSING
                    fits = array.shape == (len(terms),) * BY_TERM[declared.name]
                    require(fits or left_out, f"its {declared.name} does not match its terms")
        self.summary()

    def _json(self) -> bytes:
        content = {"format": FORMAT, "kind": self.kind} | msgspec.to_builtins(
            self, enc_hook=lambda array: array.tolist()
        )
        return msgspec.json.encode(content)


def _write(path: str | os.PathLike[str], content: bytes) -> None:
    path = files.as_path("the output", path)
    files.check_writable(path)
    with files.replacing(path) as file:
        file.write(content)


def write_csv(path: str | os.PathLike[str], frame: "DataFrame") -> None:
    """In UTF-8, without the index, and with text that stays text in a spreadsheet."""
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = frame[name].map(spreadsheet_cell)
    _write(path, safe.rename(columns=spreadsheet_cell).to_csv(index=False).encode())


def load(path: str | os.PathLike[str]) -> Any:
    """The result that `Result.save` or ``--json`` wrote."""
    path = files.as_path("the result's file", path)
    try:
        content: Any = msgspec.json.decode(path.read_bytes(), type=dict)
    except (OSError, msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InputError(f"cannot load a result from {path}: {error}") from None
    version, kind = content.get("format"), content.get("kind")
    require(type(version) is int and version > 0 and isinstance(kind, str), f"{path} is not a dsgt-mpi result")
    require(version <= FORMAT, f"{path} has format {version}, from a later dsgt-mpi; upgrade to read it")
    result_class: Any = getattr(import_module("dsgt_mpi"), f"{kind.title()}Result", None)
    require(result_class, f"{path} is not a dsgt-mpi result")
    try:
        if version < FORMAT:
            content = result_class.upgrade(content, version)
        result = msgspec.convert(content, result_class, dec_hook=_array)
        result.check()
    except Exception as error:  # whatever an edited file breaks
        raise InputError(f"cannot load a result from {path}, which is damaged: {error}") from error
    return result


def _array(_: type, values: Any) -> Any:
    if not isinstance(values, list):
        raise TypeError(f"Expected `array`, got {values!r:.40}")
    return np.array(values, float)
