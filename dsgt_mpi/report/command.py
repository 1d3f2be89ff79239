"""The shell command that gives a result again."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any

LABEL = "your "
"""How a setting starts when it stands for a Python object."""


def is_label(value: Any) -> bool:
    return any(item.startswith(LABEL) for text in texts(value) for item in text.split(","))


def texts(value: Any) -> list[str]:
    """A setting as a list of texts."""
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


def line(command_words: Sequence[str], ranks: int) -> str:
    launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
    return shlex.join([*launcher, "dsgt", *command_words])


def words(settings: Mapping[str, Any], operands: Sequence[str] = (), repeated: Collection[str] = ()) -> list[str]:
    bare = [text for name in operands for text in texts(settings[name])]
    flags = []
    for name, value in settings.items():
        if name not in operands:
            flags += _flag(name, value, name in repeated)
    if any(text.startswith("-") for text in bare):
        return [*flags, "--", *bare]
    return [*bare, *flags]


def _flag(name: str, value: Any, repeated: bool) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if value is True:
        return [flag]
    if value is None or value is False or not texts(value):
        return []
    found = []
    for text in texts(value) if repeated else [",".join(texts(value))]:
        found += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return found
