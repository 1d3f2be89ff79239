"""Each agent's sums of gradients, Hessians and their products at a point that all agents share.

From them, consensus gives the corrected estimate anchor − H⁻¹G and its sandwich covariance.
For estimating equations, H stands for the Jacobian, and need not be symmetric.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.core.arrays import Array, Mask, lanes_last
from dsgt_mpi.core.linalg import apply, asymmetric, diagonal, invert, invert_jacobian, quadratic, sandwich
from dsgt_mpi.core.products import add_products
from dsgt_mpi.core.stateful import State, Stateful
from dsgt_mpi.pooling import widths
from dsgt_mpi.pooling.cells import Cells
from dsgt_mpi.pooling.kept import Kept
from dsgt_mpi.problems.base import Feed, Samples, everywhere, in_lanes


class Pooled(NamedTuple):
    """What the sums of all agents say, if the samples are independent. The first axis is the lane."""

    anchor: Array
    point: Array
    hessian: Array
    bread: Array
    """The inverse of ``hessian``."""
    scatter: Array
    precision: Array
    """The inverse of ``scatter``."""
    freedom: Array
    """For each coordinate, how many normal samples would determine the covariance as well as these do."""
    half_width: Array
    """That wide differences should have, in standard errors."""
    equations: Mask
    """Whether H is taken as it is, and not as a symmetric matrix."""
    regular: Mask
    """Whether H is positive definite, or for equations invertible."""
    noisy: Mask
    """Whether S is positive definite."""

    @property
    def covariance(self) -> Array:
        return sandwich(self.bread, self.scatter)

    def distance(self, point: Array) -> Array:
        """From the corrected estimate, in squared standard errors."""
        return quadratic(self.precision, apply(self.hessian, point - self.point))

    def adjust(self, old: Array) -> tuple[Array, Array]:
        """See `widths.adjusted`."""
        return widths.adjusted(old, self.hessian, self.precision, self.half_width)

    def among(self, lanes: Mask) -> "Pooled":
        return Pooled._make(field[lanes] for field in self)


class Form(NamedTuple):
    """What the samples have shown about the gradient's form. The first axis is the lane."""

    equations: Mask
    """Whether it is not the gradient of a loss."""
    jumps: Mask
    """Whether it has jumps."""
    widths: Array
    """Where it has, those of the differences that give H."""

    @classmethod
    def of(cls, lanes: int, dim: int, equations: bool = False, jumps: bool = False) -> "Form":
        return cls(np.full(lanes, equations), np.full(lanes, jumps), np.tile(np.eye(dim), (lanes, 1, 1)))

    def among(self, lanes: Mask) -> "Form":
        return Form._make(field[lanes] for field in self)


