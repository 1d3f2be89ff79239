"""What a study keeps of each run: a few numbers for each horizon, method and agent."""

from typing import Any

import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import diagonal, invert, quadratic
from dsgt_mpi.core.stateful import State
from dsgt_mpi.engine.cohort import Cohort, Finding
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.problems.base import Truth
from dsgt_mpi.regions.distributions import Distribution
from dsgt_mpi.regions.flags import Flag
from dsgt_mpi.studies.coverage_result import Examples
from dsgt_mpi.studies.outcomes import Outcomes, most_replications
from dsgt_mpi.studies.rows import Row

AGENTS = ["first", "average"]
MAX_OUTCOMES = 50_000_000
"""Replications × horizons × methods."""
AVERAGED = ("rounds", "bytes_sent", "recursion_bytes", "delivered", "dependent")
"""The fields of a cohort's report whose mean over the runs is a row's field of the same name."""


def require_size(plan: Plan, horizons: list[int], replications: int) -> None:
    require(
        replications * len(horizons) * len(plan.methods) <= MAX_OUTCOMES,
        f"replications × horizons × methods may be at most {MAX_OUTCOMES:,}",
    )


class Tally:
    """Rank 0 hosts the first agent, so its ledger is the one that counts.

    Checkpoints store the ledger by its keys. Those that a checkpoint of format 1 lacks start as NaN, for unknown.
    """

    def __init__(
        self, plan: Plan, network: Network, truth: Truth | None, horizons: list[int], replications: int, examples: int
    ) -> None:
        require(truth, "a study needs the problem's solution, to tell which regions contain it")
        require_size(plan, horizons, replications)
        assert truth is not None
        self.plan, self.network, self.horizons, self.truth = plan, network, horizons, truth
        rows, examples = (len(horizons), len(plan.methods), len(AGENTS)), min(examples, replications)
        self.kept = min(replications, most_replications(int(np.prod(rows)), plan.dim))
        """How many replications the result lists one by one."""
        by_run, by_horizon = (*rows, replications), (len(horizons), replications)
        self.ledger: State = {
            "covered": np.zeros(by_run, bool),
            "flag": np.zeros(by_run, np.int8),
            "error": np.zeros(by_run),  # squared
            "radius": np.zeros(by_run),
            "covariance_error": np.zeros(by_run),
            "disagreement": np.zeros(by_horizon),
            **{name: np.full(by_horizon, np.nan) for name in (*AVERAGED, "effective_samples")},
            "kept_estimate": np.full((*rows, self.kept, plan.dim), np.nan),
            "kept_std_error": np.full((*rows, self.kept, plan.dim), np.nan),
            "estimate": np.zeros((*rows, examples, plan.dim)),
            "covariance": np.zeros((*rows, examples, plan.dim, plan.dim)),
            "cutoff": np.zeros((*rows, examples)),
        }

    @np.errstate(all="ignore")
    def add(self, horizon: int, cohort: Cohort) -> None:
        h, lanes = self.horizons.index(horizon), slice(cohort.lanes.start, cohort.lanes.stop)
        self.ledger["disagreement"][h, lanes] = cohort.spread(self.network)[1]
        report = cohort.report(self.network, 1)
        for name in (*AVERAGED, "effective_samples"):
            self.ledger[name][h, lanes] = getattr(report, name)
        for m, finding in enumerate(report.findings.values()):
            for name, values in self._judge(finding, horizon).items():
                entries = self.ledger[name][h, m, ::-1, lanes]  # a report puts the average first
                entries[...] = values[:, : entries.shape[1]]  # some arrays hold only the first replications

    def _judge(self, finding: Finding, horizon: int) -> State:
        """The ledger's entries for one method, as (agent, lane, …)."""
        plan, estimate = self.plan, finding.estimate
        precision, error = invert(estimate.covariance)[0], estimate.point - self.truth.solution
        cutoff = np.broadcast_to(estimate.distribution.cutoff(plan.level, plan.dim), finding.flags.shape)
        entries = {
            "covered": quadratic(precision, error) <= cutoff,
            "flag": finding.flags,
            "error": np.vecdot(error, error),
            "kept_estimate": estimate.point,
            "kept_std_error": np.sqrt(np.abs(diagonal(estimate.covariance))),
            "estimate": estimate.point,
            "covariance": estimate.covariance,
            "cutoff": cutoff,
        }
        if self.truth.covariance is not None:
            limit, norm = self.truth.covariance / (horizon * plan.batch_size), np.linalg.matrix_norm
            log_ratio = -np.linalg.slogdet(precision)[1] - np.linalg.slogdet(limit)[1]  # of the determinants
            true_cutoff = Distribution().cutoff(plan.level, plan.dim)
            entries["radius"] = np.sqrt(np.exp(log_ratio / plan.dim) * cutoff / true_cutoff)
            entries["covariance_error"] = norm(estimate.covariance - limit) / norm(limit)
        return entries

    def summary(self) -> dict[str, Any]:
        """The fields of a `CoverageResult` that come from the runs."""
        return {
            "rows": [self._row(*place) for place in np.ndindex(self.ledger["covered"].shape[:3])],
            "terms": self.plan.model.terms,
            "solution": self.truth.solution,
            "true_covariance": self.truth.covariance,
            "examples": Examples(self._by_row("estimate"), self._by_row("covariance"), self._by_row("cutoff")),
            "outcomes": self._outcomes(),
        }

    def _row(self, h: int, m: int, a: int) -> Row:
        ledger, method, known = self.ledger, self.plan.methods[m], self.truth.covariance is not None
        covered, flags, squares = ledger["covered"][h, m, a], ledger["flag"][h, m, a], ledger["error"][h, m, a]
        share, unflagged = float(covered.mean()), flags == Flag.NONE
        estimates_covariance = known and method != "random-scaling"  # which gives a scale
        return Row(
            iterations=self.horizons[h],
            method=method,
            agent=AGENTS[a],
            coverage=share,
            mc_error=(share * (1 - share) / len(covered)) ** 0.5,
            flagged=float((~unflagged).mean()),
            coverage_unflagged=_mean(covered[unflagged]),
            silent_miss=float((~covered & unflagged).mean()),
            radius=_median(ledger["radius"][h, m, a]) if known else None,
            error=_median(np.sqrt(squares)),
            mse=_mean(squares),
            covariance_error=_median(ledger["covariance_error"][h, m, a]) if estimates_covariance else None,
            disagreement=_median(ledger["disagreement"][h]),
            effective_samples=_median(_known(ledger["effective_samples"][h])),
            flags={flag.name.lower(): float((flags == flag).mean()) for flag in Flag if flag and flag in flags},
            **{name: _mean(_known(ledger[name][h])) for name in AVERAGED},
        )

    def _by_row(self, name: str) -> Array:
        """A ledger's array as (row, replication, …)."""
        array = self.ledger[name]
        return array.reshape(int(np.prod(array.shape[:3])), *array.shape[3:])

    def _outcomes(self) -> Outcomes:
        covered, flag, squares, radius = (
            self._by_row(name)[:, : self.kept] for name in ("covered", "flag", "error", "radius")
        )
        effective = self.ledger["effective_samples"][:, : self.kept]
        return Outcomes(
            terms=self.plan.model.terms,
            covered=covered.astype(np.int8),
            flag=flag.copy(),
            flag_names=Outcomes.names_of_flags(),
            error=np.sqrt(squares),
            radius=np.full_like(radius, np.nan) if self.truth.covariance is None else radius.copy(),
            effective_samples=np.repeat(effective, len(self.plan.methods) * len(AGENTS), axis=0),
            estimate=self._by_row("kept_estimate"),
            std_error=self._by_row("kept_std_error"),
        )


def _known(values: Array) -> Array:
    return values[~np.isnan(values)]


@np.errstate(over="ignore")
def _mean(values: Array) -> float | None:
    return _finite(values.mean()) if values.size else None


def _median(values: Array) -> float | None:
    """NaN counts as large."""
    return _finite(np.median(np.where(np.isnan(values), np.inf, values))) if values.size else None


def _finite(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None
