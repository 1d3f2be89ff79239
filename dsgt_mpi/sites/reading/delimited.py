"""A CSV or TSV file, perhaps compressed. It is cut at line ends into pieces, which threads parse side by side."""

import csv
import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
import pyarrow.csv
import webencodings

from dsgt_mpi.comm.threads import Map, cores
from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.reading import decimals
from dsgt_mpi.sites.reading.cells import MISSING, NA
from dsgt_mpi.sites.reading.faults import SiteError
from dsgt_mpi.sites.reading.labels import is_number
from dsgt_mpi.sites.reading.opened import Batch, Opened, refuse_total_row
from dsgt_mpi.sites.reading.pieces import MAX_ROW_BYTES, Piece, pieces
from dsgt_mpi.sites.reading.request import TITLE_LINES, Request

SEPARATORS = ",;\t|"
HEAD_BYTES = 1 << 20
SAMPLE_ROWS = 200
"""Below the header. They show the decimal mark."""
FIRST_ROWS = 20
"""Enough to guess which columns Arrow can parse as numbers. A wrong guess only costs time."""
TAIL_BYTES = 1 << 12
"""Of the last rows, which are searched for a row of totals."""
WORDS = pa.dictionary(pa.int32(), pa.string())
OPEN_QUOTE = "a quote is opened and never closed"


