"""A sweep's lists of values, as in ``ring,star`` or ``logistic:dim=2,8,heterogeneity=0,1``."""

import itertools
import os
from dataclasses import dataclass, field
from typing import Any


@dataclass
class _Spec:
    """``name:key=value,…``, with several values for a key. Links have no name."""

    name: str
    values: dict[str, list[str]] = field(default_factory=dict)

    def expanded(self) -> list[str]:
        found = []
        for choice in itertools.product(*self.values.values()):
            pairs = ",".join(f"{key}={value}" for key, value in zip(self.values, choice, strict=True))
            found.append(":".join(filter(None, [self.name, pairs])))
        return found


def expand(text: str) -> list[str]:
    """The values that a list stands for. A number after a parameter is another value of that parameter.

    >>> expand("ring,random:p=0.2,0.5")
    ['ring', 'random:p=0.2', 'random:p=0.5']
    """
    if "," not in text or any(map(os.path.exists, (text, text.rpartition(":")[0]))):  # a file's name may hold commas
        return [text]
    return [value for spec in _parse(text) for value in spec.expanded()]


def _parse(text: str) -> list[_Spec]:
    specs: list[_Spec] = []
    key = None
    for piece in filter(None, map(str.strip, text.split(","))):
        if "=" in piece:
            start, _, value = piece.partition("=")
            name, _, key = start.rpartition(":")
            if name or not specs or not specs[-1].values:
                specs.append(_Spec(name))
            elif key in specs[-1].values:
                specs.append(_Spec(specs[-1].name))
            specs[-1].values[key] = [value]
        elif key and number(piece) is not None:
            specs[-1].values[key].append(piece)
        else:
            specs.append(_Spec(piece))
            key = None
    return specs


def by_parameter(option: str, values: list[Any]) -> dict[str, list[Any]]:
    """Take out the numeric parameters that all values have. What is left of the values stays under ``option``.

    >>> by_parameter("problem", ["ridge:dim=2", "huber:dim=8,scale=3"])
    {'problem': ['ridge', 'huber:scale=3'], 'dim': [2, 8]}
    """
    if not all(isinstance(value, str) and "=" in value and not os.path.lexists(value) for value in values):
        return {option: values}
    specs = [_parse(value)[0] for value in values]
    columns = {}
    for key in list(specs[0].values):
        column = [number(spec.values.get(key, [""])[0]) for spec in specs]
        if None not in column:
            columns[key] = column
            for spec in specs:
                del spec.values[key]
    return {option: [spec.expanded()[0] or "none" for spec in specs], **columns}


def number(text: str) -> float | None:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return None
