"""A CSV or TSV file, perhaps compressed, as batches of text cells."""

import csv
import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import webencodings

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.sites.reading.labels import likeness, locate

SEPARATORS = ",;\t|"
HEAD_BYTES = 1 << 20
TITLE_LINES = 100
OPEN_QUOTE = "a quote is opened and never closed"


class Delimited:
    """The header is the first line that names the most of the wanted columns. Lines above it are a title."""

    typed = False

    def __init__(self, name: str, path: Path, wanted: Sequence[str], encoding: str) -> None:
        self.name, self.path, self.rows, self.blank_rows = name, path, 0, 0
        require(not path.is_dir(), f"{name} is a folder; give its files, as in {path / '*.csv'}")
        with self._open() as file:
            head, found = webencodings.decode(file.read(HEAD_BYTES), encoding)
        self.encoding = found.codec_info.name
        require(head.strip(), f"{name} is empty")
        lines = list(islice(io.StringIO(head, newline=None), TITLE_LINES))
        require(
            "\0" not in lines[0],
            f"{name} is not {encoding} text; unzip it, save it as CSV or Parquet, or pass --encoding",
        )
        likenesses, best = set(map(likeness, wanted)), -1
        for number, line in enumerate(lines, 1):
            separator, cells = _split(line)
            if (matches := len(likenesses.intersection(map(likeness, cells)))) > best:
                best, self.header_line, self.separator, self.header = matches, number, separator, cells
            if best == len(likenesses):
                break
        self.positions = locate(wanted, self.header, name)

    def _open(self) -> pa.NativeFile:
        return pa.input_stream(
            pa.OSFile(os.fsencode(self.path)),
            "gzip" if self.path.suffix.lower() == ".gz" else None,
        )

    def batches(self) -> Iterator[dict[str, pa.Array]]:
        keys = [str(position) for position in range(len(self.header))]
        block_size = max(1 << 18, 4096 * len(keys))  # small, since Arrow reads dozens of blocks ahead
        layout = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=block_size, skip_rows=self.header_line, column_names=keys
        )
        layout.encoding = self.encoding
        syntax = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(SEPARATORS + " \x1a") else "skip",
        )
        types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.binary()))
        last_cell = b""
        try:
            with self._open() as file:
                for batch in pyarrow.csv.open_csv(file, layout, syntax, types):
                    self.rows += batch.num_rows
                    last_cell = batch[keys[-1]][-1].as_py() if batch.num_rows else last_cell
                    self.blank_rows += _count_blank(batch)
                    yield {name: batch[position].cast(pa.string()) for name, position in self.positions.items()}
        except (pa.ArrowInvalid, UnicodeError):
            ragged = f"the cells do not match the header's {len(keys)} columns; check the separators and quotes"
            self._refuse(lambda cells: len(cells) != len(keys) and "".join(cells).strip(), ragged)
            self._refuse(lambda cells: "\ufffd" in "".join(cells), f"not {self.encoding} text; pass its --encoding")
            require(any(cells for _, cells in self._records()), f"{self.name} has a header but no rows")
            raise
        # Arrow lets an open quote in the last column swallow the rest of the file.
        if any(line.count(self.separator.encode()) >= len(keys) - 1 for line in last_cell.splitlines()[1:]):
            raise InputError(f"{self.name}, {self.place(self.rows - 1)}: {OPEN_QUOTE}")

    def _refuse(self, is_faulty: Callable[[list[str]], object], problem: str) -> None:
        for line, cells in self._records():
            if is_faulty(cells):
                raise InputError(f"{self.name}, line {line}: {problem}")

    def place(self, row: int) -> str:
        """Only a message needs a line's number, so the file is read again to find it."""
        lines = (line for line, cells in self._records() if len(cells) == len(self.header))
        return f"line {next(islice(lines, row, None))}"

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        with io.TextIOWrapper(self._open(), self.encoding, "replace", newline="") as text:
            reader = csv.reader(islice(text, self.header_line, None), delimiter=self.separator)
            line = self.header_line + 1
            try:
                for cells in reader:
                    yield line, cells
                    line = self.header_line + 1 + reader.line_num
            except csv.Error:
                raise InputError(f"{self.name}, line {line}: {OPEN_QUOTE}") from None


def _split(line: str) -> tuple[str, list[str]]:
    separator = ","  # of a single column
    with suppress(csv.Error):
        separator = csv.Sniffer().sniff(line, SEPARATORS).delimiter
    return separator, [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _count_blank(batch: pa.RecordBatch) -> int:
    """Rows of bare separators."""
    for position in range(batch.num_columns):
        if batch.num_rows:
            batch = batch.filter(pc.equal(pc.binary_length(batch[position]), 0))
    return batch.num_rows
