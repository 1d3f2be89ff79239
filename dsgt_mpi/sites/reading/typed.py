"""Sources whose columns have types: Parquet files, and tables in memory."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.reading.opened import Batch, Opened
from dsgt_mpi.sites.reading.request import Request

PARQUET_BATCH_ROWS = 65_536


class Parquet(Opened):
    def __init__(self, name: str, path: Path, request: Request, threaded: bool) -> None:
        self.name, self.path, self.decimal, self.threaded = name, path, request.decimal, threaded
        self.orders: dict[str, list[Any]] = {}
        with pa.OSFile(os.fsencode(path)) as stream:
            file = _parquet_file(stream)
            self.schema, self.rows = file.schema_arrow, file.metadata.num_rows
        self.positions = request.locate(self.schema.names, name)

    def batches(self) -> Iterator[Batch]:
        keys = {name: self.schema.names[position] for name, position in self.positions.items()}
        with pa.OSFile(os.fsencode(self.path)) as stream:
            file = _parquet_file(stream)
            for batch in file.iter_batches(PARQUET_BATCH_ROWS, columns=list(keys.values()), use_threads=self.threaded):
                for name, key in keys.items():
                    if _declares_order(batch[key], self.schema):
                        self.orders.setdefault(name, []).extend(batch[key].dictionary.to_pylist())
                yield {name: batch[key] for name, key in keys.items()}


class Frame(Opened):
    """A pandas or Polars frame, an Arrow table or batch, a structured array, or arrays by name."""

    def __init__(self, name: str, frame: Any, request: Request) -> None:
        keys, self.decimal = _keys(name, frame), request.decimal
        self.positions = request.locate(list(map(str, keys)), name)
        self.columns: Batch = {}
        self.orders: dict[str, list[Any]] = {}
        for column, position in self.positions.items():
            values = frame[keys[position]]
            axes = len(values.shape) if hasattr(values, "shape") else int(hasattr(values, "__len__"))
            require(axes == 1 or (axes == 2 and _is_numeric(values)), f"{name}: {column!r} is not a column or a matrix")
            self.columns[column] = array = np.asarray(values) if _is_numeric(values) else to_arrow(values)
            from_pandas = isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)
            if from_pandas or _declares_order(array, frame.schema if _is_arrow(frame) else None):
                self.orders[column] = self.columns[column].dictionary.to_pylist()
        lengths = set(map(len, self.columns.values())) or {len(frame[keys[0]]) if keys else len(frame)}
        require(len(lengths) == 1, f"the columns of {name} differ in length")
        self.rows = lengths.pop()

    def batches(self) -> Iterator[Batch]:
        yield self.columns


def to_arrow(values: Any) -> pa.Array:
    if hasattr(values, "to_arrow"):  # Polars
        values = values.to_arrow()
    elif not isinstance(values, pa.Array | pa.ChunkedArray):
        series = pd.Series(values).infer_objects()
        if isinstance(series.dtype, pd.CategoricalDtype):  # its levels may be intervals, or of mixed types
            series = series.cat.rename_categories(str)
        elif series.dtype == object:
            numeric = pd.api.types.infer_dtype(series) in ("decimal", "integer", "floating", "mixed-integer-float")
            series = series.astype("Float64" if numeric and not _has_long_integers(series) else "string")
        values = pa.array(series)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _has_long_integers(series: pd.Series) -> bool:
    return any(isinstance(value, int) and abs(value) > 2**53 for value in series)


def _parquet_file(stream: pa.NativeFile) -> Any:
    from pyarrow.parquet import ParquetFile

    return ParquetFile(stream, pre_buffer=False)


def _declares_order(values: Any, schema: pa.Schema | None) -> bool:
    """An Arrow dictionary is in the order of first appearance, unless it is marked, or came from pandas or R."""
    if not isinstance(values, pa.DictionaryArray):
        return False
    return bool(values.type.ordered or (schema is not None and {b"pandas", b"r"} & set(schema.metadata or {})))


def _is_numeric(values: Any) -> bool:
    """Whether NumPy holds the values as plain numbers."""
    kind = getattr(values, "dtype", None)
    return isinstance(kind, np.dtype) and kind.kind in "fiu" and not np.ma.isMA(values)


def _is_arrow(frame: Any) -> bool:
    return isinstance(frame, pa.Table | pa.RecordBatch)


def _keys(name: str, frame: Any) -> list[Any]:
    if isinstance(frame, Mapping | pd.DataFrame):
        return list(frame)
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        return list(frame.dtype.names)
    require(
        hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"),
        f"{name} must be a path, a pandas or Polars frame, or a dict of arrays by name, not {type(frame).__name__}",
    )
    return frame.schema.names if _is_arrow(frame) else frame.columns
