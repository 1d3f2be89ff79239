"""From one column's cells to numbers or levels, and the refusal of anything in between."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.sites.reading.labels import NUMBER, TRUTH, is_number, label, likeness

Column: TypeAlias = Array | pd.Categorical
Refuse = Callable[[int, str], NoReturn]
"""Raises the error for a row and its problem."""

MISSING = ("", "NA", "NaN", "nan")
MAX_LABELS = 100_000
PLACEHOLDER = r"^([?.*_-]+|(?i:n/?a|null)|#[A-Z/0]+[!?]?)$"
DISGUISES = {
    r"^[-+]?[0-9. ]*(,[0-9]+)+(\.[0-9]+)?$": "has a decimal comma or a thousands separator; write numbers as 1234.5",
    r"^([$€£] ?[0-9.,]+|-?[0-9.,]+ ?[%$€£])$": "has a unit; write numbers as 1234.5",
    r"^[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}([ T].*)?$": "is a date; turn it into a number, such as days",
}


class Cells:
    """Collects a column, batch by batch. Words may stand among numbers only if the user asked for ``levels``."""

    def __init__(self, name: str, missing: Sequence[str], levels: bool, private: bool) -> None:
        self.name, self.missing, self.levels, self.private = name, missing, levels, private
        self.numbers = bytearray()
        """The batches before the first word. This grows in place, so the column is never held twice."""
        self.rest: list[pa.Array] = []
        self.typed_as_text = self.marked = False

    def add(self, batch: pa.Array, typed: bool) -> None:
        """A ``typed`` source, unlike a CSV file, says which columns are text."""
        if any(test(batch.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)):
            batch = batch.cast(pa.float64(), safe=False)
        else:
            declared, empty = pa.types.is_dictionary(batch.type), batch.null_count
            batch = trimmed(batch, self.missing)
            self.levels |= declared
            self.marked |= batch.null_count > empty
            if not declared and not self.rest:
                with suppress(pa.ArrowInvalid):
                    batch[:100].cast(pa.float64())  # a cast that fails is slow, so a few cells go first
                    batch = batch.cast(pa.float64())
                    self.typed_as_text |= typed and empty < len(batch)
        if batch.type == pa.float64():
            self.numbers += batch.to_numpy(zero_copy_only=False).data
        else:
            self.rest.append(batch.dictionary_encode())

    def column(self, refuse: Refuse) -> Column:
        numbers = np.frombuffer(self.numbers)
        if self.rest:
            first = pa.array(numbers, from_pandas=True).cast(pa.string()).dictionary_encode()
            return self._words(pa.concat_arrays([first, *self.rest]), refuse)
        # Postcodes and the like are kept as text on purpose. A mark for missing values is the other usual reason.
        if self.typed_as_text and not (self.marked or self.levels):
            refuse(0, f"its numbers are stored as text; convert them or, for levels, write C({self.name})")
        return without_codes(numbers, self.missing)

    def _words(self, text: pa.DictionaryArray, refuse: Refuse) -> Column:
        words, codes = text.dictionary, text.indices.fill_null(-1).to_numpy()

        def first(faulty: pa.Array) -> list[tuple[int, str]]:
            rows = np.flatnonzero(np.append(faulty, False)[codes])[:1] if pc.any(faulty).as_py() else range(0)
            return [(int(row), words[codes[row]].as_py()) for row in rows]

        for pattern, fault in () if self.levels else DISGUISES.items():
            for row, word in first(pc.match_substring_regex(words, pattern)):
                refuse(row, f"{quoted(word, self.private)} {fault}")
        if pc.any(numeric := pc.match_substring_regex(words, NUMBER)).as_py():
            strays = pc.match_substring_regex(words, PLACEHOLDER) if self.levels else pc.invert(numeric)
            for row, word in first(strays):
                refuse(row, not_a_number(word, self.name, self.private))
        if len(words) > MAX_LABELS:
            refuse(0, f"the column has over {MAX_LABELS:,} different values, like an identifier")

        absent = set(map(label, self.missing))
        labels = [None if spelling in absent else spelling for spelling in map(label, words.to_pylist())]
        recoded, found = pd.factorize(np.array(labels, object))
        codes = np.append(recoded, -1).astype(np.int32)[codes]
        if not self.levels and set(found) <= set(TRUTH.values()):
            return np.append(found == "True", np.nan)[codes]
        return pd.Categorical.from_codes(codes, found)


def trimmed(batch: pa.Array, missing: Sequence[str]) -> pa.Array:
    """As text, with null for what is missing."""
    text = pc.utf8_trim_whitespace(batch.cast(pa.string()))
    return pc.if_else(pc.is_in(text, pa.array(missing)), None, text)


def without_codes(values: Array, missing: Sequence[str]) -> Array:
    """NaN for the numbers that mean missing, such as -999, however they were spelled."""
    codes = [float(token) for token in missing if is_number(token)]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def quoted(word: str, private: bool) -> str:
    """A message that other ranks will see quotes no cell, except a usual mark for a missing value."""
    return "the cell" if private and not re.match(PLACEHOLDER, word) else repr(word[:40])


def not_a_number(word: str, name: str, private: bool) -> str:
    if likeness(word) == likeness(name):
        return "the header is repeated; delete this line"
    if re.match(PLACEHOLDER, word):
        return f"{word!r} is not a number; if it means missing, pass --na{'=' if word[0] == '-' else ' '}{word!r}"
    return f"{quoted(word, private)} is not a number; if it means missing, pass it to --na; for levels, write C({name})"
