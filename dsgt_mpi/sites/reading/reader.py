"""Reading a site from a file or a table in memory."""

import builtins
import os

import numpy as np
import pandas as pd
import pyarrow as pa

from dsgt_mpi.comm.threads import Map
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.reading import foreign
from dsgt_mpi.sites.reading.cells import MISSING, NA, Cells, Column, as_floats, trimmed
from dsgt_mpi.sites.reading.delimited import Delimited
from dsgt_mpi.sites.reading.faults import SiteError, at_each
from dsgt_mpi.sites.reading.labels import label
from dsgt_mpi.sites.reading.opened import Opened
from dsgt_mpi.sites.reading.request import SITE, Request
from dsgt_mpi.sites.reading.sources import Source, is_path
from dsgt_mpi.sites.reading.table import Table
from dsgt_mpi.sites.reading.typed import Frame, Parquet, to_arrow

MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def read(source: Source, request: Request, site: str = "", map: Map = map) -> Table:
    """Every row, the incomplete ones too. ``site`` is the value of that variable, if the source has no such column."""
    try:
        table = _collect(source.name, _open(source, request, map), request)
    except (OSError, pa.ArrowException) as error:
        if code := getattr(error, "errno", 0):
            raise InputError(f"cannot read {source.name}: {os.strerror(code)}") from None
        problem = f"cannot read {source.name}"
        raise SiteError(f"{problem}: {str(error).splitlines()[0]}", f"{problem}: it is damaged") from None
    require(table.rows + table.dropped > 0, f"{source.name} has no rows")
    if table.named_by_file:
        require(site, f"{source.name} has no column {SITE!r}")
        if SITE in request.names:
            table.columns[SITE] = pd.Categorical.from_codes(np.zeros(table.rows, np.int8), pd.Index([site], object))
        if request.cluster == SITE:
            table.clusters, table.cluster_names = np.zeros(table.rows, np.int32), pa.array([site])
    return table


def _open(source: Source, request: Request, map: Map) -> Opened:
    name, content = source
    if not is_path(content):
        return Frame(name, content, request)
    ending = content.suffix.lower()
    if ending in (".parquet", ".pq"):
        return Parquet(name, content, request, threaded=map is not builtins.map)
    if ending in foreign.SPREADSHEETS:
        return foreign.Spreadsheet(name, content, request)
    if ending in foreign.DATA_SETS:
        return foreign.data_set(name, content, request)
    require(ending not in (".rds", ".rda", ".rdata"), f"{name} is in R's own format; save it as CSV or Parquet")
    return Delimited(name, content, request, map)


def _collect(site: str, file: Opened, request: Request) -> Table:
    names = [name for name in request.names if name in file.positions]
    most_rows = MEMORY // (16 * max(len(names), 1))  # a double in the table, and one in the design
    cells = {name: Cells(name, request, file.typed, file.decimal, min(file.rows, most_rows)) for name in names}
    no_cluster = [*MISSING, *request.na, *([] if file.typed else [NA])]
    arrays, clusters = {}, []
    for batch in file.batches():
        require(file.rows <= most_rows, f"{site} has more rows than the {most_rows:,} that this machine can hold")
        for name in names:
            if isinstance(batch[name], np.ndarray):  # the user's own doubles are not copied
                arrays[name] = as_floats(batch[name], name, request).view()
                arrays[name].flags.writeable = False
            else:
                cells[name].add(batch[name])
        if request.cluster in batch:
            clusters.append(trimmed(to_arrow(batch[request.cluster]), no_cluster).dictionary_encode())

    table = Table(site, file.place, file.rows, codes=dict(file.codes), typed=file.typed, dropped=-file.blank_rows)
    table.named_by_file = SITE in request.wanted and SITE not in file.positions

    def column(name: str) -> Column:
        if name in arrays:
            return arrays[name]
        return cells.pop(name).column(lambda *fault: table.refuse(f"column {name!r}", *fault))

    table.columns = dict(zip(names, at_each(column, names), strict=True))
    for name, order in file.orders.items():
        if isinstance(levels := table.columns.get(name), pd.Categorical):
            declared = [level for level in dict.fromkeys(map(label, order)) if level in levels.categories]
            table.columns[name] = levels.set_categories(pd.Index(declared, object), ordered=True)
    if clusters:
        joined = pa.concat_arrays(clusters)
        table.clusters, table.cluster_names = joined.indices.fill_null(-1).to_numpy(), joined.dictionary
    return table
