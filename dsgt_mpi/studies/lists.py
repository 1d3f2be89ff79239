"""A sweep's lists of values, as in ``ring,star`` or ``logistic:dim=2,8,heterogeneity=0,1``."""

import itertools
import os
from dataclasses import dataclass, field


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
    return [value for spec in specs for value in spec.expanded()]


def split(spec: str) -> tuple[str, dict[str, float | str]]:
    """A value's name and its parameters.

    >>> split("logistic:dim=8")
    ('logistic', {'dim': 8})
    """
    if "=" not in spec or os.path.lexists(spec):
        return spec, {}
    name = spec.partition("=")[0].rpartition(":")[0]
    parameters: dict[str, float | str] = {}
    for pair in spec.removeprefix(name).removeprefix(":").split(","):
        key, _, text = pair.partition("=")
        value = number(text)
        parameters[key.strip()] = text.strip() if value is None else value
    return name, parameters


def number(text: str) -> float | None:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return None
