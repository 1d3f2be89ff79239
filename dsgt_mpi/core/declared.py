"""Options that are declared once, as the fields of a dataclass.

The Python function's signature and `help()`, and the command's flags, are all made from that declaration.
"""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from dsgt_mpi.core.options import one_of

P = ParamSpec("P")
Options = TypeVar("Options")
Outcome = TypeVar("Outcome")

DEFAULT_TIMEOUT = 600.0


def option(default: Any, meaning: str, *, command: bool = True, **flag: Any) -> Any:
    """A field. ``flag`` goes to argparse, as in ``type=int, metavar="K"``; without ``command`` there is no flag.

    With `dataclasses.MISSING` as its default, the option is an operand of the command.
    """
    return dataclasses.field(default=default, metadata={"meaning": meaning, "flag": flag if command else None})


@dataclasses.dataclass(kw_only=True)
class JobOptions:
    """The options of every command."""

    seed: int = option(0, "The seed of the samples and of a random graph.", type=int)
    level: float = option(0.95, "The confidence level.", type=float)
    timeout: float = option(DEFAULT_TIMEOUT, "The longest wait for another rank.", type=float, metavar="SECONDS")
    comm: Any = option(None, "An mpi4py communicator; by default, the launcher's.", command=False)


def describe(declaration: Any) -> str:
    """The ``Args`` section of a docstring."""
    lines = [f"{field.name}: {field.metadata['meaning']}" for field in dataclasses.fields(declaration)]
    wrapped = [textwrap.fill(line, 110, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines]
    return "\n".join(["Args:", *wrapped])


def takes(declaration: Callable[P, Options]) -> Callable[[Callable[[Options], Outcome]], Callable[P, Outcome]]:
    """Turn a function of one options object into a public function of the options themselves."""

    def decorate(function: Callable[[Options], Outcome]) -> Callable[P, Outcome]:
        def public(*operands: P.args, **given: P.kwargs) -> Outcome:
            return function(declared(declaration, *operands, **given))

        public.__name__ = public.__qualname__ = function.__name__
        public.__module__ = function.__module__
        public.__doc__ = f"{inspect.getdoc(function)}\n\n{describe(declaration)}"
        returned = inspect.signature(function).return_annotation
        vars(public)["__signature__"] = inspect.signature(declaration).replace(return_annotation=returned)
        return public

    return decorate


def initialises(declaration: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """For an ``__init__(self, **given)``: let `help()` show the options as its parameters."""

    def decorate(method: Callable[..., None]) -> Callable[..., None]:
        method.__doc__ = describe(declaration)
        vars(method)["__signature__"] = inspect.signature(declaration.__init__)
        return method

    return decorate


def declared(declaration: Any, *operands: Any, **given: Any) -> Any:
    """The options object, or an error that names an unknown option."""
    for name in given:
        one_of("option", name, [field.name for field in dataclasses.fields(declaration)])
    return declaration(*operands, **given)
