"""A linear algorithm's step, as coefficients that the compiled loop applies.

The step is called on unit vectors, one for each array that it reads. What it sends and returns are then the rows of
its matrix. The loop keeps all arrays in one table, whose slots are:

    the state in even rounds | the state in odd rounds | g | what is received | what is sent
"""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array, Array2, Indices, Indices2, Indices3
from dsgt_mpi.core.errors import require
from dsgt_mpi.engine.outline import Outline, Recorder

TERMS_AT_ONCE = 4
"""The loop adds this many terms in one pass, so lists of terms are padded to a multiple of it."""


class Program(NamedTuple):
    """Its outputs are the messages, and then the new state. Each is Σ (constant + slope · α) · table[source]."""

    kinds: Indices
    """Of the messages."""
    gradient: int
    """The slot of g."""
    targets: Indices2
    """The slot of each output, as (parity of the round, output)."""
    sources: Indices3
    """As (parity of the round, output, term)."""
    terms: Indices
    """How many each output has. A message that is simply part of the state has none, and that part as its target."""
    constant: Array2
    slope: Array2


def program_for(outline: Outline) -> Program:
    variables, messages = len(outline.names), len(outline.kinds)
    constant = _matrix(outline, 0.0)
    slope = _matrix(outline, 1.0) - constant
    _check_linear(outline, constant, slope)

    gradient, outputs = 2 * variables, messages + variables
    now = np.arange(2 * variables).reshape(2, variables)
    slot_of_input = np.hstack([now, np.tile(gradient + np.arange(1 + messages), (2, 1))])
    targets = np.hstack([np.tile(gradient + 1 + messages + np.arange(messages), (2, 1)), now[::-1]])

    width = constant.shape[1] + TERMS_AT_ONCE
    program = Program(
        np.array(outline.kinds, np.int64),
        gradient,
        targets,
        np.zeros((2, outputs, width), np.int64),
        np.zeros(outputs, np.int64),
        np.zeros((outputs, width)),
        np.zeros((outputs, width)),
    )
    for output in range(outputs):
        used = np.flatnonzero((constant[output] != 0) | (slope[output] != 0))
        if output < messages and constant[output, used].tolist() == [1] and not slope[output].any():
            targets[:, output] = slot_of_input[:, used[0]]
            continue
        program.terms[output] = max(len(used), 1)
        program.sources[:, output] = slot_of_input[:, np.resize(used, width)]
        program.constant[output, : len(used)] = constant[output, used]
        program.slope[output, : len(used)] = slope[output, used]
    return program


def _matrix(outline: Outline, alpha: float) -> Array:
    return _outputs(outline, np.eye(len(outline.names) + 1 + len(outline.kinds)), alpha, 0)


def _outputs(outline: Outline, inputs: Array, alpha: float, k: int) -> Array:
    """Each row of ``inputs`` stands for an array: the state's, then g, then what is received."""
    arrays, variables = list(inputs[:, None, None].copy()), len(outline.names)
    recorder = Recorder(k, replies=arrays[variables + 1 :])
    state = outline.algorithm.step(dict(zip(outline.names, arrays, strict=False)), arrays[variables], alpha, recorder)
    return np.array([np.ravel(values) for values in [*recorder.sent, *(state[name] for name in outline.names)]])


def _check_linear(outline: Outline, constant: Array, slope: Array) -> None:
    inputs, messages = np.random.default_rng(0).normal(size=(constant.shape[1], 9)), len(outline.kinds)
    problem = f"{type(outline.algorithm).__name__} sets linear = True, but"
    for alpha, k, size in [(0.37, 1, 1), (0.011, 1_000_003, 1e20), (1.3, 6, 1e-20)]:  # a limit shows at some size
        found = _outputs(outline, size * inputs, alpha, k) / size
        require(
            len(found) == len(constant) and np.allclose(found, (constant + alpha * slope) @ inputs, rtol=1e-10),
            f"{problem} its step is not the same linear map in every round; set linear = False",
        )
    received = np.s_[:messages, len(outline.names) + 1 :]
    require(not (constant[received].any() or slope[received].any()), f"{problem} it sends on what it has just received")
