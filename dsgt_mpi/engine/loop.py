"""The rounds of a linear algorithm, compiled. Each forms the messages, passes them, and takes the next gradient."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4, Indices
from dsgt_mpi.core.compiled import call_python, expanded, inline, lean_kernel
from dsgt_mpi.engine.imperfect import Links, Timetable
from dsgt_mpi.engine.mixing import Mixing, mix
from dsgt_mpi.engine.outline import MEAN
from dsgt_mpi.engine.preconditioning import Preconditioner, precondition
from dsgt_mpi.engine.program import TERMS_AT_ONCE, Program
from dsgt_mpi.engine.receiving import count, receive
from dsgt_mpi.engine.sending import send
from dsgt_mpi.problems.derivatives import Loss, differentiate


class Record(NamedTuple):
    """What the paper's recipe needs of each round's gradients, so that it need not compute them again."""

    changes: Array2
    """Each round's g − g_old, as (round, agent · d · lane). If there are no rows, nothing is recorded."""
    curvatures: Array3
    """As (sample, agent, lane)."""
    last: Array1
    """g_old"""
    total: Array1
    """The sum of all g."""


NO_RECORD = Record(np.empty((0, 0)), np.empty((0, 0, 0)), np.empty(0), np.empty(0))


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
    record: Record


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


class _Flat(NamedTuple):
    """The same arrays, with (agent, d, lane) as one axis. Reshaping them in every round would slow a single run."""

    table: Array2
    path: Array2
    batch: Array2
    gradient: Array1


@expanded
def _flat(memory: Memory, chunk: Chunk) -> _Flat:
    table, path, batch, size = memory.table, chunk.path, memory.batch, memory.gradient.size
    return _Flat(
        table.reshape(-1, size), path.reshape(-1, size), batch.reshape(-1, size), memory.gradient.reshape(size)
    )


@inline
def _combine(program: Program, first_output: int, stop: int, t: int, alpha: float, table: Array2) -> None:
    """Form some of the program's outputs in round t."""
    for output in range(first_output, stop):
        target, slots = table[program.targets[t % 2, output]], program.sources[t % 2, output]
        constant, slope = program.constant[output], program.slope[output]
        for k in range(0, program.terms[output], TERMS_AT_ONCE):
            p, q, r, s = table[slots[k]], table[slots[k + 1]], table[slots[k + 2]], table[slots[k + 3]]
            wp, wq = constant[k] + alpha * slope[k], constant[k + 1] + alpha * slope[k + 1]
            wr, ws = constant[k + 2] + alpha * slope[k + 2], constant[k + 3] + alpha * slope[k + 3]
            if program.terms[output] == 1:
                for c in range(len(target)):
                    target[c] = wp * p[c]
                continue
            for c in range(len(target)):
                target[c] = (target[c] if k else 0.0) + wp * p[c] + wq * q[c] + wr * r[c] + ws * s[c]


@inline
def _copy(source: Array1, target: Array1) -> None:
    for c in range(len(source)):
        target[c] = source[c]


@inline
def _note_gradient(flat: _Flat, record: Record, t: int) -> None:
    """Take the mean of a mini-batch's gradients, and record it."""
    gradient, size = flat.gradient, len(flat.batch)
    if size > 1:
        for s in range(size):
            for c in range(len(gradient)):
                gradient[c] = (gradient[c] if s else 0.0) + flat.batch[s, c] * (1 / size)
    if len(record.changes):
        change, last, total = record.changes[t], record.last, record.total
        for c in range(len(gradient)):
            g = gradient[c]
            change[c], last[c] = g - last[c], g
            total[c] += g


@inline
def _form_messages(program: Program, flat: _Flat, t: int, alpha: float) -> None:
    _combine(program, 0, len(program.kinds), t, alpha, flat.table)


@inline
def _form_state(program: Program, flat: _Flat, t: int, alpha: float) -> None:
    """And note the new x in the path."""
    _combine(program, len(program.kinds), len(program.terms), t, alpha, flat.table)
    _copy(flat.table[program.targets[t % 2, len(program.kinds)]], flat.path[t + 1])


@expanded
def _take_gradient(memory: Memory, chunk: Chunk, t: int) -> None:
    """Of each sample in round t, at the new x."""
    if chunk.evaluate:
        call_python(chunk.evaluate, t)
        return
    first, stop = t * len(memory.batch), (t + 1) * len(memory.batch)
    curvatures = chunk.record.curvatures[first:stop] if len(chunk.record.changes) else memory.curvatures
    features, responses = chunk.features[first:stop], chunk.responses[first:stop]
    differentiate(chunk.loss, features, responses, chunk.path[t + 1 : t + 2], memory.batch, curvatures)


@lean_kernel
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
    rows, flat = memory.table.reshape(slots, agents, -1), _flat(memory, chunk)
    width, received = rows.shape[2], program.gradient + 1
    preconditioned, spare = memory.table[program.gradient], memory.spare[0]
    for t in range(len(chunk.steps)):
        if preconditioner.matrix.size:
            precondition(preconditioner, chunk.steps[t], memory.gradient, preconditioned, spare)
        _form_messages(program, flat, t, chunk.steps[t])
        sent = program.targets[t % 2]
        if exchange:
            for m in range(len(program.kinds)):
                for a in range(agents):
                    _copy(rows[sent[m], a], buffer[a, m * width :])
            call_python(exchange, t)
        for m, kind in enumerate(program.kinds):
            values, offset = (buffer, m * width) if exchange else (rows[sent[m]], 0)
            mix(mixing, kind, values, offset, rows[received + m])
        _form_state(program, flat, t, chunk.steps[t])
        _take_gradient(memory, chunk, t)
        _note_gradient(flat, chunk.record, t)


@lean_kernel
def over_imperfect_links(
    program: Program,
    preconditioner: Preconditioner,
    memory: Memory,
    chunk: Chunk,
    links: Links,
    timetable: Timetable,
    kinds: Indices,
    buffer: Array4,
    noisy: Array4,
    exchange: int,
) -> None:
    """As `over_perfect_links`. ``kinds`` says how the links treat each message. ``noisy`` is scratch."""
    table, flat, received = memory.table, _flat(memory, chunk), program.gradient + 1
    preconditioned, spare = memory.table[program.gradient], memory.spare[0]
    vectors = 0
    for kind in kinds:
        vectors += kind != MEAN
    for t in range(len(chunk.steps)):
        if preconditioner.matrix.size:
            precondition(preconditioner, chunk.steps[t], memory.gradient, preconditioned, spare)
        _form_messages(program, flat, t, chunk.steps[t])
        sent, k = program.targets[t % 2], timetable.first_round + t
        if k % links.period == 0:
            for m in range(len(kinds)):
                send(links, k, m, table[sent[m]], buffer, m, memory.spare)
            if exchange:
                call_python(exchange, t)
            count(links, timetable, t, vectors)
        for m, kind in enumerate(kinds):
            own, out = table[sent[m]], table[received + m]
            receive(links, timetable, t, m, kind, own, buffer, m, out, noisy, memory.spare)
        _form_state(program, flat, t, chunk.steps[t])
        _take_gradient(memory, chunk, t)
        _note_gradient(flat, chunk.record, t)
