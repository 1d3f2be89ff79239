"""Cutting a stream of delimited text into pieces of whole rows, which can be parsed apart."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.reading.opened import refuse_bomb

PIECE_BYTES = 1 << 21
"""Enough to pay for a call to Arrow. A few pieces for each core are in memory at once."""
MAX_ROW_BYTES = 1 << 25
LINE_END = re.compile(rb"\n|\r\n|\r(?=[^\n])")


class Piece(NamedTuple):
    text: bytearray
    quotes: int


def pieces(file: pa.NativeFile, name: str, file_bytes: int, skipped_lines: int) -> Iterator[Piece]:
    """A piece ends at a line end with an even number of quotes before it, since a quoted cell may hold line breaks.

    A stray quote, as in 5" nail, only makes a piece longer.
    """
    text, unpacked_bytes = bytearray(), 0
    while True:
        text, fresh = _extended(text, file, min(PIECE_BYTES, 4 * file_bytes))
        if not fresh:
            break
        unpacked_bytes += fresh
        refuse_bomb(name, file_bytes, unpacked_bytes)
        while skipped_lines and (line_end := LINE_END.search(text)):
            del text[: line_end.end()]
            skipped_lines -= 1
        end = 0 if skipped_lines else (text.rfind(b"\n") + 1 or text.rfind(b"\r") + 1)
        quotes = _quotes(text, end)
        if (end and quotes % 2 == 0) or len(text) > MAX_ROW_BYTES:
            require(end, f"{name} has a line of over {MAX_ROW_BYTES >> 20} MB")
            rest = text[end:]
            del text[end:]
            yield Piece(text, quotes)
            text = rest
    if text and not skipped_lines:
        yield Piece(text, _quotes(text, len(text)))


def _extended(text: bytearray, file: pa.NativeFile, size: int) -> tuple[bytearray, int]:
    """The text with up to ``size`` more bytes, and their number. They are read into place, without a copy."""
    longer = bytearray(len(text) + size)
    longer[: len(text)] = text
    fresh = file.readinto(memoryview(longer)[len(text) :])
    del longer[len(text) + fresh :]
    return longer, fresh


def _quotes(text: bytearray, end: int) -> int:
    return text.count(b'"', 0, end) if b'"' in text else 0  # the search is much faster than the count
