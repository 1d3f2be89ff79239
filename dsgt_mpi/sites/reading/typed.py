"""Sources whose columns have types, Parquet files and tables in memory, as batches like those of a CSV file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.reading.labels import locate


class Typed:
    typed, rows, blank_rows = True, 0, 0

    @staticmethod
    def place(row: int) -> str:
        return f"row {row + 1}"


class Parquet(Typed):
    def __init__(self, name: str, path: Path, wanted: Sequence[str]) -> None:
        self.name, self.path, self.wanted = name, path, wanted

    def batches(self) -> Iterator[dict[str, Any]]:
        from pyarrow.parquet import ParquetFile

        with pa.OSFile(os.fsencode(self.path)) as stream, ParquetFile(stream, pre_buffer=False) as file:
            header, self.rows = file.schema_arrow.names, file.metadata.num_rows
            keys = {name: header[position] for name, position in locate(self.wanted, header, self.name).items()}
            for batch in file.iter_batches(32_768, columns=list(keys.values()), use_threads=False):
                yield {name: batch[key] for name, key in keys.items()}


class Frame(Typed):
    """A pandas or Polars frame, an Arrow table, a structured array, or arrays by name."""

    def __init__(self, name: str, frame: Any, wanted: Sequence[str]) -> None:
        keys = _keys(name, frame)
        self.columns = {column: frame[keys[at]] for column, at in locate(wanted, list(map(str, keys)), name).items()}
        for column, values in self.columns.items():
            axes = len(values.shape) if hasattr(values, "shape") else int(hasattr(values, "__len__"))
            require(axes == 1 or (axes == 2 and is_numeric(values)), f"{name}: {column!r} is not a column or a matrix")
        lengths = set(map(len, self.columns.values())) or {len(frame[keys[0]]) if keys else len(frame)}
        require(len(lengths) == 1, f"the columns of {name} differ in length")
        self.rows = lengths.pop()

    def batches(self) -> Iterator[dict[str, Any]]:
        yield self.columns


def is_numeric(values: Any) -> bool:
    """Whether NumPy holds the values as plain numbers."""
    kind = getattr(values, "dtype", None)
    return isinstance(kind, np.dtype) and kind.kind in "fiu" and not np.ma.isMA(values)


def to_arrow(values: Any) -> pa.Array:
    if hasattr(values, "to_arrow"):  # Polars
        values = values.to_arrow()
    elif not isinstance(values, pa.Array | pa.ChunkedArray):
        series = pd.Series(values).infer_objects()
        if isinstance(series.dtype, pd.CategoricalDtype):  # its levels may be intervals, or of mixed types
            series = series.cat.rename_categories(str)
        values = pa.array(series.astype("string") if series.dtype == object else series)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _keys(name: str, frame: Any) -> list[Any]:
    if isinstance(frame, Mapping | pd.DataFrame):
        return list(frame)
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        return list(frame.dtype.names)
    require(
        hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"),
        f"{name} must be a path, a pandas or Polars frame, or a dict of arrays by name, not {type(frame).__name__}",
    )
    return frame.column_names if isinstance(frame, pa.Table) else frame.columns
