"""Decimal commas. 1,25 and 1.234,5 say how a file writes its numbers, but 1,250 and 1.250 do not."""

import re
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def _pattern(mark: str, separators: str) -> str:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}([{separators}][0-9]{{3}})+"
    return f"^[-+]?(({whole})([{mark}][0-9]+)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"


SEPARATORS = {",": ". '\u00a0\u202f", ".": ", '\u00a0\u202f"}
"""What may stand between thousands, for each decimal mark."""
WRITTEN_WITH = {mark: _pattern(mark, separators) for mark, separators in SEPARATORS.items()}


def shows(mark: str, columns: Iterable[Sequence[str]]) -> bool:
    """Whether some cell is a number in which this can only be the decimal mark."""
    marked = (cell.strip() for cells in columns if mark in "".join(cells) for cell in cells if mark in cell)
    return any(re.match(WRITTEN_WITH[mark], cell) and not EITHER.fullmatch(cell) for cell in marked)


def doubtful(text: pa.Array, stated: bool) -> pa.Array:
    """The numbers with a point that cannot be trusted among decimal commas: 1.25, and unless ``stated`` also 1.250."""
    pointed = pc.match_substring_regex(text, r"^[-+]?[0-9]*\.[0-9]+([eE][-+]?[0-9]+)?$")
    return pc.and_not(pointed, pc.match_substring_regex(text, WRITTEN_WITH[","])) if stated else pointed


def with_points(text: pa.Array, mark: str) -> pa.Array:
    """The numbers that are written with this mark, as 1234.5. Other cells stay as they are."""
    plain = pc.replace_substring(pc.replace_substring_regex(text, f"[{SEPARATORS[mark]}]", ""), mark, ".")
    return pc.if_else(pc.match_substring_regex(text, WRITTEN_WITH[mark]), plain, text)
