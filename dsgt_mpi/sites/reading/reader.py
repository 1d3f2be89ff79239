"""Reading a site from a file or a table in memory."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.reading.cells import MISSING, Cells, trimmed, without_codes
from dsgt_mpi.sites.reading.delimited import Delimited
from dsgt_mpi.sites.reading.sources import Source, is_path
from dsgt_mpi.sites.reading.table import Table
from dsgt_mpi.sites.reading.typed import Frame, Parquet, is_numeric, to_arrow


@dataclass
class Reader:
    names: Sequence[str]
    levels: Collection[str]
    """The columns that the formula declares to be levels."""
    na: Sequence[str]
    encoding: str
    cluster: str | None = None
    private: bool = False
    """Whether other ranks will see a message, and may not see a cell."""

    def read(self, source: Source) -> Table:
        try:
            table = self._collect(source.name, self._open(source))
        except (OSError, pa.ArrowException) as error:
            reason = os.strerror(code) if (code := getattr(error, "errno", 0)) else str(error).partition("\n")[0]
            raise InputError(f"cannot read {source.name}: {reason}") from None
        require(table.rows + table.dropped > 0, f"{source.name} has no rows")
        pa.default_memory_pool().release_unused()
        return table

    def _open(self, source: Source) -> Delimited | Parquet | Frame:
        wanted = [*self.names, *filter(None, [self.cluster])]
        if not is_path(source.content):
            return Frame(*source, wanted)
        if source.content.suffix.lower() in (".parquet", ".pq"):
            return Parquet(*source, wanted)
        return Delimited(*source, wanted, self.encoding)

    def _collect(self, site: str, file: Delimited | Parquet | Frame) -> Table:
        missing = [*MISSING, *(token.strip() for token in self.na)]
        cells = {name: Cells(name, missing, name in self.levels, self.private) for name in self.names}
        arrays, clusters = {}, []
        for batch in file.batches():
            for name in self.names:
                if is_numeric(batch[name]):  # the user's own floats are not copied
                    arrays[name] = without_codes(np.asarray(batch[name], float), missing)
                else:
                    cells[name].add(to_arrow(batch[name]), file.typed)
            if self.cluster:  # as text, since a long identifier does not fit a float
                clusters.append(trimmed(to_arrow(batch[self.cluster]), missing).dictionary_encode())

        table = Table(site, file.place, file.rows, self.private, dropped=-file.blank_rows)
        for name in self.names:
            refuse = partial(table.refuse, f"column {name!r}")
            table.columns[name] = arrays.pop(name) if name in arrays else cells.pop(name).column(refuse)
        if clusters:
            table.clusters = pa.concat_arrays(clusters).indices.fill_null(-1).to_numpy()
        table.drop_incomplete()
        return table
