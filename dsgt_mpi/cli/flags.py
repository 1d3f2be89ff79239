"""A command's flags, from the declaration of its function's options."""

import dataclasses
from typing import Any

from dsgt_mpi.core.declared import JobOptions


def add_flags(command: Any, declaration: Any) -> None:
    """To a parser or a group. The flags of `JobOptions` have a group of their own, and are added only for it."""
    common = [] if declaration is JobOptions else dataclasses.fields(JobOptions)
    for field in dataclasses.fields(declaration):
        if field.metadata["flag"] is not None and field not in common:
            name = field.name if field.default is dataclasses.MISSING else "--" + field.name.replace("_", "-")
            command.add_argument(name, help=_help(field), **field.metadata["flag"])


def _help(field: dataclasses.Field[Any]) -> str:
    meaning = field.metadata["meaning"].replace("%", "%%").replace("``", "")
    if field.default is None or field.default is False or field.default is dataclasses.MISSING:
        return meaning
    default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    return f"{meaning} Default: {default}."
