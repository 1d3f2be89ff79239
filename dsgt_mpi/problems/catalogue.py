"""From what a user passes as ``problem`` to a model."""

import runpy
import sys
from pathlib import Path
from typing import Any

from dsgt_mpi.core import options
from dsgt_mpi.core.errors import require
from dsgt_mpi.problems.base import Model
from dsgt_mpi.problems.builtin import BUILT_IN


def model_for(problem: Any) -> Model:
    if isinstance(problem, Model):
        return problem
    require(isinstance(problem, str), f"problem must be a name, path.py:name or a Problem, not {problem!r:.60}")
    file, _, name = problem.rpartition(":")
    require(not name.endswith(".py"), f"name the Problem in the file, as in {problem}:problem")
    if not file.endswith(".py"):
        return options.build("problem", problem, BUILT_IN, problem)
    require(Path(file).is_file(), f"cannot read the problem's file {file}")
    sys.path.append(str(Path(file).resolve().parent))  # so that it can import the modules beside it
    model = runpy.run_path(file, run_name=Path(file).stem).get(name)
    require(isinstance(model, Model), f"{file} defines no dsgt_mpi.Problem named {name!r}")
    assert model is not None
    model.name = problem
    return model
