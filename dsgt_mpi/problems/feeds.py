"""A user's samples, from a sampler or a stream."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.core.stateful import State
from dsgt_mpi.problems.base import Samples, Share
from dsgt_mpi.problems.functions import Function, FunctionFeed


class SourceFeed(FunctionFeed):
    def __init__(self, share: Share, gradient: Function, hessian: Function | None) -> None:
        super().__init__(share, gradient, hessian)
        self.shapes: list[tuple[int, ...]] = []

    def _parts(self, drawn: Any, size: int, where: str) -> list[Any]:
        try:
            parts = [np.asarray(part) for part in (drawn if isinstance(drawn, tuple) else [drawn])]
        except ValueError:
            raise InputError(f"{where}: a sample must be an array, or a tuple of arrays") from None
        shapes = [part.shape for part in parts]
        require(
            parts and all(shape[:1] == (size,) for shape in shapes),
            f"{where}: sample returned shapes {shapes}, but each must start with size ({size})",
        )
        self.shapes = self.shapes or [shape[1:] for shape in shapes]
        require(
            self.shapes == [shape[1:] for shape in shapes],
            f"{where}: a sample has shapes {[shape[1:] for shape in shapes]}, but earlier ones had {self.shapes}",
        )
        return parts


def _joined(by_agent: list[list[list[Any]]]) -> Samples:
    """Join parts of shape (sample, lane, …), listed by agent and block, and store them by column."""
    samples = []
    for number, example in enumerate(by_agent[0][0]):
        pieces = [[block[number] for block in agent] for agent in by_agent]
        kind, lanes = (
            np.result_type(*{piece.dtype for agent in pieces for piece in agent}),
            sum(piece.shape[1] for piece in pieces[0]),
        )
        joined = np.empty((*example.shape[2:], len(example), len(pieces), lanes), kind)
        joined = np.moveaxis(joined, (-3, -2, -1), (0, 1, 2))
        for a, blocks in enumerate(pieces):
            np.concatenate(blocks, axis=1, out=joined[:, a])
        samples.append(np.moveaxis(joined, 2, -1))
    return tuple(samples)


class SamplerFeed(SourceFeed):
    """What a sampler returns depends on the size asked for, so it is always asked for whole, numbered chunks."""

    def __init__(self, share: Share, gradient: Function, hessian: Function | None, sample: Any) -> None:
        super().__init__(share, gradient, hessian)
        self.sample, self.length = sample, share.chunk * share.batch_size
        self.held: dict[int, Samples] = {}

    def draw(self, first: int, count: int) -> Samples:
        pieces = []
        for start in range(first - first % self.length, first + count, self.length):
            self.held = {start: self.held.get(start) or self._chunk(start)}
            pieces.append([part[max(first - start, 0) : first + count - start] for part in self.held[start]])
        return tuple(np.concatenate(parts) if parts[1:] else parts[0] for parts in zip(*pieces, strict=True))

    def _chunk(self, start: int) -> Samples:
        def drawn(agent: int, block: range) -> list[Any]:
            rng, size = np.random.Generator(self.share.bits(agent, block, start)), self.length * len(block)
            parts = self._parts(self.sample(rng, agent, size), size, self.where(agent, start))
            if start == 0 and rng.random() == np.random.Generator(self.share.bits(agent, block, 0)).random():
                again = self._parts(self.sample(rng, agent, size), size, self.where(agent, start))
                require(
                    not any(
                        np.array_equal(old, new) and (old != old[0]).any()
                        for old, new in zip(parts, again, strict=True)
                    ),
                    f"{self.where(agent, 0)}: sample gives the same samples in every call; draw them from its rng",
                )
            return [part.reshape(self.length, len(block), *part.shape[1:]) for part in parts]

        return _joined([[drawn(agent, block) for block in self.share.blocks()] for agent in self.share.agents])


class StreamFeed(SourceFeed):
    def __init__(self, share: Share, gradient: Function, hessian: Function | None, stream: Any) -> None:
        super().__init__(share, gradient, hessian)
        self.streams = [stream(agent) for agent in share.agents]
        for agent, source in zip(share.agents, self.streams, strict=True):
            require(isinstance(source, Iterable), f"stream({agent}) returned {source!r:.60}, which is not iterable")
        self.iterators: list[Iterator[Any]] = []

    def draw(self, first: int, count: int) -> Samples:
        self.iterators = self.iterators or [iter(source) for source in self.streams]  # after any `restore`
        by_agent = []
        for agent, iterator in zip(self.share.agents, self.iterators, strict=True):
            # A copy of each, since a stream may fill the same array again and again.
            items = [
                [np.array(part) for part in (item if isinstance(item, tuple) else [item])]
                for item in islice(iterator, count)
            ]
            end = first + len(items)
            require(len(items) == count, f"{self.where(agent, end)}: the stream ended after {end:,} samples")
            for number, item in enumerate(items, first):
                if [part.shape for part in item] != self.shapes:
                    self._parts(tuple(part[None] for part in item), 1, self.where(agent, number))
            by_agent.append([[np.array(part)[:, None] for part in zip(*items, strict=True)]])
        return _joined(by_agent)

    def state(self) -> State:
        require(
            all(hasattr(source, "state") and hasattr(source, "restore") for source in self.streams),
            "a checkpoint could not resume this stream; give it the methods state() and restore(state)",
        )
        try:
            states = [[json.dumps(source.state(), default=lambda value: value.tolist())] for source in self.streams]
        except (AttributeError, TypeError) as error:
            raise InputError(f"the stream's state() must return what JSON can hold: {error}") from None
        return {"streams": np.array(states)}

    def restore(self, state: State) -> None:
        for source, (text,) in zip(self.streams, state["streams"], strict=True):
            source.restore(json.loads(text))