class Sums(Stateful):
    """The anchor is (d, lane), and the sums are (hosted agent, d, lane) or (hosted agent, d, d, lane)."""

    def __init__(self, anchor: Array, form: Form, cells: Cells) -> None:
        _, agents, dim, lanes = cells.sums.shape
        self.anchor, self.form, self.cells = anchor.copy(), Form._make(map(np.copy, form)), cells
        self.gradient, self.fourth, self.centre = np.zeros((3, agents, dim, lanes))
        self.hessian, self.scatter = np.zeros((2, agents, dim, dim, lanes))

    def state(self) -> State:
        return {
            "gradient": self.gradient,
            "hessian": self.hessian,
            "scatter": self.scatter,
            "fourth": self.fourth,
            "centre": self.centre,
            "cells": self.cells.sums.swapaxes(0, 1),
            "skipped.shared": self.cells.skipped,
            "anchor.shared": self.anchor,
            "equations.shared": self.form.equations,
            "jumps.shared": self.form.jumps,
            "widths.shared": lanes_last(self.form.widths),
        }

    @classmethod
    def empty(cls, kept: Kept, point: Array, form: Form) -> "Sums":
        """With room for the kept samples, at ``point`` (lane, d)."""
        lanes, dim = point.shape
        return cls(point.T, form, Cells(len(kept.consensus.network.hosted), dim, lanes, kept.samples))

    @classmethod
    def of(cls, kept: Kept, point: Array, form: Form) -> "Sums":
        """Of the kept samples at ``point`` (lane, d), and centred at each agent's mean gradient on them."""
        sums, count = cls.empty(kept, point, form), 0
        with kept.guard():
            for samples in kept.chunks:
                gradients = sums._differentiate(kept.feed, samples, None)
                if count == 0:
                    sums.centre[...] = gradients.mean(axis=0)
                sums._add_gradients(gradients, count)
                count += len(gradients)
        shift = sums.gradient / count - sums.centre
        sums.scatter -= count * shift[:, :, None] * shift[:, None]
        sums.scatter *= count / max(count - 1, 1)
        sums.centre += shift
        return sums

    def add(self, feed: Feed, samples: Samples, first: int) -> None:
        self._add_gradients(self._differentiate(feed, samples, first), first)

    def _differentiate(self, feed: Feed, samples: Samples, first: int | None) -> Array:
        """Add the samples' Hessians, and return their gradients."""
        points, jumps = everywhere(self.anchor, len(self.gradient)), self.form.jumps
        if not jumps.any():
            return feed.gradients(samples, points, first, self.hessian)
        hessian = np.zeros_like(self.hessian)
        gradients = feed.gradients(samples, points, first, None if jumps.all() else hessian)
        (jumping,) = in_lanes([samples], jumps)
        hessian[..., jumps] = widths.hessian(feed, jumping, self.anchor.T[jumps], self.form.widths[jumps])
        self.hessian += hessian
        return gradients

    def _add_gradients(self, gradients: Array, first: int) -> None:
        """Products are taken about ``centre``, which stands for the agent's mean gradient."""
        self.cells.add(gradients, first, self.gradient, self.centre, self.fourth)
        add_products(self.scatter, gradients)

    def move(self, anchor: Array, count: int) -> None:
        """Carry the gradients of ``count`` samples to a new anchor (d, lane), to first order."""
        change = np.einsum("aijl,jl->ail", self.hessian, anchor - self.anchor)
        self.gradient += change
        self.cells.shift(change, count)
        self.anchor[...] = anchor
        self.centre[...] = self.gradient / count

    def replace(self, lanes: Mask, other: "Sums") -> None:
        """``other`` holds only these lanes, and may have fewer cells."""
        where = slice(None) if lanes.all() else lanes
        for own, new in zip(self.state().values(), other.state().values(), strict=True):
            leading = (slice(size) for size in new.shape[:-1])
            own[*leading, where] = new

    def corrected(self, consensus: Consensus, lanes: Mask) -> Array:
        """Only the estimate (lane, d), in these lanes and else NaN. It costs far less than `pool`."""
        gradient, hessian = consensus(self.gradient, self.hessian)
        point = np.full_like(self.anchor.T, np.nan)
        with suppress(np.linalg.LinAlgError):
            step = np.linalg.solve(np.moveaxis(hessian, -1, 0)[lanes], gradient.T[lanes, :, None])
            point[lanes] = self.anchor.T[lanes] - step[..., 0]
        return point

    def pool(self, consensus: Consensus, count: int, needed: Mask | None = None) -> Pooled:
        totals = consensus(self.gradient, self.hessian, self.scatter, self.fourth, needed=needed)
        gradient, hessian, scatter, fourth = (np.moveaxis(total, -1, 0) for total in totals)
        equations = self.form.equations | self.form.jumps | asymmetric(hessian)
        bread, regular = invert_jacobian(hessian, scatter, equations)
        precision, noisy = invert(scatter)

        # A variance from ν normal samples has the relative variance 2 / ν. These samples give it (kurtosis − 1) / N.
        rows = count * consensus.network.agents
        kurtosis = np.clip(rows * np.nan_to_num(fourth / diagonal(scatter) / diagonal(scatter), nan=1), 1, rows)
        freedom = 2 * rows / np.maximum(kurtosis - 1, 2)
        jumps = self.form.jumps
        if jumps.any():
            freedom[jumps] = 1 / (1 / freedom[jumps] + 1 / widths.freedom(rows, kurtosis[jumps]))

        anchor = self.anchor.T.copy()
        point = anchor - np.nan_to_num(apply(bread, gradient))
        width = widths.half_width(rows, kurtosis)
        return Pooled(anchor, point, hessian, bread, scatter, precision, freedom, width, equations, regular, noisy)
