"""The study's first table: each column by site and overall, as far as the guard allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dsgt_mpi.core.arrays import Array, Array1, Array2
from dsgt_mpi.report import tables as report
from dsgt_mpi.sites.disclosure.guard import Guard
from dsgt_mpi.sites.disclosure.suppression import withhold
from dsgt_mpi.sites.formulas.layout import factorize
from dsgt_mpi.sites.reading.table import Table

WITHHELD = "·"
SITES_ABREAST, MAX_SITES_SHOWN, MAX_LEVELS_SHOWN = 5, 40, 30
FAR_MEAN, FAR_SPREAD, ROWS_FOR_SPREAD = 4, 8, 10
"""A site is pointed out if its mean is this many usual deviations off, or its deviation this many times the usual."""


@dataclass
class Line:
    column: str
    statistic: str
    """rows, mean, sd, count or missing."""
    level: str
    values: list[float | None]
    """Overall, and then at each site. None is withheld, or undefined."""


@dataclass
class Description:
    sites: list[str]
    min_cell: int
    lines: list[Line] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """On sites whose values are far from the others'."""

    def to_frame(self) -> pd.DataFrame:
        """One row for each figure."""
        rows = [
            (line.column, line.statistic, line.level, site, math.nan if value is None else value)
            for line in self.lines
            for site, value in zip(["overall", *self.sites], line.values, strict=True)
        ]
        return pd.DataFrame(rows, columns=["column", "statistic", "level", "site", "value"])

    def sections(self) -> list[report.Table | str]:
        rows, names = self._rows(), ["overall", *self.sites[:MAX_SITES_SHOWN]]
        sections: list[report.Table | str] = []
        for start in range(0, len(names), SITES_ABREAST + 1):
            part = slice(start, start + SITES_ABREAST + 1)
            title = "The rows used, continued" if start else "The rows used"
            sections.append(report.Table(title, ["", *names[part]], [[name, *cells[part]] for name, cells in rows]))
        notes = list(self.remarks)
        if any(WITHHELD in cell for _, cells in rows for cell in cells):
            notes.append(
                f"{WITHHELD} rests on fewer than {self.min_cell} people, or would give away a figure that does; "
                "--min-cell 1 shows all."
            )
        if len(self.sites) > MAX_SITES_SHOWN:
            notes.append(f"These are the first {MAX_SITES_SHOWN} sites; --csv writes all.")
        return [*sections, "\n".join(notes)] if notes else sections

    def _rows(self) -> list[tuple[str, list[str]]]:
        sizes, rows, levels = self.lines[0].values, [], dict.fromkeys((line.column for line in self.lines), 0)
        for line, following in zip(self.lines, [*self.lines[1:], self.lines[0]], strict=True):
            if line.statistic == "mean":
                rows.append((f"{line.column}, mean (sd)", list(map(_mean, line.values, following.values))))
            elif line.statistic == "count":
                levels[line.column] += 1
                if levels[line.column] <= MAX_LEVELS_SHOWN:
                    rows.append((f"{line.column} = {line.level}", list(map(_count, line.values, sizes))))
                elif levels[line.column] == MAX_LEVELS_SHOWN + 1:
                    rows.append((f"{line.column}: more in --csv", [""] * len(sizes)))
            elif line.statistic == "rows" or (line.statistic == "missing" and any(line.values)):
                name = f"{line.column}, missing (dropped)" if line.column else "n"
                rows.append((name, [f"{value:,.0f}" for value in line.values]))
        return rows


def _mean(mean: float | None, sd: float | None) -> str:
    if mean is None:
        return WITHHELD
    digits = max(2 - math.floor(math.log10(sd or abs(mean) or 1)), 0)
    form = f",.{digits}f" if digits <= 6 and abs(mean) < 1e12 else ".4g"
    return format(mean, form) if sd is None else f"{mean:{form}} ({sd:{form}})"


def _count(count: float | None, size: float | None) -> str:
    if count is None:
        return WITHHELD
    return f"{count:,.0f} ({count / size:.0%})" if size else "0"


