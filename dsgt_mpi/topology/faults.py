"""Several link models at once, from the option ``links``."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from dsgt_mpi.core import options, plugins
from dsgt_mpi.core.arrays import Indices, Mask
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.topology.links import Drop, Every, Fail, Link, Messages, Noise, Offline, Quantise

OUTAGES = {"drop": Drop, "fail": Fail, "offline": Offline}
KEYS = [*OUTAGES, "burst", "every", "bits", "noise"]
MAX_WAIT = 10_000
"""Rounds that a message may have to wait on average. Each sum over the agents simulates these waits."""


class Fates(NamedTuple):
    """Of shape (message, lane)."""

    sent: Mask
    arrived: Mask


class Faults:
    """A message arrives only if every model delivers it."""

    def __init__(self, models: list[Link], seed: int, label: str | None = None) -> None:
        self.models, self.seed, self.label = models, seed, label
        self.blocking = [model for model in models if type(model).delivers is not Link.delivers]
        self.compressing = [model for model in models if type(model).compress is not Link.compress]
        self.period = math.lcm(*(model.period for model in models))
        self.wait = self.period * math.prod(model.wait for model in models)
        self.bits = min((model.bits for model in models if model.bits), default=0)
        self.noise = math.hypot(*(model.noise for model in models))
        self.damping = min((model.damping for model in models), default=1.0)
        self.loses = any(not model.noticed for model in self.blocking)
        """Whether a message can be sent and not arrive."""
        self.has_own = any(type(model).__module__ != Link.__module__ for model in models)
        """Whether a user wrote any of the models."""
        self.shortens = bool(self.bits or self.compressing)

    def size(self, dim: int) -> float:
        """The bytes of a vector."""
        return min(
            (model.size(dim) for model in self.models if model.bits or model in self.compressing), default=8 * dim
        )

    def fates(self, rounds: Indices, sender: Indices, receiver: Indices, replications: range) -> Fates:
        """Of messages in rounds in which the agents talk."""
        shape = len(rounds), len(replications)
        noticed: list[Mask] = []
        unnoticed: list[Mask] = []
        for number, model in enumerate(self.blocking):
            kin = sum(type(other) is type(model) for other in self.blocking[:number])
            columns = rounds[:, None], sender[:, None], receiver[:, None]
            messages = Messages(*columns, np.array(replications), self.seed, f"{type(model).__name__} {kin}")
            delivered = _checked(model, model.delivers(messages), shape)
            (noticed if model.noticed else unnoticed).append(delivered)
        sent = _all_of(noticed, shape)
        return Fates(sent, _all_of(noticed + unnoticed, shape) if unnoticed else sent)


def _all_of(masks: list[Mask], shape: tuple[int, int]) -> Mask:
    if not masks:
        return np.ones(shape, bool)
    joint = reduce(np.logical_and, masks)
    return np.require(joint if joint.shape == shape else np.broadcast_to(joint, shape), requirements=["C", "W"])


def _checked(model: Link, answer: Any, shape: tuple[int, int]) -> Mask:
    delivered = np.asarray(answer)
    fits = delivered.ndim == 0 or (
        delivered.ndim == 2 and all(n in (1, m) for n, m in zip(delivered.shape, shape, strict=True))
    )
    require(
        delivered.dtype == bool and fits,
        f"{type(model).__name__}.delivers must return true or false for each message, in the shape (message, 1) or "
        f"(message, lane), but gave {delivered.dtype} values of shape {delivered.shape}",
    )
    return delivered


def faults_for(given: Any, seed: int) -> Faults:
    """From text such as ``drop=0.2,bits=4``, a dict of the same, a user's `Link`, or a list of these."""
    items = _items(given)
    rates: dict[str, float] = {}
    own = []
    for item in items:
        if isinstance(item, str) and not plugins.is_in_file(item):
            name, _, text = (part.strip() for part in item.partition("="))
            require(options.one_of("kind of link", name, KEYS) not in rates, f"links has {name} twice")
            try:
                rates[name] = float(text)
            except ValueError:
                raise InputError(f"links: {name} needs a number, as in drop=0.2,bits=4, not {text!r}") from None
        else:
            own.append(plugins.instance("link model", item, Link))
    faults = Faults([*_built_in(rates), *own], seed, ",".join(map(plugins.label, items)) or None)
    require(len(faults.compressing) + bool(faults.bits) <= 1, "links can be compressed in only one way at a time")
    require(
        faults.wait <= MAX_WAIT,
        f"these links deliver a message about once in {faults.wait:,.0f} rounds; the limit is {MAX_WAIT:,}",
    )
    # A trial, so that a user's mistake is named at the start, on every rank.
    if faults.has_own:
        rounds = np.arange(1000)
        once, again = (faults.fates(rounds, 0 * rounds, 0 * rounds + 1, range(2)).arrived for _ in range(2))
        require((once == again).all(), "a link model gave the same messages two fates; use messages.happens for chance")
    for model in faults.compressing:
        shape = np.shape(model.compress(np.ones((3, 4, 2)), np.full((3, 4, 2), 0.5)))
        require(
            shape == (3, 4, 2), f"{type(model).__name__}.compress must keep the shape (agent, d, lane) of its values"
        )
    return faults


def _items(given: Any) -> list[Any]:
    if given is None:
        return []
    if isinstance(given, str):
        return [item.strip() for item in given.split(",") if item.strip() not in ("", "perfect")]
    if isinstance(given, Mapping):
        return [f"{name}={value}" for name, value in given.items()]
    if isinstance(given, list | tuple):
        return [item for each in given for item in _items(each)]
    return [given]


def _built_in(rates: dict[str, float]) -> list[Link]:
    burst = rates.get("burst", 1.0)
    require(1 <= burst < math.inf, f"links: burst must be at least 1 round, not {burst:g}")
    require("burst" not in rates or rates.keys() & OUTAGES, "links: burst needs drop, fail or offline")
    models: list[Link] = []
    for name, kind in OUTAGES.items():
        share = rates.get(name, 0.0)
        require(share != 1, f"links: with {name}=1 no message is ever delivered")
        require(0 <= share < 1, f"links: {name} must be a share from 0 to below 1, not {share:g}")
        if share:
            models.append(kind(share, burst))
    if rates.get("every", 1) != 1:
        models.append(Every(_whole("every", rates["every"], MAX_WAIT)))
    if "bits" in rates:
        models.append(Quantise(_whole("bits", rates["bits"], 32)))
    if rates.get("noise", 0):
        models.append(Noise(options.between("links: noise", rates["noise"], 0)))
    return models


def _whole(name: str, value: float, most: int) -> int:
    return options.whole(f"links: {name}", int(value) if value.is_integer() else value, 1, most)
