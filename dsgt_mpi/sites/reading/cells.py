"""From one column's cells to numbers or levels, and the refusal of anything in between."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.sites.reading import decimals
from dsgt_mpi.sites.reading.labels import NUMBER, TRUTH, is_number, label, likeness
from dsgt_mpi.sites.reading.request import Request

Column: TypeAlias = Array | pd.Categorical
Refuse = Callable[[int, str, str], NoReturn]
"""Raises the error for a row, from a problem in which ``{cell}`` stands for the cell, and that cell."""

MISSING = ("", "NaN", "nan")
NA = "NA"
"""Among numbers it means missing. Among words it may be a level, so it stays until all sites have been read."""
MAX_LABELS = 100_000
PLACEHOLDER = r"^([?.*_-]+|(?i:n/?a|null)|#[A-Z/0]+[!?]?)$"
DISGUISES = {
    r"^[-+]?[0-9. ]*(,[0-9]+)+(\.[0-9]+)?$": (
        "has a decimal comma or a thousands separator; name the decimal mark with --decimal , or --decimal ."
    ),
    r"^([$€£] ?[0-9.,]+|-?[0-9.,]+ ?[%$€£])$": "has a unit; write numbers as 1234.5",
    r"^[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}([ T].*)?$": "is a date; turn it into a number, such as days",
}
ANY_DISGUISE = "|".join(DISGUISES)
POINT_AMONG_COMMAS = (
    "{cell} has a point, but other numbers have a decimal comma; use one mark, or state it by --decimal"
)


class Cells:
    """Collects a column, batch by batch. A ``typed`` source, unlike a CSV file, says which columns are text."""

    def __init__(self, name: str, request: Request, typed: bool, decimal: str | None, expected_rows: int) -> None:
        self.name, self.request, self.typed, self.decimal = name, request, typed, decimal
        self.missing = [*MISSING, *request.na]
        self.levels = name in request.levels
        """Whether words may stand among numbers."""
        self.numbers, self.count = np.empty(expected_rows), 0
        """The cells before the first word. Room that is never filled takes no memory."""
        self.words: list[pa.DictionaryArray] = []
        self.undecided: list[pa.Array] = []
        """The first batches, while they hold nothing but NA and gaps."""
        self.numbers_as_text = self.marked = False
        self.doubtful: tuple[int, str] | None = None

    def add(self, batch: pa.Array) -> None:
        if pa.types.is_dictionary(batch.type):
            self.levels |= self.typed
            self._add_words(self._recoded(batch))
        elif any(test(batch.type) for test in (pa.types.is_integer, pa.types.is_floating)):
            self._add_numbers(batch.to_numpy(zero_copy_only=False))
        elif pa.types.is_decimal(batch.type):  # a direct cast may miss the nearest float
            self._add_numbers(batch.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False))
        else:
            self._add_text(batch)

    def _add_numbers(self, values: Any) -> None:
        if self.words:
            self.words.append(_as_words(as_floats(values, self.name, self.request)))
            return
        if self.undecided:
            values, self.undecided = np.r_[np.full(sum(map(len, self.undecided)), np.nan, values.dtype), values], []
        start, self.count = self.count, self.count + len(values)
        if self.count > len(self.numbers):
            self.numbers, earlier = np.empty(2 * self.count), self.numbers[:start]
            self.numbers[:start] = earlier
        self.numbers[start : self.count] = as_floats(values, self.name, self.request)

    def _add_words(self, words: pa.DictionaryArray) -> None:
        self.words += [*(text.dictionary_encode() for text in self.undecided), words]
        self.undecided = []

    def _add_text(self, batch: pa.Array) -> None:
        text = trimmed(batch, self.missing)
        if not (self.count or self.words) and pc.all(pc.equal(text, NA), min_count=0).as_py():
            self.undecided.append(text)
            return
        if self.decimal == "," and not self.doubtful:
            at = pc.index(decimals.doubtful(text, stated=bool(self.request.decimal)), True).as_py()
            if at >= 0:
                self.doubtful = self.count + sum(map(len, self.words + self.undecided)) + at, text[at].as_py()
        if self.decimal:
            text = decimals.with_points(text, self.decimal)
        numbers = None if self.words else _as_numbers(text)
        if numbers is None:
            self._add_words(text.dictionary_encode())
        else:
            self.marked |= numbers.null_count > batch.null_count
            self.numbers_as_text |= self.typed and numbers.null_count < len(numbers)
            self._add_numbers(numbers.to_numpy(zero_copy_only=False))

    def _recoded(self, batch: pa.DictionaryArray) -> pa.DictionaryArray:
        """Each distinct cell is cleaned once, not once for each row."""
        text = trimmed(batch.dictionary, self.missing)
        words = (decimals.with_points(text, self.decimal) if self.decimal else text).dictionary_encode()
        return words.take(batch.indices)

    def column(self, refuse: Refuse) -> Column:
        if self.doubtful and not self.levels:
            refuse(self.doubtful[0], POINT_AMONG_COMMAS, self.doubtful[1])
        if self.undecided:
            self._add_words(self.undecided.pop().dictionary_encode())
        numbers = self.numbers[: self.count]
        if self.words:
            return self._levels(pa.concat_arrays([_as_words(numbers), *self.words]), refuse)
        # Postcodes and the like are kept as text on purpose. A mark for missing values is the other usual reason.
        if self.numbers_as_text and not (self.marked or self.levels or self.decimal):
            refuse(0, f"its numbers are stored as text; convert them or, for levels, write C({self.name})", "")
        return numbers

    def _levels(self, text: pa.DictionaryArray, refuse: Refuse) -> Column:
        self._refuse_strays(text, refuse)
        if len(text.dictionary) > MAX_LABELS:
            refuse(0, f"the column has over {MAX_LABELS:,} different values, like an identifier", "")
        absent = {label(mark) for mark in self.missing}
        labels = [label(word) for word in text.dictionary.to_pylist()]
        found = [spelling for spelling in dict.fromkeys(labels) if spelling not in absent]
        position = {spelling: code for code, spelling in enumerate(found)}
        recoded = np.array([*(position.get(spelling, -1) for spelling in labels), -1], np.int32)
        codes = recoded.take(text.indices.fill_null(-1).to_numpy())
        if not found or (not self.levels and set(found) <= {*TRUTH.values(), NA} and found != [NA]):
            return np.array([*({"False": 0, "True": 1}.get(spelling, np.nan) for spelling in found), np.nan])[codes]
        return pd.Categorical.from_codes(codes, pd.Index(found, object), validate=False)

    def _refuse_strays(self, text: pa.DictionaryArray, refuse: Refuse) -> None:
        """Numbers in disguise, and words among numbers."""
        words = text.dictionary

        def first(faulty: pa.Array) -> list[tuple[int, str]]:
            row = pc.index(faulty.take(text.indices), True).as_py() if pc.any(faulty).as_py() else -1
            return [(row, text[row].as_py())] if row >= 0 else []

        if not pc.any(pc.match_substring_regex(words, "^[^a-zA-Z]")).as_py():
            return
        if not self.levels:
            for row, word in first(pc.match_substring_regex(words, ANY_DISGUISE)):
                refuse(row, "{cell} " + next(say for form, say in DISGUISES.items() if re.match(form, word)), word)
        numeric = pc.match_substring_regex(words, NUMBER)
        if pc.any(numeric).as_py():
            strays = pc.match_substring_regex(words, PLACEHOLDER) if self.levels else pc.invert(numeric)
            for row, word in first(pc.and_(strays, pc.not_equal(words, NA))):
                refuse(row, not_a_number(word, self.name), word)


def trimmed(batch: pa.Array, missing: Sequence[str]) -> pa.Array:
    """As text, with null for what is missing."""
    text = pc.utf8_trim_whitespace(batch.cast(pa.string()))
    return pc.if_else(pc.is_in(text, pa.array(missing)), None, text)


def as_floats(values: Any, name: str, request: Request) -> Array:
    """Doubles, with NaN for the numbers that mean missing, such as -999. The caller's array is never changed."""
    short = values.dtype.kind == "f" and values.itemsize < 8
    if marks := [float(token) for token in request.na if is_number(token)]:
        with np.errstate(over="ignore"):
            values = np.where(np.isin(values, np.array(marks, values.dtype if short else float)), np.nan, values)
    if short and (name in request.computed or name in request.levels):
        text = pa.array(values.astype(np.float32).ravel()).cast(pa.string())
        return text.cast(pa.float64()).to_numpy().reshape(values.shape)
    return np.asarray(values, float)


def _as_numbers(text: pa.Array) -> pa.Array | None:
    """None if a cell is a word."""
    cells = pc.if_else(pc.equal(text, NA), None, text)
    with suppress(pa.ArrowInvalid):
        cells[:100].cast(pa.float64())  # a cast that fails is slow, so a few cells go first
        numbers = cells.cast(pa.float64())
        words = cells.filter(pc.is_nan(numbers))  # Arrow takes the name Nan for a number
        return None if pc.any(pc.not_equal(words, "NAN")).as_py() else numbers
    return None


def _as_words(numbers: Array) -> pa.DictionaryArray:
    return pa.array(numbers, from_pandas=True).cast(pa.string()).dictionary_encode()


def not_a_number(word: str, name: str) -> str:
    """The problem, with ``{cell}`` for the word. A usual mark for a missing value is no secret."""
    if likeness(word) == likeness(name):
        return "the header is repeated; delete this line"
    if re.match(PLACEHOLDER, word):
        return f"{word!r} is not a number; if it means missing, pass --na{'=' if word[0] == '-' else ' '}{word!r}"
    return f"{{cell}} is not a number; if it means missing, pass it to --na; for levels, write C({name})"
