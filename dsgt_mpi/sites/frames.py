"""Estimates with their tests and intervals: as a data frame, and as a table for the summary."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.regions.small_sample import FitRegion
from dsgt_mpi.report.tables import Table
from dsgt_mpi.sites.meta_analysis import Effect

NONE = "–"


@np.errstate(all="ignore")
def inference(estimate: Array, std_error: Array, freedom: Array, level: float) -> pd.DataFrame:
    """``z`` is the estimate over its error. It follows Student's t, or the normal if the freedom is infinite."""
    z, half_width = estimate / std_error, special.stdtrit(freedom, (1 + level) / 2) * std_error
    columns = {"estimate": estimate, "std_error": std_error, "z": z, "p_value": 2 * special.stdtr(freedom, -np.abs(z))}
    return pd.DataFrame(columns | {"lower": estimate - half_width, "upper": estimate + half_width, "freedom": freedom})


def of_region(region: FitRegion) -> pd.DataFrame:
    freedom = np.full(len(region.terms), np.inf) if region.freedom is None else region.freedom.by_term
    return _named(region.terms, inference(region.estimate, region.std_error, freedom, region.level))


def of_effects(effects: Sequence[Effect], level: float) -> pd.DataFrame:
    numbers = [(effect.estimate, effect.std_error, effect.freedom or np.inf) for effect in effects]
    estimate, std_error, freedom = np.array(numbers, float).reshape(-1, 3).T
    return _named([effect.name for effect in effects], inference(estimate, std_error, freedom, level))


@np.errstate(over="ignore")
def with_ratios(frame: pd.DataFrame, ratio: str) -> pd.DataFrame:
    if not ratio:
        return frame
    return frame.assign(ratio=np.exp(frame.estimate), ratio_lower=np.exp(frame.lower), ratio_upper=np.exp(frame.upper))


def table(title: str, frame: pd.DataFrame, level: float, note: str = "", first: str = "term") -> Table:
    columns = {first: frame.term.tolist(), "estimate": cells(frame.estimate, ".6g")}
    columns["std error"] = cells(frame.std_error, ".4g")
    if np.isinf(frame.freedom).all():
        columns["z"] = cells(frame.z, ".2f")
    else:
        columns["t"] = cells(frame.z, ".2f")
        columns["df"] = [cell(freedom, ".1f" if freedom < 100 else ",.0f") for freedom in frame.freedom]
    columns["p"] = [p_value(p) for p in frame.p_value]
    columns[f"{100 * level:g}% lower"] = cells(frame.lower, ".6g")
    columns[f"{100 * level:g}% upper"] = cells(frame.upper, ".6g")
    return Table(title, list(columns), list(zip(*columns.values(), strict=True)), note=note)


def ratio_table(frame: pd.DataFrame, ratio: str, level: float) -> Table:
    columns = [cells(frame[name], ".4g") for name in ("ratio", "ratio_lower", "ratio_upper")]
    header = ["term", ratio, f"{100 * level:g}% lower", f"{100 * level:g}% upper"]
    return Table(f"{ratio.capitalize()}s", header, list(zip(frame.term, *columns, strict=True)))


def cell(number: float, style: str) -> str:
    return NONE if np.isnan(number) else format(number, style)


def cells(numbers: pd.Series, style: str) -> list[str]:
    return [cell(number, style) for number in numbers]


def p_value(p: float) -> str:
    return "<.0001" if p < 1e-4 else cell(p, ".4f")


def _named(names: Sequence[str], frame: pd.DataFrame) -> pd.DataFrame:
    frame.insert(0, "term", names)
    return frame
