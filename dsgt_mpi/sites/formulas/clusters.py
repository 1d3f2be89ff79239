"""Numbering the clusters: within each site, or over all sites if they are shared."""

from collections import Counter

import numpy as np
import pandas as pd

from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.reading.labels import label
from dsgt_mpi.sites.reading.table import Table


def number_clusters(tables: list[Table], options: FitOptions, guard: Guard, terms: int) -> int | None:
    """Give each table's clusters numbers from 0, without gaps. Returns how many there are, if they are shared."""
    if not options.cluster:
        return None
    if not options.shared_clusters:
        for table in tables:
            table.clusters = pd.factorize(table.clusters)[0]
        return None

    names = [[label(name) for name in table.cluster_names.to_pylist()] for table in tables]
    people: dict[str, dict[str, float]] = {}
    for table, own in zip(tables, names, strict=True):
        assert table.clusters is not None
        counts: Counter[str] = Counter()
        for name, count in zip(own, guard.people(table).by_code(table.clusters, len(own)).tolist(), strict=True):
            counts[name] += count
        people[table.name] = dict(+counts)
    # Each shared cluster's cross-products are pooled, and they would give away as many rows as there are terms.
    shared = guard.shared_labels(f"the shared clusters of {options.cluster}", people, least=terms + 1)
    numbers = {name: number for number, name in enumerate(sorted(shared or []))}
    for table, own in zip(tables, names, strict=True):
        table.clusters = np.array([numbers.get(name, 0) for name in own], np.intp)[table.clusters]
    return len(numbers)
