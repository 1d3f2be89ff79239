"""When two spellings are the same name or level, and when they only look so."""

import ast
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from dsgt_mpi.core.errors import InputError, require

NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
TRUTH = {"false": "False", "true": "True"}


def is_number(text: str) -> bool:
    return bool(re.match(NUMBER, text))


def label(value: Any) -> str:
    """The one spelling of a level: 2, 2.0 and "2.00" are all "2"."""
    text = unicodedata.normalize("NFC", str(value).strip())
    if re.fullmatch(r"[0-9]{16,99}", text):  # too long for a float
        return str(int(text))
    if is_number(text):
        return repr(float(text) + 0.0).removesuffix(".0")
    return TRUTH.get(text.lower(), text)


def in_order(labels: Iterable[str]) -> list[str]:
    labels = sorted(labels)
    return sorted(labels, key=float) if all(map(is_number, labels)) else labels


def as_values(labels: list[str]) -> list[Any]:
    """Levels as a formula writes them, as in ``Treatment(2)`` or ``Treatment(True)``."""
    literal = all(map(is_number, labels)) or set(labels) == set(TRUTH.values())
    return list(map(ast.literal_eval, labels)) if literal else labels


def likeness(text: str) -> str:
    """What is left without letter case, character width, spacing, quotes and a closing full stop."""
    return re.sub(r"[\s_\0]+", " ", unicodedata.normalize("NFKC", text).casefold()).strip("\"' ").rstrip(".")


def listing(names: Sequence[str]) -> str:
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")


def locate(names: Sequence[str], header: Sequence[str], site: str) -> dict[str, int]:
    """The position of each name in a header: as spelled, or else in a spelling that is like it."""
    positions, alike = {}, [likeness(cell) for cell in header]
    for name in names:
        cells, wanted = (header, name) if name in header else (alike, likeness(name))
        if wanted not in cells:
            # Where no name matches, the supposed header may be a row of data, which must not be shown.
            shown = f"; its columns are {listing(header)}"
            known = any(likeness(each) in alike for each in names)
            other = ", nor any other of the model; cells must be separated by commas, semicolons, tabs or bars"
            raise InputError(f"{site} has no column {name!r}{shown if known else other}")
        require(cells.count(wanted) == 1, f"{site} has {cells.count(wanted)} columns named {name!r}")
        positions[name] = cells.index(wanted)
    return positions
