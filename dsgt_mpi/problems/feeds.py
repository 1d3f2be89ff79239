"""A user's samples, from a sampler or a stream."""

import json
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.core.stateful import State
from dsgt_mpi.problems.base import Samples, Share
from dsgt_mpi.problems.functions import Function, FunctionFeed
from dsgt_mpi.problems.seeds import Purpose, Words, generator, seed_words
from dsgt_mpi.problems.streams import Parts, Reader, arguments_of

PAGE, GROUP = 256, 8
"""One call of a sampler serves this many samples of this many replications, so that the call itself costs little."""
SHORT_PAGE, SHORT_FROM = 16, 1000
"""With more agents than the second number, pages are short, so that they fit in memory."""
WIDE_DIM, WIDE_NETWORK = 40, 4096
"""Past this dimension, or this many agents times dimensions, a call serves one replication."""
SKIP = 4096
"""Samples that are read at once when a stream is wound forward."""


class SourceFeed(FunctionFeed):
    def __init__(self, share: Share, gradient: Function, hessian: Function | None) -> None:
        super().__init__(share, gradient, hessian)
        self.shapes: list[tuple[int, ...]] = []
        """Of the parts of one sample."""

    def _check_shapes(self, parts: Parts, agent: int, number: int) -> None:
        shapes = [part.shape[1:] for part in parts]
        self.shapes = self.shapes or shapes
        if not shapes or shapes != self.shapes:
            where = self.where(agent, number)
            raise InputError(f"{where}: a sample has shapes {shapes}, but earlier ones had {self.shapes}")


def _by_column(count: int, agents: int, lanes: int, shape: tuple[int, ...], kind: Any) -> NDArray[Any]:
    """An empty array (sample, agent, lane, …) whose trailing axes come first in memory, as users' functions get it."""
    return np.moveaxis(np.empty((*shape, count, agents, lanes), kind), (-3, -2, -1), (0, 1, 2))


def _lanes_last(parts: Parts) -> Samples:
    return tuple(np.moveaxis(part, 2, -1) for part in parts)


def _alike(first: Parts, second: Parts) -> bool:
    """Whether some part varies from sample to sample, and yet is the same in both."""
    return any(np.array_equal(old, new) and (old != old[0]).any() for old, new in zip(first, second, strict=True))


class SamplerFeed(SourceFeed):
    """What a sampler returns depends on the size asked for. So it is always asked for a whole page of samples for a
    whole group of replications, with a generator for that page, group and agent alone."""

    def __init__(self, share: Share, gradient: Function, hessian: Function | None, sample: Any, dim: int = 1) -> None:
        super().__init__(share, gradient, hessian)
        self.sample = sample
        self.length = SHORT_PAGE if share.all_agents > SHORT_FROM else PAGE
        widest = 1 if dim > WIDE_DIM or dim * share.all_agents > WIDE_NETWORK else GROUP
        self.groups = list(dict.fromkeys(_group_of(replication, widest) for replication in share.lanes))
        self.start = -1
        """The number of the first sample in ``page``."""
        self.page: Samples = ()

    def draw(self, first: int, count: int) -> Samples:
        pieces = []
        for start in range(first - first % self.length, first + count, self.length):
            if start != self.start:
                self.page, self.start = self._page(start), start
            pieces.append([part[max(first - start, 0) : first + count - start] for part in self.page])
        if len(pieces) == 1:
            return tuple(pieces[0])
        return tuple(np.concatenate(parts) for parts in zip(*pieces, strict=True))

    def specimen(self) -> Samples:
        """16 samples of the first hosted agent, by which checkpoints of every format recognise the problem."""
        agent = self.share.agents[0]
        rng = np.random.Generator(np.random.SFC64(np.random.SeedSequence(0, spawn_key=(agent, 0, 0))))
        return tuple(part[:, None, ..., None].copy() for part in self._call_sampler(rng, agent, 16, 0))

    def _page(self, start: int) -> Samples:
        agents, lanes = self.share.agents, self.share.lanes
        words = seed_words(self.share.seed, Purpose.SAMPLER, agents, [group.start for group in self.groups], start)
        if start == 0:
            self._refuse_repeats(words[0, 0], agents[0], self.length * len(self.groups[0]))
        page: Parts = []
        for a, agent in enumerate(agents):
            for group, own_words in zip(self.groups, words[a], strict=True):
                parts = self._call_sampler(generator(own_words), agent, self.length * len(group), start)
                if not page:
                    page = [_by_column(self.length, len(agents), len(lanes), p.shape[1:], p.dtype) for p in parts]
                low, high = max(group.start, lanes.start), min(group.stop, lanes.stop)
                # Copied before the next call, since a sampler may fill the same arrays again and again
                for number, part in enumerate(parts):
                    if part.dtype != page[number].dtype:
                        page[number] = page[number].astype(np.result_type(part, page[number]), copy=False)
                    rows = part.reshape(self.length, len(group), *part.shape[1:])
                    wanted = rows[:, low - group.start : high - group.start]
                    page[number][:, a, low - lanes.start : high - lanes.start] = wanted
        return _lanes_last(page)

    def _call_sampler(self, rng: np.random.Generator, agent: int, size: int, number: int) -> Parts:
        drawn = self.sample(rng, agent, size)
        try:
            parts = [np.asarray(part) for part in (drawn if isinstance(drawn, tuple) else [drawn])]
        except ValueError:
            raise InputError(f"{self.where(agent, number)}: a sample must be an array, or a tuple of arrays") from None
        if not parts or any(part.shape[:1] != (size,) for part in parts):
            where, shapes = self.where(agent, number), [part.shape for part in parts]
            raise InputError(f"{where}: sample returned shapes {shapes}, but each must start with size ({size})")
        self._check_shapes(parts, agent, number)
        return parts

    def _refuse_repeats(self, words: Words, agent: int, size: int) -> None:
        """A sampler that leaves its generator alone, and gives the same samples twice, would make regions too small."""
        rng = generator(words)
        first = [part.copy() for part in self._call_sampler(rng, agent, size, 0)]
        if rng.random() == generator(words).random():
            require(
                not _alike(first, self._call_sampler(rng, agent, size, 0)),
                f"{self.where(agent, 0)}: sample gives the same samples in every call; draw them from its rng",
            )


