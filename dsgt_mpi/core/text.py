"""Users' text, made safe for where it is shown."""

import re

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
"""Characters that a terminal would obey, that reorder a line, or that no encoding can hold."""


def visible(text: str) -> str:
    """One line, with control characters written out as in ``\\x1b``."""
    return CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


def spreadsheet_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay as they are."""
    if not isinstance(value, str):
        return value
    text = visible(value)
    is_number = re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number else text
