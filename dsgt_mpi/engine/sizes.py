"""How a job is cut into pieces. No size depends on the ranks or threads, so neither do the samples."""

import math
from typing import TYPE_CHECKING, NamedTuple

from dsgt_mpi.core.errors import require

if TYPE_CHECKING:
    from dsgt_mpi.engine.plan import Plan

# Memory is counted in numbers, over all ranks.
RUN_NUMBERS = 10**9
WAVE_NUMBERS = 2**26
BLOCK_NUMBERS = 2**24
CHUNK_NUMBERS = 2**16
KEPT_BY_RUN, KEPT_BY_WAVE = 2**22, 2**27
MAX_WAVE = 1024
SLICE_WORK = 4e7
"""About a tenth of a second."""


class Sizes(NamedTuple):
    block: int
    """Replications that share a random stream, and in one process a thread."""
    wave: int
    """Replications that are in memory at once, and under MPI in one message."""
    chunk: int
    """Iterations between returns from the compiled loop."""
    slice: int
    """Iterations between looks at the clock, the signals and the other ranks."""
    warm_up: int
    """Iterations before the recursion starts."""
    keep: int
    """The most iterations whose samples are kept for refitting."""

    @classmethod
    def of(cls, plan: "Plan", replications: int) -> "Sizes":
        agents, dim, batch, compiled = plan.agents, plan.dim, plan.batch_size, plan.model.compiled
        warm_up = 0 if plan.paper else max(math.ceil(max(20, 40 * dim / agents) / batch), 2)

        # Wide problems go one lane at a time, through BLAS. Others fill the processor's vectors with lanes.
        widest = 64 if dim <= 8 else 32 if dim <= 40 else 1
        samples = 16 if agents > 1000 else 256 if widest == 1 else 32 if dim > 4 and compiled else 64
        sums = (2 + 4 * len(plan.methods)) * dim + 4 * (plan.batches or 0)
        numbers = agents * dim * (4 * max(samples, batch, warm_up * batch) + sums)
        require(
            numbers <= RUN_NUMBERS,
            f"{agents:,} agents in {dim:,} dimensions, with batch size {batch:,}, need {numbers * 8e-9:,.1f} GB; "
            f"the limit is {RUN_NUMBERS * 8e-9:.0f} GB",
        )

        # Eight blocks if they can have 32 lanes each, and else two, in multiples of 8 lanes.
        even = 8 * math.ceil(max(replications / 8, min(replications / 2, 32)) / 8)
        block = min(replications, even, min(widest, BLOCK_NUMBERS // numbers) // 8 * 8) or 1
        wave = min(replications, block * max(2, min(MAX_WAVE, WAVE_NUMBERS // numbers) // block))
        samples = min(max(samples, CHUNK_NUMBERS // (agents * dim * block)), 4096)
        chunk = max(1, min(samples // batch, 4096 if compiled else 256))
        work = agents * wave * chunk * batch * dim * (1 + dim / 20)
        chunks = math.ceil(min(SLICE_WORK / work, 2**14 / chunk)) if compiled else 1
        keep = max(4 * warm_up, min(KEPT_BY_RUN, KEPT_BY_WAVE // wave) // (agents * batch * (dim + 1)))
        return cls(block, wave, chunk, chunk * chunks, warm_up, keep)