def _group_of(replication: int, widest: int) -> range:
    """The groups are 0, 1, 2–3, 4–7, 8–15, 16–23 and so on, so that a single run or a small study wastes little."""
    size = min(widest, 1 << max(replication.bit_length() - 1, 0))
    first = replication - replication % size
    return range(first, first + size)


class StreamFeed(SourceFeed):
    """A stream for each hosted agent in each replication.

    One that takes a generator is a function of the seed. It needs no saved state, and resumes by being read again.
    """

    def __init__(self, share: Share, gradient: Function, hessian: Function | None, stream: Any) -> None:
        super().__init__(share, gradient, hessian)
        self.stream, self.arguments = stream, arguments_of(stream)
        self.position = 0
        """The number of the next sample."""
        own = seed_words(share.seed, Purpose.STREAM, share.agents, share.lanes)
        (shared,) = seed_words(share.seed, Purpose.SHARED, [0], share.lanes)
        self.readers = [
            self._reader(agent, [own[a, lane], shared[lane]])
            for a, agent in enumerate(share.agents)
            for lane in range(len(share.lanes))
        ]

    def _reader(self, agent: int, seeds: list[Words]) -> Reader:
        def start() -> Any:
            return self.stream(agent, *map(generator, seeds[: self.arguments - 1]))

        def check(parts: Parts, offset: int) -> None:
            self._check_shapes(parts, agent, self.position + offset)

        return Reader(f"stream({agent})", start, check)

    def draw(self, first: int, count: int) -> Samples:
        while self.arguments > 1 and self.position < first:
            self._take(min(first - self.position, SKIP))
        self.position = first
        agents, lanes, samples = len(self.share.agents), len(self.share.lanes), []
        taken = self._take(count)
        if first == 0 and lanes > 1:
            require(
                not all(_alike([one], [other]) for one, other in zip(taken[0], taken[1], strict=True)),
                f"{self.where(self.share.agents[0], 0)}: stream gives the same samples in every replication; "
                "draw them from its rng",
            )
        for pieces in zip(*taken, strict=True):
            rows = np.concatenate(pieces).reshape(agents, lanes, *pieces[0].shape)
            samples.append(_by_column(count, agents, lanes, rows.shape[3:], rows.dtype))
            samples[-1][...] = np.moveaxis(rows, 2, 0)
        return _lanes_last(samples)

    def _take(self, count: int) -> list[Parts]:
        for reader in self.readers:
            reader.resume()
        taken = [reader.take(count) for reader in self.readers]
        for number, parts in enumerate(taken):
            if not parts or len(parts[0]) < count:
                agent = self.share.agents[number // len(self.share.lanes)]
                end = self.position + (len(parts[0]) if parts else 0)
                raise InputError(f"{self.where(agent, end)}: the stream ended after {end:,} samples")
        for reader in self.readers:
            reader.pause(live=self.arguments == 1)
        self.position += count
        return taken

    def state(self) -> State:
        if self.arguments > 1:
            return {}
        sources = [reader.source for reader in self.readers]
        require(
            all(hasattr(source, "state") and hasattr(source, "restore") for source in sources),
            "a checkpoint could not resume this stream; give it the methods state() and restore(state), "
            "or draw it from a generator, as stream(agent, rng)",
        )
        as_json = partial(json.dumps, default=lambda value: value.tolist())
        try:
            states = [[as_json(source.state())] for source in sources]
            waiting = [[as_json([(part, part.dtype.str) for part in reader.waiting])] for reader in self.readers]
        except (AttributeError, TypeError) as error:
            raise InputError(f"the stream's state() must return what JSON can hold: {error}") from None
        return {"streams": np.array(states), "waiting": np.array(waiting)}

    def restore(self, state: State) -> None:
        if self.arguments > 1:
            return
        for number, reader in enumerate(self.readers):
            reader.source.restore(json.loads(state["streams"][number, 0]))
            if "waiting" in state:  # format 1 has none
                reader.waiting = [np.array(rows, kind) for rows, kind in json.loads(state["waiting"][number, 0])]
