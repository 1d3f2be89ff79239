"""Calling a user's functions, and naming the agent and iteration when they go wrong."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from dsgt_mpi.arrays import Array
from dsgt_mpi.errors import InputError, require
from dsgt_mpi.network.world import World
from dsgt_mpi.problems.base import Feed, Samples, Share
from dsgt_mpi.stateful import State

Function = Callable[..., Any]
DIFFERENCE = 1e-6
MAX_HESSIAN_NUMBERS = 2**20
"""Samples go to the user's Hessian in groups, which return about this many numbers."""


def _rows(part: Any) -> Any:
    """(sample, agent, …, lane) as one row for each sample, agent and lane."""
    return part.transpose(0, 1, -1, *range(2, part.ndim - 1)).reshape(-1, *part.shape[2:-1])


class FunctionFeed(Feed):
    """Derivatives from Python functions of stacked rows."""

    def __init__(self, share: Share, gradient: Function, hessian: Function | None) -> None:
        super().__init__(share)
        self.functions: dict[str, Any] = {"gradient": gradient, "hessian": hessian}
        self.failure: InputError | None = None
        self.shapes: list[tuple[int, ...]] = []

    def where(self, agent: int, sample: int) -> str:
        return f"agent {agent}, iteration {sample // self.share.batch_size + 1}"

    @contextmanager
    def guard(self, world: World) -> Iterator[None]:
        with world.together():
            if self.failure:
                raise self.failure
            yield

    def in_loop(self, samples: Samples, path: Array, first: int, out: Array, world: World) -> Callable[[int], None]:
        size, parts = len(out), [_rows(part).reshape(len(path) - 1, -1, *part.shape[2:-1]) for part in samples]
        points = path.transpose(0, 1, 3, 2)[1:, None]
        points = np.broadcast_to(points, (len(points), size, *points.shape[2:]))
        target = out.transpose(0, 1, 3, 2)

        def fill(t: int) -> None:
            if self.failure:
                return
            try:
                target[...] = self._call("gradient", points[t].copy(), [part[t] for part in parts], first + t * size)
            except InputError as error:  # the neighbours wait for this rank's messages, so it goes on to the `guard`
                self.failure, out[...] = error, 0
                world.expect(error)

        return fill

    def gradients(self, samples: Samples, points: Array, first: int | None, hessian: Array | None = None) -> Array:
        count, (_, agents, dim, lanes) = len(samples[0]), points.shape
        owner = np.arange(count) * len(points) // count
        points, gradients = np.ascontiguousarray(points.transpose(0, 1, 3, 2)), np.empty((count, agents, dim, lanes))
        group = max(1, MAX_HESSIAN_NUMBERS // (agents * lanes * dim * dim))
        for start in range(0, count, group):
            some, number = slice(start, start + group), None if first is None else first + start
            x, rows = points[owner[some]], [_rows(part[some]) for part in samples]
            gradients[some] = self._call("gradient", x, rows, number).transpose(0, 1, 3, 2)
            if hessian is not None and self.functions["hessian"]:
                hessian += self._call("hessian", x, rows, number).sum(axis=0).transpose(0, 2, 3, 1)
        if hessian is not None and not self.functions["hessian"]:
            hessian += self._differences(points[owner], [_rows(part) for part in samples], gradients)
        return gradients

    def _differences(self, x: Array, rows: list[Any], gradients: Array) -> Array:
        """The sum of Hessians by forward differences. A step shrinks until the gradient changes by under 0.1%."""
        gradients, columns = np.ascontiguousarray(gradients.transpose(0, 1, 3, 2)), []
        total, sizes = gradients.sum(axis=0), np.abs(gradients).sum(axis=0)
        for j, reach in enumerate(np.moveaxis(np.abs(x).max(axis=0), -1, 0)):
            step, moved = DIFFERENCE * (1 + reach), x.copy()
            for attempt in range(4):
                moved[..., j] = x[..., j] + step
                shifted = self._call("gradient", moved, rows, None)
                change = np.nan_to_num(np.abs(shifted[..., j] - gradients[..., j]).sum(axis=0) / sizes[..., j])
                coarse = (change > 1e-3) & (step > 1e-8 * reach)
                if attempt == 3 or not coarse.any():
                    break
                step = np.where(coarse, np.maximum(step * 1e-3, 1e-9 * reach), step)
            columns.append((shifted.sum(axis=0) - total) / step[..., None])
        hessian = np.array(columns).transpose(1, 0, 3, 2)
        return (hessian + hessian.transpose(0, 2, 1, 3)) / 2

    def _call(self, role: str, x: Array, rows: list[Any], first: int | None) -> Array:
        """Points and results have the shape (sample, agent, lane, …)."""
        flat = x.reshape(-1, x.shape[-1])
        flat.flags.writeable = False
        shape = flat.shape + flat.shape[1:] * (role == "hessian")
        returned = self.functions[role](flat, *rows)
        result = np.asarray(returned)
        if result.shape != shape or result.dtype.kind not in "fiub":
            found = f"shape {result.shape}" if result.dtype.kind in "fiub" else f"{returned!r:.60}"
            raise InputError(
                f"{self.where(self.share.agents[0], first or 0)}: {role} returned {found}, but must return "
                f"numbers of shape {shape}, with one row for each row of x"
            )
        result = result.reshape(*x.shape[:-1], *shape[1:])
        if first is not None and not np.isfinite(result).all():
            sample, agent, lane = place = tuple(np.argwhere(~np.isfinite(result))[0][:3])
            value = "NaN" if np.isnan(result[place]).any() else "an infinite value"
            at = np.array2string(x[sample, agent, lane], precision=4, threshold=6)
            raise InputError(f"{self.where(self.share.agents[agent], first + sample)}: {role} gave {value} at x = {at}")
        return result

    def _parts(self, drawn: Any, size: int, where: str) -> list[Any]:
        try:
            parts = [np.asarray(part) for part in (drawn if isinstance(drawn, tuple) else [drawn])]
        except ValueError:
            raise InputError(f"{where}: the samples differ in shape") from None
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


def _as_samples(by_agent: list[list[list[Any]]]) -> Samples:
    """Join parts of shape (sample, lane, …), listed by agent and block. In memory they stay in rows."""
    joined = []
    for part in range(len(by_agent[0][0])):
        blocks = [np.stack([agent[b][part] for agent in by_agent], axis=1) for b in range(len(by_agent[0]))]
        joined.append(np.moveaxis(np.concatenate(blocks, axis=2) if blocks[1:] else blocks[0], 2, -1))
    return tuple(joined)


class SamplerFeed(FunctionFeed):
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
            return [part.reshape(self.length, len(block), *part.shape[1:]) for part in parts]

        return _as_samples([[drawn(agent, block) for block in self.share.blocks()] for agent in self.share.agents])


class StreamFeed(FunctionFeed):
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
        return _as_samples(by_agent)

    def state(self, prefix: str = "") -> State:
        require(
            all(hasattr(source, "state") and hasattr(source, "restore") for source in self.streams),
            "a checkpoint could not resume this stream; give it the methods state() and restore(state)",
        )
        try:
            states = [[json.dumps(source.state(), default=lambda value: value.tolist())] for source in self.streams]
        except (AttributeError, TypeError) as error:
            raise InputError(f"the stream's state() must return what JSON can hold: {error}") from None
        return {prefix + "streams": np.array(states)}

    def restore(self, state: State, prefix: str = "") -> None:
        for source, (text,) in zip(self.streams, state[prefix + "streams"], strict=True):
            source.restore(json.loads(text))
