"""From what a user passes as ``problem`` to a model."""

from typing import Any

from dsgt_mpi.core import options, plugins
from dsgt_mpi.core.errors import require
from dsgt_mpi.problems.base import Model
from dsgt_mpi.problems.builtin import BUILT_IN


def model_for(problem: Any) -> Model:
    if isinstance(problem, Model):
        return problem
    require(isinstance(problem, str), f"problem must be a name, path.py:name or a Problem, not {problem!r:.60}")
    if not plugins.is_in_file(problem):
        return options.build("problem", problem, BUILT_IN, problem)
    model = plugins.from_file("problem", problem)
    require(isinstance(model, Model), f"{problem} is not a dsgt_mpi.Problem")
    model.name = problem
    return model
