"""How a job is cut into pieces. No size depends on the ranks or threads."""

import math
from typing import NamedTuple

from dsgt_mpi.core.errors import require

# Memory is counted in numbers of 8 bytes, over all ranks.
RUN_NUMBERS = 10**9
"""The stated limit for one replication: 8 GB."""
WAVE_NUMBERS, BLOCK_NUMBERS = 2**26, 2**24
"""A study holds about 500 MB at once, and each thread works on a quarter of that."""
CHUNK_NUMBERS = 2**16
"""The least work between returns from the compiled loop, so that Python's share of the time stays small."""
KEPT_BY_RUN, KEPT_BY_WAVE = 2**22, 2**27
"""The samples that a long warm-up may keep: 32 MB for a replication, and 1 GB for a wave."""
MAX_WAVE = 1024
"""Messages for this many replications are large enough to hide the latency."""
SLICE_WORK = 4e7
"""Numbers drawn and used in about a tenth of a second."""
WARM_UP_BY_AGENT, WARM_UP_BY_DIM = 20, 40
"""The fewest samples in a warm-up: enough for each agent's mean gradient, and over all agents for H."""
VECTOR = 8
"""Lanes that fill one of the processor's vectors."""


class Workload(NamedTuple):
    agents: int
    dim: int
    batch_size: int
    vectors: int
    matrices: int
    """About how many of each an agent stores."""
    compiled: bool
    """Whether the problem is."""
    quick: bool
    """Whether no user's code runs, so that the time of a chunk is known."""
    warms_up: bool


class Sizes(NamedTuple):
    block: int
    """Replications that advance together in one process, on one thread."""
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
    def of(cls, work: Workload, replications: int, in_study: bool) -> "Sizes":
        agents, dim, batch = work.agents, work.dim, work.batch_size
        warm_up = 0
        if work.warms_up:
            warm_up = max(math.ceil(max(WARM_UP_BY_AGENT, WARM_UP_BY_DIM * dim / agents) / batch), 2)

        # A chunk's samples are there about four times: as features, gradients, iterates and scratch.
        samples = _samples_in_a_chunk(work)
        samples_at_once = max(samples, batch, warm_up * batch)
        numbers = agents * dim * (4 * samples_at_once + work.matrices * dim + work.vectors)
        require(
            numbers <= RUN_NUMBERS,
            f"{agents:,} agents in {dim:,} dimensions, with batch size {batch:,}, need {numbers * 8e-9:,.1f} GB "
            f"on this network; the limit is {RUN_NUMBERS * 8e-9:.0f} GB",
        )

        block = _block(replications, min(_widest_block(dim), BLOCK_NUMBERS // numbers), work.compiled)
        if block > 64 and work.compiled:  # as many numbers in a chunk as with 64 lanes
            samples //= 2
        wave = min(replications, block * max(2, min(MAX_WAVE, WAVE_NUMBERS // numbers) // block))
        samples = min(max(samples, CHUNK_NUMBERS // (agents * dim * block)), 4096)
        chunk = max(1, min(samples // batch, 4096 if work.compiled else 256))

        chunks = 1  # a user's functions may be slow, so the job looks up after each chunk
        if work.quick:
            chunk_work = agents * wave * chunk * batch * dim * (1 + dim / 20)  # the sums take over from d = 20
            chunks = math.ceil(min(SLICE_WORK / chunk_work, 2**14 / chunk))

        # What is kept can change a result, so it must not depend on the number of replications, nor on the methods.
        largest_wave = min(MAX_WAVE, WAVE_NUMBERS // (agents * dim * (4 * samples_at_once + 10 * dim)))
        kept = min(KEPT_BY_RUN, KEPT_BY_WAVE // max(largest_wave, 1)) if in_study else KEPT_BY_RUN
        keep = max(4 * warm_up, kept // (agents * batch * (dim + 1)))
        return cls(block, wave, chunk, chunk * chunks, warm_up, keep)


def _widest_block(dim: int) -> int:
    """Lanes fill the processor's vectors, while a block's matrices fit its cache. Wide problems go through BLAS."""
    for most_dim, lanes in [(4, 128), (8, 64), (16, 32), (40, VECTOR)]:
        if dim <= most_dim:
            return lanes
    return 1


def _samples_in_a_chunk(work: Workload) -> int:
    """Enough to spread the cost of reading and writing the sums, and few enough to stay in cache."""
    if work.agents > 1000:
        return 16
    if _widest_block(work.dim) == 1:
        return 256
    if _widest_block(work.dim) == VECTOR and work.compiled:
        return 128
    return 32 if work.dim > 4 and work.compiled else 64


def _block(replications: int, most: int, in_threads: bool) -> int:
    """Whole vectors of lanes. Threads get eight blocks to share if each can have 32 lanes, and otherwise two."""
    even = max(replications / 8, min(replications / 2, 32)) if in_threads else replications
    lanes = min(VECTOR * math.ceil(even / VECTOR), most // VECTOR * VECTOR)
    return max(min(replications, lanes), 1)
