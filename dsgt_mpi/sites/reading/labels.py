"""When two spellings are the same name or level, and when they only look so."""

import ast
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from dsgt_mpi.core.text import visible

NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
TRUTH = {"false": "False", "true": "True"}


def is_number(text: str) -> bool:
    return bool(re.match(NUMBER, text))


def label(value: Any) -> str:
    """The one spelling of a level: 2, 2.0 and "2.00" are all "2"."""
    return _label(str(value))


@lru_cache(1 << 14)  # every site has much the same levels
def _label(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    if re.fullmatch(r"[0-9]{16,99}", text):  # too long for a float
        return str(int(text))
    if is_number(text) and abs(float(text)) < float("inf"):
        return repr(float(text) + 0.0).removesuffix(".0")
    return TRUTH.get(text.lower(), visible(text))


def in_order(labels: Iterable[str]) -> list[str]:
    labels = sorted(labels)
    return sorted(labels, key=float) if all(map(is_number, labels)) else labels


def as_values(labels: list[str]) -> list[Any]:
    """Levels as a formula writes them, as in ``Treatment(2)`` or ``Treatment(True)``."""
    literal = all(map(is_number, labels)) or set(labels) == set(TRUTH.values())
    return list(map(ast.literal_eval, labels)) if literal else labels


@lru_cache(1 << 14)
def likeness(text: str) -> str:
    """What is left without letter case, character width, spacing, quotes and a closing full stop."""
    return re.sub(r"(?:[\s_\0]|\\x00)+", " ", unicodedata.normalize("NFKC", text).casefold()).strip("\"' ").rstrip(".")


def listing(names: Sequence[str]) -> str:
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
