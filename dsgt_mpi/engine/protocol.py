"""An algorithm on a network, and what its links must therefore remember."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dsgt_mpi.engine.outline import MEAN, MIX, SHARE, Outline
from dsgt_mpi.engine.program import Program, program_for
from dsgt_mpi.topology.faults import Faults
from dsgt_mpi.topology.weights import Weights


@dataclass(frozen=True)
class Protocol:
    outline: Outline
    weights: Weights
    faults: Faults
    robust: bool
    """Whether lost shares are made up for and only changes are quantised, or the algorithm runs as it is written."""
    sharing: float = 1.0
    """How much of its weights `Neighbours.share` uses."""

    @cached_property
    def perfect(self) -> bool:
        uses_links = any(kind != MEAN for kind in self.outline.kinds)
        return not (uses_links and (self.weights.changing or self.faults.models))

    @cached_property
    def period(self) -> int:
        """Messages travel in the rounds that are multiples of it."""
        return 1 if self.perfect else self.faults.period

    @cached_property
    def running_sums(self) -> bool:
        return self.robust and SHARE in self.outline.kinds and bool(self.faults.loses or self.faults.noise)

    @cached_property
    def public_copies(self) -> bool:
        return self.robust and self.faults.shortens and not self.perfect

    @cached_property
    def catches_up(self) -> bool:
        """Whether a receiver can miss changes to a public copy."""
        return self.public_copies and bool(self.faults.blocking or self.weights.changing)

    @cached_property
    def places(self) -> int:
        """How many links each agent keeps a memory for."""
        if not (self.running_sums or self.catches_up):
            return 0
        return int(np.bincount(self.weights.possible[1], minlength=1).max())

    @cached_property
    def program(self) -> Program | None:
        """None unless the rounds can run compiled."""
        linear = self.outline.algorithm.linear and not self.faults.compressing
        return program_for(self.outline) if linear else None

    def treated_as(self, kind: int) -> int:
        """As Algorithm 1 is written, one W serves for x and y: the weight of a lost message stays with the receiver."""
        one_matrix = not (self.robust or self.weights.directed or self.outline.algorithm.equal_weights)
        return MIX if kind == SHARE and one_matrix else kind
