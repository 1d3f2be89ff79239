"""Calling a user's gradient and Hessian, and naming the agent and iteration when they go wrong.

The functions get one row for each sample, stored by column, where NumPy's loops are long and fast.
Here such arrays have the shape (…, sample, agent, lane).
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dsgt_mpi.comm.world import World
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import InputError
from dsgt_mpi.problems.base import Feed, Samples, Share, everywhere

Function = Callable[..., Any]

DIFFERENCE = 1e-6
"""A difference first steps by this share of 1 + |x|, which balances rounding against curvature in ordinary units."""
FAINTEST, COARSEST = 1e-11, 1e-3
"""The relative change in the gradient that a difference needs to rise above rounding, and to stay straight."""
SHORTEST = 1e-9
"""The shortest step, as a share of |x|. It leaves 7 digits."""
ATTEMPTS, RESIZE = 7, 1e3
"""A step that does not suit is resized by this factor, so units from 1e-20 to 1e20 are in reach."""
GROUP_NUMBERS = 2**17
"""Samples go to the functions in groups whose Hessians have about this many numbers, so that they stay in cache."""


def columns(part: Any) -> Any:
    """(sample, agent, …, lane) as (…, sample, agent, lane)."""
    return part.transpose(*range(2, part.ndim - 1), 0, 1, -1)


def _rows(array: Any) -> Any:
    rows = array.reshape(*array.shape[:-3], -1).transpose(-1, *range(array.ndim - 3))
    rows.flags.writeable = False  # points and samples serve again
    return rows


class FunctionFeed(Feed):
    equations = False
    """Whether the user gave the derivative as a Jacobian, and so said that there may be no loss."""

    def __init__(self, share: Share, gradient: Function, hessian: Function | None) -> None:
        super().__init__(share)
        self.gradient, self.derivative = gradient, hessian
        self.failure: InputError | None = None

    @property
    def derivative_name(self) -> str:
        return "jacobian" if self.equations else "hessian"

    def where(self, agent: int, sample: int) -> str:
        return f"agent {agent}, iteration {sample // self.share.batch_size + 1}"

    @contextmanager
    def guard(self, world: World) -> Iterator[None]:
        with world.together():
            if self.failure:
                raise self.failure
            yield

    def in_loop(self, samples: Samples, path: Array, first: int, out: Array, world: World) -> Callable[[int], None]:
        rows, points, target = [_rows(columns(part)) for part in samples], columns(path), columns(out)
        x, length = np.empty(target.shape), target[0].size

        def fill(t: int) -> None:
            if self.failure:
                return
            x[...] = points[:, t + 1 : t + 2]
            try:
                sample = [part[t * length : (t + 1) * length] for part in rows]
                target[...] = self._gradients(x, sample, first + t * len(out))
            except InputError as error:  # the neighbours wait for this rank's messages, so it goes on to the `guard`
                self.failure, out[...] = error, 0
                world.expect(error)

        return fill

    def gradients(self, samples: Samples, points: Array, first: int | None, hessian: Array | None = None) -> Array:
        count, (_, agents, dim, lanes) = len(samples[0]), points.shape
        owner, gradients = np.arange(count) * len(points) // count, np.empty((count, agents, dim, lanes))
        # Differences choose their step within a group, so for them it must not depend on the layout.
        width = agents * lanes * dim if self.derivative else self.share.all_agents * self.share.block
        group = max(1, GROUP_NUMBERS // (width * dim))
        for start in range(0, count, group):
            some, number = slice(start, start + group), None if first is None else first + start
            x, rows = columns(points).take(owner[some], axis=1), [_rows(columns(part[some])) for part in samples]
            columns(gradients)[:, some] = self._gradients(x, rows, number)
            if hessian is None:
                continue
            if self.derivative:
                hessian += self._derivatives(x, rows, number).sum(axis=2).transpose(2, 0, 1, 3)
            else:
                hessian += self._differences(x, rows, columns(gradients)[:, some]).transpose(2, 0, 1, 3)
        return gradients

    def hessian_errors(self, samples: Samples, point: Array, offset: Array) -> Array:
        """Each sample's H · offset by the user's derivative, less its gradient's change along ``offset`` (d, lane)."""
        (count, agents), errors = samples[0].shape[:2], []
        group = max(1, GROUP_NUMBERS // (agents * offset.size * len(offset)))
        for start in range(0, count, group):
            rows, size = [_rows(columns(part[start : start + group])) for part in samples], min(group, count - start)
            x, ahead, behind = (
                columns(everywhere(point + side * offset, agents)).repeat(size, axis=1) for side in (0, 0.5, -0.5)
            )
            error = np.einsum("ijsal,jl->isal", self._derivatives(x, rows, None), offset)
            error -= self._gradients(ahead, rows, None)
            error += self._gradients(behind, rows, None)
            errors.append(error)
        return np.concatenate(errors, axis=1).transpose(1, 2, 0, 3)

    def _differences(self, x: Array, rows: list[Any], gradients: Array) -> Array:
        """The sum of the samples' Jacobians, as (d, d, agent, lane), by forward differences."""
        total, scale = gradients.sum(axis=1), np.abs(gradients).sum(axis=1) + np.finfo(float).tiny
        jacobian = np.empty((len(x), *total.shape))
        for j, size in enumerate(np.abs(x).max(axis=1)):
            origin, step = x[j].copy(), DIFFERENCE * (1 + size)
            grown, shrunk = np.zeros((2, *size.shape), bool)
            for _ in range(ATTEMPTS):
                np.add(origin, step, out=x[j])
                shifted = self._gradients(x, rows, None)
                change = shifted.sum(axis=1, dtype=float) - total
                # Changes can cancel in a sum, and an equation need not depend on its own coordinate, so both count.
                own = np.abs(shifted[j] - gradients[j]).sum(axis=0) / scale[j]
                relative = np.maximum(own, (np.abs(change) / scale).max(axis=0))
                coarse = ~(relative <= COARSEST) & (step > 10 * SHORTEST * size)
                np.copyto(jacobian[:, j], change / step, where=~(coarse & grown))  # such a step has met a jump

                # No change at all means a flat gradient, unless x is 0 and so gives no hint of its units.
                grow = (relative < FAINTEST) & ((own > 0) | (size == 0)) & ~shrunk
                shrink = coarse & ~grown
                if not (grow | shrink).any():
                    break
                step = np.select([shrink, grow], [np.maximum(step / RESIZE, SHORTEST * size), step * RESIZE], step)
                grown, shrunk = grown | grow, shrunk | shrink
            x[j] = origin
        return jacobian

    def _gradients(self, x: Array, rows: list[Any], first: int | None) -> Array:
        return self._call("gradient", self.gradient, (len(x),), x, rows, first)

    def _derivatives(self, x: Array, rows: list[Any], first: int | None) -> Array:
        """Entry (i, j) is the derivative of the gradient's coordinate i in x's coordinate j."""
        assert self.derivative
        return self._call(self.derivative_name, self.derivative, (len(x), len(x)), x, rows, first)

    def _call(
        self, role: str, function: Function, each: tuple[int, ...], x: Array, rows: list[Any], first: int | None
    ) -> Array:
        """The result has the shape ``each`` for each sample. Use it before the next call, which may overwrite it."""
        flat = _rows(x)
        shape = (len(flat), *each)
        try:
            returned = function(flat, *rows)
        except Exception as error:
            error.add_note(f"{role} was given x of shape {flat.shape}, with one row for each sample")
            raise
        result = np.asarray(returned)
        if result.shape != shape or result.dtype.kind not in "fiub":
            found = f"shape {result.shape}" if result.dtype.kind in "fiub" else f"{returned!r:.60}"
            raise InputError(
                f"{self.where(self.share.agents[0], first or 0)}: {role} returned {found}, but must return "
                f"numbers of shape {shape}, with one row for each row of x"
            )
        if first is not None and not np.isfinite(result).all():
            row = np.argwhere(~np.isfinite(result))[0, 0]
            sample, agent, _ = map(int, np.unravel_index(row, x.shape[1:]))
            value = "NaN" if np.isnan(result[row]).any() else "an infinite value"
            hint = "; if the loss is not defined there, choose another start" * (first + sample == 0)
            at = np.array2string(flat[row], precision=4, threshold=6)
            raise InputError(
                f"{self.where(self.share.agents[agent], first + sample)}: {role} gave {value} at x = {at}{hint}"
            )
        return result.transpose(*range(1, result.ndim), 0).reshape(*each, *x.shape[1:])