class Delimited(Opened):
    """The header is the first row that names the most of the wanted columns. Lines above it are a title."""

    typed = False

    def __init__(self, name: str, path: Path, request: Request, map: Map = map) -> None:
        self.name, self.path, self.map = name, path, map
        require(not path.is_dir(), f"{name} is a folder; give its files, as in {path / '*.csv'}")
        self.size, self.quotes_checked = path.stat().st_size, False
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        with self._open() as file:
            head, found = webencodings.decode(file.read(HEAD_BYTES), request.encoding)
        self.encoding = found.codec_info.name
        require(head.strip(), f"{name} is empty")
        lines = list(islice(io.StringIO(head, newline=""), TITLE_LINES + SAMPLE_ROWS))
        require(
            "\0" not in lines[0],
            f"{name} is not {request.encoding} text; unzip it, give it its usual ending, or pass --encoding",
        )
        self._find_header(lines, request)
        self.positions = request.locate(self.header, name)

        below = lines[self.header_lines :]
        self.rows = int(1.1 * self.size * len(below) / max(sum(map(len, below)), 1)) + 1
        if self.separator == "," and '"' not in head:  # no cell can hold a comma
            below = below[:FIRST_ROWS]
        sample = [cells for cells in csv.reader(below, delimiter=self.separator) if len(cells) == len(self.header)]
        columns = list(zip(*sample, strict=True)) or [()] * len(self.header)
        self.decimal = request.decimal or self._decimal_mark(columns, request)
        self.missing = [*MISSING, NA, *request.na]
        self.types = {str(at): self._likely_type(columns[at]) for at in self.positions.values()} or {"0": pa.string()}
        if request.cluster in self.positions:  # a long identifier does not fit a float
            self.types[str(self.positions[request.cluster])] = pa.string()

    def _open(self) -> pa.NativeFile:
        compression = "gzip" if self.path.suffix.lower() == ".gz" else None
        return pa.input_stream(pa.OSFile(os.fsencode(self.path)), compression)

    def _find_header(self, lines: list[str], request: Request) -> None:
        most = -1
        for start in range(min(len(lines), TITLE_LINES)):
            for separator in SEPARATORS:
                reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
                cells = [cell.strip() for cell in next(reader)]
                if request.matches(cells) > most:
                    most = request.matches(cells)
                    self.separator, self.header, self.header_lines = separator, cells, start + reader.line_num
            if request.is_met_by(self.header):
                break

    def _decimal_mark(self, columns: list[tuple[str, ...]], request: Request) -> str | None:
        """A comma if some number must have one, and none that is wanted must have a point."""
        wanted = [columns[at] for name, at in self.positions.items() if name not in request.levels]
        witnesses = wanted if self.separator == "," else columns
        if decimals.shows(",", witnesses) and not decimals.shows(".", wanted):
            return ","
        return None

    def _likely_type(self, cells: Iterable[str]) -> pa.DataType:
        first = next((cell for cell in map(str.strip, cells) if cell not in self.missing), "")
        if is_number(first.replace(self.decimal or ".", ".")):
            return pa.float64()
        return WORDS if first[:1].isalpha() else pa.string()

    def batches(self) -> Iterator[Batch]:
        parsing: deque[Iterable[tuple[pa.Table, int]]] = deque()
        ahead, self.rows = 2 * cores(), 0
        try:
            for piece in self._pieces():
                parsing.append(self.map(self._parse, [piece]))
                if len(parsing) > ahead:
                    yield from self._columns(parsing.popleft())
            while parsing:
                yield from self._columns(parsing.popleft())
        except (pa.ArrowInvalid, UnicodeError):
            self._refuse_open_quote()
            ragged = f"the cells do not match the header's {len(self.header)} columns; check the separators and quotes"
            self._refuse_any(lambda cells: len(cells) != len(self.header) and "".join(cells).strip(), ragged)
            self._refuse_any(lambda cells: "\ufffd" in "".join(cells), f"not {self.encoding} text; pass its --encoding")
            raise

    def _columns(self, parsed: Iterable[tuple[pa.Table, int]]) -> Iterator[Batch]:
        for table, blank_rows in parsed:
            self.rows, self.blank_rows = self.rows + table.num_rows, self.blank_rows + blank_rows
            for batch in table.to_batches():
                yield {name: batch[str(position)] for name, position in self.positions.items()}

    def _pieces(self) -> Iterator[Piece]:
        with self._open() as raw:
            file = raw if self.encoding == "utf-8" else pa.transcoding_input_stream(raw, self.encoding, "utf-8")
            tail = b""
            for piece in pieces(file, self.name, self.size, self.header_lines):
                tail = (tail + piece.text[-TAIL_BYTES:])[-TAIL_BYTES:]
                yield piece
        lines = [line.strip(self.separator + " ") for line in tail.decode(errors="replace").splitlines()]
        refuse_total_row(self.name, [line.partition(self.separator)[0] for line in lines if line])

    def _parse(self, piece: Piece) -> tuple[pa.Table, int]:
        """The wanted columns, and the number of rows of bare separators among them."""
        try:
            table = self._parse_as(self.types, piece)
        except pa.ArrowInvalid:  # some cell is no number, so `Cells` must look at the text
            table = self._parse_as(dict.fromkeys(self.types, pa.string()), piece)
        if piece.quotes % 2 or (piece.quotes and table.num_rows < piece.text.count(b"\n")):
            self._refuse_open_quote()
        if all(column.null_count or column.type != pa.float64() for column in table.columns):
            bare = self.separator.encode() * (len(self.header) - 1)
            if bare and bare in piece.text:
                return table, piece.text.splitlines().count(bytearray(bare))
        return table, 0

    def _parse_as(self, types: dict[str, pa.DataType], piece: Piece) -> pa.Table:
        names = [str(position) for position in range(len(self.header))]
        return pyarrow.csv.read_csv(
            pa.BufferReader(piece.text),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(piece.text) + 1, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                quote_char='"' if piece.quotes else False,
                newlines_in_values=bool(piece.quotes),
                invalid_row_handler=lambda row: "error" if row.text.strip(SEPARATORS + " \x1a") else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=self.missing,
                decimal_point=self.decimal or ".",
            ),
        )

    def place(self, row: int) -> str:
        """Only a message needs a line's number, so the file is read again to find it."""
        lines = (line for line, cells in self._records() if len(cells) == len(self.header))
        return f"line {next(islice(lines, row, None), '?')}"

    def _refuse(self, line: int, problem: str) -> NoReturn:
        raise SiteError(f"{self.name}, line {line}: {problem}", f"{self.name}: {problem}")

    def _refuse_any(self, is_faulty: Callable[[list[str]], object], problem: str) -> None:
        for line, cells in self._records():
            if is_faulty(cells):
                self._refuse(line, problem)

    def _refuse_open_quote(self) -> None:
        """A cell may run over several lines only if it is quoted by the rules. Arrow would let it swallow rows."""
        if self.quotes_checked:
            return
        self.quotes_checked = True
        with self._text() as text:
            reader = csv.reader(islice(text, self.header_lines, None), delimiter=self.separator, strict=True)
            while True:
                start = reader.line_num + 1
                try:
                    if next(reader, None) is None:
                        return
                except csv.Error:
                    if reader.line_num > start:
                        self._refuse(self.header_lines + start, OPEN_QUOTE)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        with self._text() as text, suppress(csv.Error):
            reader = csv.reader(islice(text, self.header_lines, None), delimiter=self.separator)
            line = self.header_lines + 1
            for cells in reader:
                yield line, cells
                line = self.header_lines + 1 + reader.line_num

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._open(), self.encoding, "replace", newline="")
