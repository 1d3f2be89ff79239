"""Users' own objects, given directly or named on the command line as ``path.py:name``."""

import runpy
import sys
from pathlib import Path
from typing import Any, TypeVar

from dsgt_mpi.core.errors import InputError, require

T = TypeVar("T")


def is_in_file(given: Any) -> bool:
    return isinstance(given, str) and (".py:" in given or given.endswith(".py"))


def from_file(option: str, given: str) -> Any:
    """Run the file as Python, and return its variable of that name."""
    require(not given.endswith(".py"), f"name the {option} in the file, as in {given}:name")
    file, _, name = given.rpartition(":")
    require(".py:" not in file, f"{given} takes no parameters; make the {option} in the file, and name that variable")
    require(Path(file).is_file(), f"cannot read the {option}'s file {file}")
    sys.path.append(str(Path(file).resolve().parent))  # so that it can import the modules beside it
    variables = runpy.run_path(file, run_name=Path(file).stem)
    require(name in variables, f"{file} defines no {option} named {name!r}")
    return variables[name]


def instance(option: str, given: Any, kind: type[T]) -> T:
    """An object of this kind, from itself, its class, or the place of either in a file."""
    found = from_file(option, given) if is_in_file(given) else given
    if isinstance(found, type) and issubclass(found, kind):
        try:
            return found()
        except TypeError as error:
            raise InputError(f"cannot make the {option} {found.__name__}: {error}") from None
    require(isinstance(found, kind), f"the {option} {given!r:.60} is not a dsgt_mpi.{kind.__name__}")
    return found


def label(given: Any) -> str:
    """How results name a user's object. Its plain attributes are part of the name, since they change the result."""
    if isinstance(given, str):
        return given
    name = getattr(given, "__name__", type(given).__name__)
    attributes = {} if isinstance(given, type) else getattr(given, "__dict__", {})
    plain = [f"{key}={value}" for key, value in attributes.items() if isinstance(value, int | float | str)]
    return f"your {name}({', '.join(plain)})" if plain else f"your {name}"
