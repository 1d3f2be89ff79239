"""The rounds of a linear algorithm, compiled. Each forms the messages, passes them, and takes the next gradient."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4, Indices
from dsgt_mpi.core.compiled import call_python, inline, kernel
from dsgt_mpi.engine.imperfect import Links, Timetable, receive, send
from dsgt_mpi.engine.mixing import Mixing, mix
from dsgt_mpi.engine.preconditioning import Preconditioner, precondition
from dsgt_mpi.engine.program import TERMS_AT_ONCE, Program
from dsgt_mpi.problems.derivatives import Loss, differentiate


class Chunk(NamedTuple):
    """Some rounds' inputs and outputs."""

    steps: Array1
    loss: Loss
    features: Array4
    responses: Array3
    evaluate: int
    """Without a compiled loss: the id of a Python function of the round, which fills ``batch``. Otherwise 0."""
    path: Array4
    """The iterates, as (1 + round, agent, d, lane)."""


class Memory(NamedTuple):
    table: Array4
    """The slots of the `Program`, as (slot, agent, d, lane)."""
    gradient: Array4
    """The latest, as (1, agent, d, lane). Without a preconditioner it is the table's g."""
    batch: Array4
    """Each sample's gradient, as (sample, agent, d, lane). With one sample it is ``gradient``."""
    curvatures: Array3
    spare: Array2
    """As (row of the buffer, lane)."""


@inline
def _combine(program: Program, output: int, parity: int, alpha: float, flat: Array2) -> None:
    target = program.targets[parity, output]
    for first in range(0, program.terms[output], TERMS_AT_ONCE):
        slots, constant, slope = (
            program.sources[parity, output, first:],
            program.constant[output],
            program.slope[output],
        )
        p, q, r, s = slots[0], slots[1], slots[2], slots[3]
        wp, wq = constant[first] + alpha * slope[first], constant[first + 1] + alpha * slope[first + 1]
        wr, ws = constant[first + 2] + alpha * slope[first + 2], constant[first + 3] + alpha * slope[first + 3]
        for c in range(flat.shape[1]):
            total = (flat[target, c] if first else 0.0) + wp * flat[p, c] + wq * flat[q, c]
            flat[target, c] = total + wr * flat[r, c] + ws * flat[s, c]


@kernel
def _form_messages(program: Program, preconditioner: Preconditioner, memory: Memory, t: int, alpha: float) -> None:
    table = memory.table
    if preconditioner.matrix.size:
        precondition(preconditioner, alpha, memory.gradient, table[program.gradient], memory.spare[0])
    flat = table.reshape(len(table), -1)
    for m in range(len(program.kinds)):
        _combine(program, m, t % 2, alpha, flat)


@kernel
def _finish_round(program: Program, memory: Memory, chunk: Chunk, t: int) -> None:
    """Form the new state, note its x in the path, and take the gradient there."""
    messages, size = len(program.kinds), len(memory.batch)
    flat, path = memory.table.reshape(len(memory.table), -1), chunk.path.reshape(len(chunk.path), -1)
    for output in range(messages, len(program.terms)):
        _combine(program, output, t % 2, chunk.steps[t], flat)
    x = program.targets[t % 2, messages]
    for c in range(flat.shape[1]):
        path[t + 1, c] = flat[x, c]

    if chunk.evaluate:
        call_python(chunk.evaluate, t)
    else:
        features, responses = chunk.features[t * size : (t + 1) * size], chunk.responses[t * size : (t + 1) * size]
        differentiate(chunk.loss, features, responses, memory.table[x : x + 1], memory.batch, memory.curvatures)
    if size > 1:
        batch, mean = memory.batch.reshape(size, -1), memory.gradient.reshape(-1)
        for s in range(size):
            for c in range(len(mean)):
                mean[c] = (mean[c] if s else 0.0) + batch[s, c] * (1 / size)


@kernel
def over_perfect_links(
    program: Program,
    preconditioner: Preconditioner,
    memory: Memory,
    chunk: Chunk,
    mixing: Mixing,
    buffer: Array2,
    exchange: int,
) -> None:
    """``exchange`` is the id of the Python function that refreshes the buffer's ghosts, or in one process 0."""
    slots, agents = memory.table.shape[:2]
    rows = memory.table.reshape(slots, agents, -1)
    width, received = rows.shape[2], program.gradient + 1
    for t in range(len(chunk.steps)):
        _form_messages(program, preconditioner, memory, t, chunk.steps[t])
        sent = program.targets[t % 2]
        if exchange:
            for m in range(len(program.kinds)):
                for a in range(agents):
                    for c in range(np.uintp(width)):
                        buffer[a, np.uintp(m * width) + c] = rows[sent[m], a, c]
            call_python(exchange, t)
        for m, kind in enumerate(program.kinds):
            if exchange:
                mix(mixing, kind, buffer, m * width, rows[received + m])
            else:
                mix(mixing, kind, rows[sent[m]], 0, rows[received + m])
        _finish_round(program, memory, chunk, t)


@kernel
def over_imperfect_links(
    program: Program,
    preconditioner: Preconditioner,
    memory: Memory,
    chunk: Chunk,
    links: Links,
    timetable: Timetable,
    kinds: Indices,
    buffer: Array4,
    exchange: int,
) -> None:
    """As `over_perfect_links`. ``kinds`` says how the links treat each message."""
    table, received = memory.table, program.gradient + 1
    heard = np.empty((len(buffer), table.shape[2], table.shape[3]))
    for t in range(len(chunk.steps)):
        _form_messages(program, preconditioner, memory, t, chunk.steps[t])
        sent, k = program.targets[t % 2], timetable.first_round + t
        if k % links.period == 0:
            for m in range(len(kinds)):
                send(links, k, m, table[sent[m]], buffer, m, memory.spare)
            if exchange:
                call_python(exchange, t)
        for m, kind in enumerate(kinds):
            own, out = table[sent[m]], table[received + m]
            receive(links, timetable, t, m, kind, own, buffer, m, out, heard, memory.spare)
        _finish_round(program, memory, chunk, t)
