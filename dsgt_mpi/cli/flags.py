"""A command's flags, from the declaration of its function's options."""

import dataclasses
import functools
import itertools
import re
from argparse import Action, ArgumentTypeError
from typing import Any

from dsgt_mpi.core.declared import JobOptions
from dsgt_mpi.studies.lists import expand
from dsgt_mpi.studies.sweep_settings import SINGLE


def add_flags(command: Any, declaration: Any, *, sweeping: bool = False) -> None:
    """To a parser or a group. The flags of `JobOptions` have a group of their own, and are added only for it."""
    common = [] if declaration is JobOptions else dataclasses.fields(JobOptions)
    for field in dataclasses.fields(declaration):
        flag = field.metadata["flag"]
        if flag is not None and field not in common:
            name = field.name if field.default is dataclasses.MISSING else "--" + field.name.replace("_", "-")
            command.add_argument(name, help=_help(field), **(_as_list(field.name, flag) if sweeping else flag))


def _as_list(name: str, flag: dict[str, Any]) -> dict[str, Any]:
    """A flag of a sweep. It takes several values, with commas or with spaces, and may be repeated."""
    if name in SINGLE:
        return flag
    one = flag.get("type", str)

    @functools.wraps(one, updated=())  # argparse names the type when it refuses a value
    def several(text: str) -> list[Any]:
        if name == "iterations":
            return one(text)
        if name == "start":  # whose commas part the numbers of one value
            return [None if text == "none" else one(text)]
        if one is int and re.search(r",0\d", text):
            raise ArgumentTypeError(f"commas separate values, so write {text} without thousands separators")
        return [None if value == "none" else one(value) for value in expand(text)]

    return flag | {"type": several, "nargs": "+", "action": _Gather}


class _Gather(Action):
    """Joins all the lists that a flag was given."""

    def __call__(self, parser: Any, namespace: Any, lists: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, []), *itertools.chain(*lists)])


def _help(field: dataclasses.Field[Any]) -> str:
    meaning = field.metadata["meaning"].replace("%", "%%").replace("``", "")
    if field.default is None or field.default is False or field.default is dataclasses.MISSING:
        return meaning
    default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    return f"{meaning} Default: {default}."
