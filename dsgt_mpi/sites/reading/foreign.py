"""Spreadsheets, and the data sets of Stata, SPSS and SAS. They need the extra ``files``."""

import importlib
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.reading import decimals
from dsgt_mpi.sites.reading.faults import SiteError
from dsgt_mpi.sites.reading.labels import label, listing
from dsgt_mpi.sites.reading.opened import Batch, Codes, Opened, refuse_bomb, refuse_total_row
from dsgt_mpi.sites.reading.request import TITLE_LINES, Request
from dsgt_mpi.sites.reading.typed import Frame

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DATA_SETS = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
"""By a file's ending, what follows ``read_`` in the name of pyreadstat's function."""


class Spreadsheet(Opened):
    """The one sheet that has the wanted columns, or the one that was named. Rows above the header are a title."""

    typed = False

    def __init__(self, name: str, path: Path, request: Request) -> None:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                refuse_bomb(name, path.stat().st_size, sum(part.file_size for part in archive.infolist()))
        with _library("python_calamine", name, path) as calamine:
            book = calamine.CalamineWorkbook.from_path(str(path))
            titles = [title for title in book.sheet_names if request.sheet in (None, title)]
            sheets = {title: book.get_sheet_by_name(title).to_python(skip_empty_area=False) for title in titles}
        if not sheets:
            problem = f"{name} has no sheet {request.sheet!r}"
            raise SiteError(f"{problem}; its sheets are {listing(book.sheet_names)}", problem)

        matches = {
            (title, at): request.matches(list(map(str, cells)))
            for title, rows in sheets.items()
            for at, cells in enumerate(rows[:TITLE_LINES])
        }
        require(matches, f"{name} is empty")
        title, top = max(matches, key=matches.__getitem__)
        self.positions = request.locate([str(cell).strip() for cell in sheets[title][top]], name)
        rivals = list(dict.fromkeys(sheet for (sheet, _), count in matches.items() if count == matches[title, top]))
        if len(rivals) > 1:
            problem = f"{name} has the model's columns on several sheets; choose one with --sheet"
            raise SiteError(f"{problem}: {listing(rivals)}", problem)

        filled = {at: row for at, row in enumerate(sheets[title], 1) if at > top + 1 and any(c != "" for c in row)}
        self.numbers, self.cells = list(filled), list(filled.values())
        refuse_total_row(name, [str(next(cell for cell in row if cell != "")) for row in self.cells])
        self.rows, self.decimal = len(filled), request.decimal
        numeric = [at for column, at in self.positions.items() if column not in request.levels]
        text = [[row[at] for row in self.cells if isinstance(row[at], str)] for at in numeric]
        if not self.decimal and decimals.shows(",", text) and not decimals.shows(".", text):
            self.decimal = ","

    def batches(self) -> Iterator[Batch]:
        yield {name: self._column([row[at] for row in self.cells]) for name, at in self.positions.items()}

    def _column(self, cells: list[Any]) -> pa.Array:
        """As text, since any cell may hold a word. A float's text gives that float again."""
        text = [
            repr(cell).replace(".", self.decimal or ".") if isinstance(cell, float) else str(cell) for cell in cells
        ]
        return pa.array(text, pa.string())

    def place(self, row: int) -> str:
        return f"row {self.numbers[row]}"


def data_set(name: str, path: Path, request: Request) -> Frame:
    """Declared missing codes are missing. A column whose values all have labels has those as levels, in their order."""
    with _library("pyreadstat", name, path) as pyreadstat:
        read = getattr(pyreadstat, f"read_{DATA_SETS[path.suffix.lower()]}")
        how = {} if request.encoding == "utf-8" else {"encoding": request.encoding}
        header = read(str(path), metadataonly=True, **how)[1].column_names
        keys = {column: header[position] for column, position in request.locate(header, name).items()}
        frame, about = read(str(path), usecols=list(keys.values()) or header[:1], **how)
        value_labels = about.variable_value_labels
        for catalog in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
            if path.suffix.lower() == ".sas7bdat" and catalog.exists():
                formats = pyreadstat.read_sas7bcat(str(catalog), **how)[1].value_labels
                value_labels = {key: formats[form] for key, form in about.variable_to_label.items() if form in formats}

    codes = {}
    for column, key in keys.items():
        if about.readstat_variable_types[key] == "float" and frame[key].dtype.kind == "f":
            frame[key] = frame[key].astype(np.float32)  # as it was stored
        if key in value_labels:
            stored, labels = frame[key], value_labels[key]
            frame[key] = _labelled(stored, labels, request, column in request.levels)
            if stored.dtype.kind in "fiu":
                values = stored.where(frame[key].notna())
                known = {float(code): label(word) for code, word in labels.items() if not isinstance(code, str)}
                codes[column] = Codes(
                    values.to_numpy(float), known if values.dropna().isin(list(known)).all() else None
                )
    opened = Frame(name, frame, request)
    opened.codes = codes
    return opened


def _labelled(values: pd.Series, labels: dict[Any, str], request: Request, as_levels: bool) -> pd.Series:
    """Where only some values have labels, such as the ends of a scale, the column stays one of numbers."""
    marks = set(map(label, request.na))
    present = sorted(set(values.dropna()) - {""})
    codes = [code for code in present if not marks & {label(code), label(labels.get(code, code))}]
    values = values.where(values.isin(codes))
    if not as_levels and not all(code in labels for code in codes):
        return values
    declared = sorted({*codes, *(code for code in labels if isinstance(code, str) == (values.dtype.kind == "O"))})
    names = {code: label(labels.get(code, code)) for code in declared}
    return values.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))


@contextmanager
def _library(module: str, name: str, path: Path) -> Iterator[ModuleType]:
    path.open("rb").close()  # so that an absent file gets the usual message
    try:
        library = importlib.import_module(module)
    except ImportError:
        raise InputError(f"reading {name} needs the extra files: pip install 'dsgt-mpi[files]'") from None
    try:
        yield library
    except InputError:
        raise
    except Exception as error:  # these libraries have no common class of errors
        problem = f"cannot read {name} as a {path.suffix} file"
        raise SiteError(f"{problem}: {error}", problem) from None
