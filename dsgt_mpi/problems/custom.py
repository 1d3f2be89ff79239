"""The user's own problem, in NumPy."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dsgt_mpi.core import options
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require
from dsgt_mpi.problems.base import MAX_DIM, Feed, Model, Share, Truth, numbered_terms
from dsgt_mpi.problems.builtin import BUILT_IN
from dsgt_mpi.problems.feeds import SamplerFeed, StreamFeed
from dsgt_mpi.problems.streams import takes_generator


class Problem(Model):
    """Minimise the sum, over agents, of each agent's expected loss, or solve the sum of their estimating equations.

    A sample is a number, an array or a tuple of them. Give one of:

    - ``sample(rng, agent, size)``: ``size`` independent samples from the NumPy generator, stacked on the first axis.
    - ``stream(agent)``: an iterable of single samples in order of time, which may depend on each other. It can be
      checkpointed if it has ``state()``, which returns something that JSON can hold, and ``restore(state)``.
    - ``stream(agent, rng)`` or ``stream(agent, rng, shared)``: the same, simulated from NumPy generators, so that a
      study can replicate it. ``shared`` gives all agents of a replication the same numbers.

    ``gradient(x, *sample)`` gets stacked samples and as many points, x of shape (size, dim), and returns
    (size, dim). ``hessian`` returns (size, dim, dim); without it, differences of gradients serve. The gradient
    may have jumps, as a quantile's has. For equations that are not the gradient of a loss, ``jacobian`` takes the
    Hessian's place: its entry [:, i, j] is the derivative of equation i in x[:, j].

    A study needs ``solution``, and for its radius ``covariance``, the limit Σ = H⁻¹SH⁻ᵀ with H and S summed over
    agents. Each is an array, or a function of the number of agents.
    """

    def __init__(
        self,
        dim: int,
        *,
        gradient: Callable[..., ArrayLike],
        sample: Callable[[np.random.Generator, int, int], Any] | None = None,
        stream: Callable[..., Any] | None = None,
        hessian: Callable[..., ArrayLike] | None = None,
        jacobian: Callable[..., ArrayLike] | None = None,
        solution: ArrayLike | Callable[[int], ArrayLike] | None = None,
        covariance: ArrayLike | Callable[[int], ArrayLike] | None = None,
        terms: Sequence[str] | None = None,
        name: str = "your problem",
    ) -> None:
        self.dim = options.whole("dim", dim, 1, MAX_DIM)
        require((sample is None) != (stream is None), "a problem needs either sample or stream, and not both")
        require(callable(gradient), "gradient must be a function")
        for role, function in {"sample": sample, "stream": stream, "hessian": hessian, "jacobian": jacobian}.items():
            require(function is None or callable(function), f"{role} must be a function")
        require(not (hessian and jacobian), "give hessian for a loss, or jacobian for equations, and not both")
        self.terms = numbered_terms(dim) if terms is None else [str(term) for term in terms]
        require(len(set(self.terms)) == len(self.terms) == dim, f"terms must be {dim} different names")
        self.gradient, self.hessian, self.jacobian = gradient, hessian, jacobian
        self.sample, self.stream = sample, stream
        self.replicable = stream is None or takes_generator(stream)
        self.solution, self.covariance = solution, covariance
        self.name = f"your {name}" if name.partition(":")[0] in BUILT_IN else name  # results must tell them apart

    def feed(self, share: Share) -> Feed:
        derivative = self.hessian or self.jacobian
        feed: StreamFeed | SamplerFeed
        if self.stream:
            feed = StreamFeed(share, self.gradient, derivative, self.stream)
        else:
            feed = SamplerFeed(share, self.gradient, derivative, self.sample, self.dim)
        feed.equations = self.jacobian is not None
        return feed

    def truth(self, agents: int) -> Truth | None:
        def known(name: str, shape: tuple[int, ...]) -> Array:
            given = getattr(self, name)
            return options.numbers(f"the problem's {name}", given(agents) if callable(given) else given, shape)

        if self.solution is None:
            return None
        covariance = None if self.covariance is None else known("covariance", (self.dim, self.dim))
        return Truth(known("solution", (self.dim,)), covariance)

    def fingerprint(self, agent: int, agents: int) -> str:
        """A digest of the truth and a few derivatives, so that only an edit that changes the problem is noticed."""
        if self.stream:
            return f"a stream in {self.dim} dimensions"
        share = Share(0, range(agent, agent + 1), agents, range(1), block=1, batch_size=1, chunk=16)
        feed = SamplerFeed(share, self.gradient, self.hessian or self.jacobian, self.sample, self.dim)
        points = np.full((1, 1, self.dim, 1), 0.01)
        hessians = np.zeros((1, self.dim, self.dim, 1)) if feed.derivative else None
        truth = self.truth(agents) if agent == 0 else None
        parts = [feed.gradients(feed.specimen(), points, None, hessians), hessians, *(truth or [])]
        numbers = np.concatenate([part.ravel() for part in parts if part is not None])
        return hashlib.sha256(np.float32(numbers).tobytes()).hexdigest()[:16]
