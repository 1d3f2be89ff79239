"""From one column's cells to numbers or levels, and the refusal of anything in between."""

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dsgt_mpi.arrays import Array
from dsgt_mpi.sites.labels import NUMBER, TRUTH, is_number, label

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


def parse(cells: pa.Array, missing: Sequence[str], numbers: bool = True) -> pa.Array:
    """A batch of text as floats if every cell allows that, or else as a dictionary of its words."""
    text = pc.utf8_trim_whitespace(cells)
    text = pc.if_else(pc.is_in(text, pa.array(missing, text.type)), None, text)
    try:
        if numbers:
            text[:100].cast(pa.float64())  # a cast that fails is slow, so a few cells go first
            return text.cast(pa.float64())
    except pa.ArrowInvalid:
        pass
    return text.dictionary_encode()


def not_a_number(word: str, name: str) -> str:
    return f"{word[:40]!r} is not a number; if it means missing, pass --na {word[:40]!r}; for levels, write C({name})"


def as_numbers(values: Array, missing: Sequence[str]) -> Array:
    codes = [float(token) for token in missing if is_number(token)]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def join(name: str, batches: list[pa.Array], missing: Sequence[str], levels: bool, refuse: Refuse) -> Column:
    """Parsed batches as one column. Words may stand among numbers only if the user asked for ``levels``."""
    if all(batch.type == pa.float64() for batch in batches):
        return as_numbers(pa.chunked_array(batches, pa.float64()).to_numpy(), missing)
    text = pa.concat_arrays(
        [batch.cast(pa.string()).dictionary_encode() if batch.type == pa.float64() else batch for batch in batches]
    )
    words, codes = text.dictionary, text.indices.fill_null(-1).to_numpy()

    def refuse_any(faulty: pa.Array, problem: Callable[[str], str]) -> None:
        if pc.any(faulty).as_py():
            row = int(np.append(faulty, False)[codes].argmax())
            refuse(row, problem(words[codes[row]].as_py()))

    numeric = pc.match_substring_regex(words, NUMBER)
    for pattern, fault in {} if levels else DISGUISES.items():
        refuse_any(pc.match_substring_regex(words, pattern), f"{{!r:.40}} {fault}".format)
    if pc.any(numeric).as_py():
        strays = pc.match_substring_regex(words, PLACEHOLDER) if levels else pc.invert(numeric)
        refuse_any(strays, lambda word: not_a_number(word, name))
    if len(words) > MAX_LABELS:
        refuse(0, f"the column has over {MAX_LABELS:,} different values, like an identifier")

    absent = set(map(label, missing))
    recoded, found = pd.factorize(np.array([None if x in absent else x for x in map(label, words.to_pylist())], object))
    codes = np.append(recoded, -1).astype(np.int32)[codes]
    if not levels and set(found) <= set(TRUTH.values()):
        return np.append(found == "True", np.nan)[codes]
    return pd.Categorical.from_codes(codes, found)