def describe(
    tables: list[Table], sites: list[str], columns: Sequence[str], levels: dict[str, list[str]], guard: Guard
) -> Description:
    """``levels`` are those of the columns that are factors. Other text is not described, as it may hold names."""
    sizes = _everyone(np.array([[_weights(table).sum()] for table in tables]), guard)[:, 0]
    description = Description(sites, guard.min_cell, [_line("", "rows", np.r_[sizes.sum(), sizes])])
    for name in columns:
        values = [table.columns.get(name) for table in tables if table.rows]
        numeric = all(guard.world.allgather(all(isinstance(own, np.ndarray) and own.ndim == 1 for own in values)))
        if name in levels:
            description.lines += _level_counts(name, levels[name], tables, sizes, guard)
        elif numeric:
            means, deviations = _moments(name, tables, sizes, guard)
            description.lines += [_line(name, "mean", means), _line(name, "sd", deviations)]
            description.remarks += _far_sites(name, sites, sizes, means[1:], deviations[1:])
        missing = _everyone(np.array([[table.missing.get(name, 0)] for table in tables]), guard)[:, 0]
        description.lines.append(_line(name, "missing", np.r_[missing.sum(), missing]))
    return description


def _level_counts(name: str, levels: list[str], tables: list[Table], sizes: Array1, guard: Guard) -> list[Line]:
    position = {level: at for at, level in enumerate(levels)}
    counts, people = np.zeros((2, len(tables), len(levels)))
    for at, table in enumerate(tables):
        if table.rows:
            codes, found = factorize(table.columns[name])
            codes = np.array([position.get(level, 0) for level in found]).take(codes)
            counts[at] = np.bincount(codes, _weights(table), len(levels))
            people[at] = guard.people(table).by_code(codes, len(levels))
    hidden, hidden_overall = withhold(people, sizes, guard)
    (overall,) = guard.pool.total(np.where(hidden_overall, 0, counts.sum(axis=0)))
    shown = np.vstack([np.where(hidden_overall, np.nan, overall), _everyone(np.where(hidden, np.nan, counts), guard)])
    return [_line(name, "count", shown[:, at], level) for at, level in enumerate(levels)]


@np.errstate(all="ignore")
def _moments(name: str, tables: list[Table], sizes: Array1, guard: Guard) -> tuple[Array1, Array1]:
    """Means and standard deviations: overall, and then by site."""
    columns = [np.asarray(table.columns[name] if table.rows else [], float) for table in tables]
    weights = list(map(_weights, tables))
    people = list(map(guard.people, tables))
    support = [[own.standing_out(values) or own.count()] for own, values in zip(people, columns, strict=True)]
    hidden, hidden_overall = withhold(np.array(support), sizes, guard)

    own = np.zeros((len(tables), 3))
    for row, values, weight in zip(own, columns, weights, strict=True):
        mean = weight @ values / weight.sum() if len(values) else 0.0
        row[:] = weight.sum(), mean, weight @ (values - mean) ** 2
    size, mean, squares = own.T
    by_site = np.where(hidden | (size == 0)[:, None], np.nan, np.c_[mean, np.sqrt(squares / (size - 1))])
    overall = np.full(2, np.nan)
    if not hidden_overall[0]:
        grand_mean = guard.pool.total(size @ mean)[0] / sizes.sum()
        (total_squares,) = guard.pool.total(squares.sum() + size @ (mean - grand_mean) ** 2)
        overall[:] = [grand_mean, np.sqrt(total_squares / (sizes.sum() - 1))]
    means, deviations = np.vstack([overall, _everyone(by_site, guard)]).T
    return means, deviations


def _far_sites(name: str, sites: list[str], sizes: Array1, means: Array1, deviations: Array1) -> list[str]:
    """Each site is compared with the one in the middle, which one site in other units cannot move far."""
    varying = np.flatnonzero(deviations > 0)
    if len(varying) < 2:
        return []
    middle = varying[np.argsort(means[varying])[len(varying) // 2]]
    usual = np.sort(deviations[varying])[len(varying) // 2]
    remarks = []
    for at in varying:
        ratio = max(deviations[at] / usual, usual / deviations[at]) if sizes[at] >= ROWS_FOR_SPREAD else 1
        if abs(means[at] - means[middle]) > FAR_MEAN * usual or ratio > FAR_SPREAD:
            other = middle if at != middle else varying[np.argmax(np.abs(means[varying] - means[at]))]
            own, theirs = _mean(means[at], deviations[at]), _mean(means[other], deviations[other])
            remarks.append(
                f"Check the units and codes of {name} at {sites[at]}: its mean (sd) is {own}, "
                f"against {theirs} at {sites[other]}."
            )
    return remarks


def _weights(table: Table) -> Array1:
    return np.ones(table.rows) if table.people is None else table.people


def _everyone(hosted: Array2, guard: Guard) -> Array2:
    """Figures that are to be published, from (hosted sites, items) to (all sites, items)."""
    return np.concatenate(guard.world.allgather(hosted))


def _line(column: str, statistic: str, values: Array, level: str = "") -> Line:
    return Line(column, statistic, level, [float(value) if np.isfinite(value) else None for value in values])
