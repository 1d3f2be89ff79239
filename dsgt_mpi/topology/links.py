"""What links do to messages: the interface of a link model, and the built-in ones."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsgt_mpi.core.arrays import Array, Indices, Mask
from dsgt_mpi.topology import chance, events


@dataclass(frozen=True)
class Messages:
    """Some messages, in some replications. ``round``, ``sender`` and ``receiver`` have the shape (message, 1)."""

    round: Indices
    sender: Indices
    receiver: Indices
    replication: Indices
    """Of shape (lane,)."""
    seed: int
    model: str
    """The name of the link model, so that each has random numbers of its own."""

    def happens(self, probability: Any, *keys: Any) -> Mask:
        """A random event for each message in each replication, as (message, lane).

        It is a function of the whole numbers in ``keys``: messages with equal keys share their fate. So
        ``happens(0.1, round, sender)`` silences an agent for a round. The probability may differ by message.
        """
        count = len(self.round)
        combined = chance.key(self.seed, self.model)
        for each in keys:  # the kernel scrambles them
            combined = (combined + np.asarray(each).astype(np.uint64)) * chance.GOLDEN
        message_keys = np.broadcast_to(combined, (count, 1)).flatten()
        thresholds = np.broadcast_to(np.clip(probability, 0, 1) * 2.0**53, (count, 1)).astype(np.uint64).ravel()
        happened = np.empty((count, len(self.replication)), bool)
        events.draw(message_keys, chance.key(self.seed, "replication", self.replication), thresholds, happened)
        return happened


class Link:
    """A model of the links. Subclass it, and override what differs from a perfect link.

    Its methods must depend on their arguments alone, since both ends of a link call them.
    """

    noticed = False
    """Whether the sender knows that a message cannot arrive, and keeps it. Otherwise it is sent, and lost."""
    wait = 1.0
    """About how many rounds a message that is repeated must wait. A link that is far slower counts as cut."""
    period = 1
    """Agents talk only in the rounds that are multiples of it."""
    bits = 0
    """If not 0, each number is quantised to this many bits."""
    noise = 0.0
    """The standard deviation of the normal noise on each number that an agent sends."""
    damping = 1.0
    """The share of the mixing weights that the automatic recipe uses. Coarse compression is stable only below 1."""

    def delivers(self, messages: Messages) -> Any:
        """Whether each message arrives: true or false, in a shape that broadcasts to (message, lane)."""
        return True

    def compress(self, values: Array, uniform: Array) -> Array:
        """What is left of the vectors (agent, d, lane) when sent. ``uniform`` has a random number for each entry."""
        return values

    def size(self, dim: int) -> float:
        """The bytes that a vector takes."""
        return 8 * dim


class Outages(Link):
    """Something is out for a ``share`` of the rounds, for ``burst`` rounds at a time on average."""

    def __init__(self, share: float, burst: float = 1.0) -> None:
        self.share = share
        # Each spell is out by chance, so an outage has 1 / (1 − share) spells on average.
        self.spell = max(burst * (1 - share), 1.0)
        self.wait = self.spell / (1 - share)

    def works(self, messages: Messages, thing: Indices) -> Mask:
        """For each message, whether its ``thing``, a link or an agent by number, works in its round."""
        spell = messages.round
        if self.spell > 1:  # each thing's spells begin at times of its own
            phase = chance.uniform(thing.astype(np.uint64) * chance.GOLDEN)
            spell = (messages.round / self.spell + phase).astype(np.int64)
        return messages.happens(1 - self.share, thing, spell)


def _link_number(first: Indices, second: Indices) -> Indices:
    return first << 20 | second  # there are fewer than 2²⁰ agents


class Drop(Outages):
    """A message is lost, and its sender does not know."""

    def delivers(self, messages: Messages) -> Mask:
        return self.works(messages, _link_number(messages.sender, messages.receiver))


class Fail(Outages):
    """A link is down both ways."""

    noticed = True

    def delivers(self, messages: Messages) -> Mask:
        ends = messages.sender, messages.receiver
        return self.works(messages, _link_number(np.minimum(*ends), np.maximum(*ends)))


class Offline(Outages):
    """All of an agent's links are down, while it goes on sampling."""

    noticed = True

    def __init__(self, share: float, burst: float = 1.0) -> None:
        super().__init__(share, burst)
        self.wait /= 1 - share  # both ends must be online

    def delivers(self, messages: Messages) -> Mask:
        return self.works(messages, messages.sender) & self.works(messages, messages.receiver)


class Every(Link):
    def __init__(self, period: int) -> None:
        self.period = period


class Quantise(Link):
    """A vector is sent as its largest magnitude, and each entry rounded at random to one of 2^bits even levels."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        # With 1 or 2 bits the rounding error is nearly as large as the message, and full weights would amplify it.
        self.damping = {1: 0.25, 2: 0.5}.get(bits, 1.0)

    def size(self, dim: int) -> float:
        return 4 + math.ceil(self.bits * dim / 8)  # the scale fits in 4 bytes


class Noise(Link):
    def __init__(self, deviation: float) -> None:
        self.noise = deviation
