"""What the engine learns about an algorithm by trying it on a few numbers: its state, its messages and its mistakes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dsgt_mpi.algorithms.base import Algorithm, Variables
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require

MIX, SHARE, MEAN = range(3)
"""The kinds of message: one for each method of `Neighbours`."""
TRIAL_AGENTS, TRIAL_LANES, TRIAL_STEP = 5, 7, 0.3
"""Sizes that differ from each other, so that a mix-up of axes shows."""


@dataclass
class Recorder:
    """Neighbours that only take notes. They answer with the given replies, or else with what they were sent."""

    round: int = 0
    replies: list[Array] | None = None
    kinds: list[int] = field(default_factory=list)
    sent: list[Array] = field(default_factory=list)

    def _note(self, kind: int, values: Array) -> Array:
        self.kinds.append(kind)
        self.sent.append(np.array(values, float))
        return np.array(values if self.replies is None else self.replies[len(self.sent) - 1], float)

    def mix(self, values: Array) -> Array:
        return self._note(MIX, values)

    def share(self, values: Array) -> Array:
        return self._note(SHARE, values)

    def mean(self, values: Array) -> Array:
        return self._note(MEAN, values)


@dataclass(frozen=True)
class Outline:
    algorithm: Algorithm
    names: list[str]
    """Of the state's arrays, with x first."""
    kinds: list[int]
    """Of the messages in round 0."""

    @classmethod
    def of(cls, algorithm: Algorithm, dim: int) -> "Outline":
        x, g = np.random.default_rng(0).random((2, TRIAL_AGENTS, dim, TRIAL_LANES))
        state, recorder = _trial(algorithm, x, g)

        # A change at the first agent and in the first lane must stay there, since these neighbours pass nothing on.
        x[0], g[0], x[..., 0], g[..., 0] = 2 * x[0], -g[0], 3 * x[..., 0], -2 * g[..., 0]
        changed, _ = _trial(algorithm, x, g)
        for name, values in state.items():
            require(
                np.allclose(values[1:, ..., 1:], changed[name][1:, ..., 1:], rtol=1e-9, atol=0, equal_nan=True),
                f"in {type(algorithm).__name__}, an agent's {name!r} depends on more than its own state, gradient and "
                "messages; work on axis 1 alone, reach other agents through neighbours, draw no random numbers, "
                "and keep all that changes in the state",
            )
        return cls(algorithm, ["x", *(name for name in state if name != "x")], recorder.kinds)

    def first_messages(self, x: Array, alpha: float) -> list[Array]:
        """What agents at x would send first if they had no gradient. All can work that out from a common x."""
        recorder, g = Recorder(), np.zeros_like(x)
        self.algorithm.step(self.algorithm.start(x.copy(), g.copy(), alpha), g, alpha, recorder)
        return recorder.sent


def _trial(algorithm: Algorithm, x: Array, g: Array) -> tuple[Variables, Recorder]:
    name, recorder = type(algorithm).__name__, Recorder()
    first = checked(f"{name}.start", algorithm.start(x.copy(), g.copy(), TRIAL_STEP), x.shape)
    shapes = {key: values.shape for key, values in first.items()}
    second = checked(f"{name}.step", algorithm.step(first, g.copy(), TRIAL_STEP, recorder), x.shape)
    returned = {key: values.shape for key, values in second.items()}
    require(returned == shapes, f"{name}.step must return the names and shapes of start, {shapes}, not {returned}")
    for message in recorder.sent:
        require(message.shape == x.shape, f"{name} sends shape {message.shape}, but a message has x's, {x.shape}")
    return second, recorder


def checked(source: str, state: Any, shape: tuple[int, ...]) -> Variables:
    """The state of an algorithm at points of this shape."""
    require(isinstance(state, dict) and "x" in state, f"{source} must return a dict of arrays that has 'x'")
    check_arrays(source, state, shape)
    require(state["x"].shape == shape, f"{source} gave x the shape {state['x'].shape}, not (agent, d, lane) = {shape}")
    return state


def check_arrays(source: str, state: Any, shape: tuple[int, ...]) -> None:
    """A checkpoint must be able to cut them by agent and by lane."""
    require(isinstance(state, dict), f"{source} must return a dict of arrays, not a {type(state).__name__}")
    for name, values in state.items():
        is_array = isinstance(values, np.ndarray) and values.dtype.kind in "fiub" and values.ndim >= 2
        require(
            isinstance(name, str) and is_array and (len(values), values.shape[-1]) == (shape[0], shape[-1]),
            f"{source} gave {name!r} the shape {np.shape(values)}, but each part of the state must be an array of "
            f"shape (agent, …, lane), here ({shape[0]}, …, {shape[-1]})",
        )
