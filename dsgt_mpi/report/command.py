"""The shell command that gives a result again."""

import re
import shlex
from pathlib import Path
from typing import Any

from dsgt_mpi.problems.builtin import BUILT_IN
from dsgt_mpi.report.result import Result


def command(result: Result) -> str | None:
    """None if the result rests on `python_objects`."""
    if python_objects(result):
        return None
    settings = dict(result.settings)
    if result.kind == "paper":
        settings = {key: settings[key] for key in ("iterations", "replications", "seed", "level")} | {"out": "paper"}
    if result.kind == "sweep" and not isinstance(settings["agents"], list):
        sizes = {row.agents for row in vars(result)["rows"]}
        settings["agents"] = sizes.pop() if len(sizes) == 1 else None  # else each edge list sets its own
    operands = [settings.pop("formula"), *settings.pop("sites")] if result.kind == "fit" else []
    options = [word for key, value in settings.items() for word in _option(key, value)]
    words = [*options, "--", *operands] if any(word.startswith("-") for word in operands) else [*operands, *options]
    launcher = ["mpiexec", "-n", str(result.layout.ranks)] * (result.layout.ranks > 1)
    return shlex.join([*launcher, "dsgt", result.kind, *words])


def python_objects(result: Result) -> list[str]:
    """The settings whose values only label an object, which no command could pass."""
    is_label = {
        "problem": lambda name: name.partition(":")[0] not in BUILT_IN and ".py:" not in name,
        "graph": lambda name: re.fullmatch(r"your graph|.* \d+", name),
        "sites": lambda name: not re.search(r"\.\w+$", name) and not Path(name).exists(),
    }
    settings = {"graph": "your graph"} | result.settings
    return [key for key, test in is_label.items() if any(map(test, _listed(settings.get(key, []))))]


def _listed(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value])]


def _option(key: str, value: Any) -> list[str]:
    name, values = "--" + key.replace("_", "-"), _listed(value)
    if value is None or isinstance(value, bool):
        return [name] * bool(value)
    if key in ("problem", "graph", "agents") and len(values) > 1:
        return [name, *values]
    texts = values if key == "na" else [",".join(values)]
    return [word for text in texts for word in ([f"{name}={text}"] if text.startswith("-") else [name, text])]
