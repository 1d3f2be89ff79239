"""Reading one site: the complete rows of the columns that a model uses."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from dsgt_mpi.arrays import Indices, Mask
from dsgt_mpi.errors import InputError, require
from dsgt_mpi.sites import cells
from dsgt_mpi.sites.cells import Column
from dsgt_mpi.sites.delimited import Delimited
from dsgt_mpi.sites.labels import locate
from dsgt_mpi.sites.sources import Source, is_path


@dataclass
class Table:
    name: str
    place: Callable[[int], str]
    """Where a row of the source is, for messages."""
    rows: int
    dropped: int = 0
    clusters: Indices | None = None

    def __post_init__(self) -> None:
        self.columns: dict[str, Column] = {}
        self.complete = np.ones(self.rows, bool)
        """Which of the source's rows are kept."""

    def refuse(self, what: str, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.name}, {self.place(int(np.flatnonzero(self.complete)[row]))}, {what}: {problem}")

    def refuse_any(self, what: str, faulty: Mask, problem: str, first_row: int = 0) -> None:
        if faulty.any():
            self.refuse(what, first_row + int(np.nonzero(faulty)[0][0]), problem)

    def keep(self, rows: Mask) -> None:
        if dropped := self.rows - int(np.count_nonzero(rows)):
            self.complete[self.complete.copy()] = rows
            self.rows, self.dropped = self.rows - dropped, self.dropped + dropped
            self.clusters = None if self.clusters is None else self.clusters[rows]
            for name, column in self.columns.items():
                self.columns[name] = column[rows]


@dataclass
class Reader:
    names: Sequence[str]
    levels: Collection[str]
    """The columns that the formula declares to be levels."""
    na: Sequence[str]
    encoding: str
    cluster: str | None = None

    @property
    def missing(self) -> list[str]:
        return [*cells.MISSING, *(token.strip() for token in self.na)]

    def read(self, source: Source) -> Table:
        name, content = source
        wanted = [*self.names, *([self.cluster] if self.cluster else [])]
        try:
            if not is_path(content):
                table = self._from_frame(name, content, wanted)
            elif content.suffix.lower() in (".parquet", ".pq"):
                from pyarrow.parquet import ParquetFile

                with pa.OSFile(os.fsencode(content)) as stream, ParquetFile(stream) as file:
                    header = file.schema_arrow.names
                    stored = [header[position] for position in locate(wanted, header, name).values()]
                    table = self._from_frame(name, file.read(stored or header[:1], use_threads=False), wanted)
            else:
                table = self._from_text(Delimited(name, content, wanted, self.encoding))
        except (OSError, pa.ArrowException) as error:
            reason = os.strerror(code) if (code := getattr(error, "errno", 0)) else str(error).partition("\n")[0]
            raise InputError(f"cannot read {name}: {reason}") from None
        require(table.rows + table.dropped > 0, f"{name} has no rows")
        pa.default_memory_pool().release_unused()
        return table

    def _from_text(self, file: Delimited) -> Table:
        parsed: dict[str, list[pa.Array]] = {name: [] for name in self.names}
        clusters = []
        for batch in file.batches():
            for name, batches in parsed.items():
                batches.append(cells.parse(batch[name], self.missing))
            if self.cluster:
                clusters.append(cells.parse(batch[self.cluster], self.missing, numbers=False))
        table = Table(file.name, file.place, file.rows)
        for name in self.names:
            table.columns[name] = self._join(table, name, parsed.pop(name), name in self.levels)
            pa.default_memory_pool().release_unused()
        if clusters:
            table.clusters = pa.concat_arrays(clusters).indices.fill_null(-1).to_numpy()
        _drop_incomplete(table)
        table.dropped -= file.blank_rows
        return table

    def _from_frame(self, site: str, frame: Any, wanted: list[str]) -> Table:
        keys = _keys(site, frame)
        found = {name: frame[keys[at]] for name, at in locate(wanted, [str(key) for key in keys], site).items()}
        require(all(hasattr(column, "__len__") for column in found.values()), f"{site}: each column must be an array")
        lengths = {len(column) for column in found.values()} or {len(frame[key]) for key in keys[:1]} or {len(frame)}
        require(len(lengths) == 1, f"the columns of {site} differ in length")
        table = Table(site, lambda row: f"row {row + 1}", lengths.pop())
        for name in self.names:
            table.columns[name] = self._typed(table, name, found[name])
        if self.cluster:
            words = cells.parse(_to_arrow(found[self.cluster]).cast(pa.string()), self.missing, numbers=False)
            table.clusters = words.indices.fill_null(-1).to_numpy()
        _drop_incomplete(table)
        return table

    def _typed(self, table: Table, name: str, values: Any) -> Column:
        """A column that already has a type. Floats are not copied."""
        kind = getattr(values, "dtype", None)
        if isinstance(kind, np.dtype) and kind.kind in "fiu" and not np.ma.isMA(values) and values.ndim <= 2:
            return cells.as_numbers(np.asarray(values, float), self.missing)
        array = _to_arrow(values)
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
            return self._join(table, name, [array.cast(pa.float64(), safe=False)], False)
        declared = pa.types.is_dictionary(array.type)
        parsed = cells.parse(array.cast(pa.string()), self.missing, numbers=not declared)
        # Codes such as postcodes are kept as text on purpose; a mark for missing values is the other usual reason.
        if (
            parsed.type == pa.float64()
            and name not in self.levels
            and parsed.null_count == array.null_count < len(array)
        ):
            raise InputError(f"{table.name} stores the numbers of {name!r} as text; convert them, or write C({name})")
        return self._join(table, name, [parsed], declared or name in self.levels)

    def _join(self, table: Table, name: str, batches: list[pa.Array], levels: bool) -> Column:
        return cells.join(name, batches, self.missing, levels, partial(table.refuse, f"column {name!r}"))


def _keys(site: str, frame: Any) -> list[Any]:
    if isinstance(frame, Mapping | pd.DataFrame):
        return list(frame)
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        return list(frame.dtype.names)
    require(
        hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"),
        f"{site} must be a path, a pandas or Polars frame, or a dict of arrays by name, not {type(frame).__name__}",
    )
    return frame.column_names if isinstance(frame, pa.Table) else frame.columns


def _to_arrow(values: Any) -> pa.Array:
    if hasattr(values, "to_arrow"):  # Polars
        values = values.to_arrow()
    elif not isinstance(values, pa.Array | pa.ChunkedArray):
        require(np.ndim(values) == 1, "a column must have one axis, or be a NumPy matrix of numbers")
        series = pd.Series(values).infer_objects()
        values = pa.array(series.astype("string") if series.dtype == object else series)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _drop_incomplete(table: Table) -> None:
    complete = np.ones(table.rows, bool) if table.clusters is None else table.clusters >= 0
    for name, column in table.columns.items():
        if isinstance(column, pd.Categorical):
            complete &= column.codes >= 0
        elif not np.isfinite(column).all():
            table.refuse_any(f"column {name!r}", np.isinf(column), "the value is infinite")
            complete &= ~np.isnan(column).reshape(table.rows, -1).any(axis=1)
    table.keep(complete)
