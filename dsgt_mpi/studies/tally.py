"""What a study keeps of each run: a few numbers for each horizon, method and agent."""

from typing import Any

import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import invert, quadratic
from dsgt_mpi.core.stateful import State
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.problems.base import Truth
from dsgt_mpi.regions.distributions import Distribution
from dsgt_mpi.regions.flags import Flag
from dsgt_mpi.studies.coverage_result import Examples, Row

AGENTS = ["first", "average"]
MAX_OUTCOMES = 50_000_000
"""Replications × horizons × methods."""


class Tally:
    """Rank 0 hosts the first agent, so its ledger is the one that counts."""

    def __init__(
        self, plan: Plan, network: Network, truth: Truth | None, horizons: list[int], replications: int, examples: int
    ) -> None:
        require(truth, "a study needs the problem's solution, to tell which regions contain it")
        require(
            replications * len(horizons) * len(plan.methods) <= MAX_OUTCOMES,
            f"replications × horizons × methods may be at most {MAX_OUTCOMES:,}",
        )
        assert truth is not None
        self.plan, self.network, self.horizons, self.truth = plan, network, horizons, truth
        rows, examples = (len(horizons), len(plan.methods), len(AGENTS)), min(examples, replications)
        self.ledger: State = {
            "covered": np.zeros((*rows, replications), bool),
            "flag": np.zeros((*rows, replications), np.int8),
            **{name: np.zeros((*rows, replications)) for name in ("error", "radius", "covariance_error")},
            "disagreement": np.zeros((len(horizons), replications)),
            "estimate": np.zeros((*rows, examples, plan.dim)),
            "covariance": np.zeros((*rows, examples, plan.dim, plan.dim)),
            "cutoff": np.zeros((*rows, examples)),
        }

    @np.errstate(all="ignore")
    def add(self, horizon: int, cohort: Cohort) -> None:
        plan, h, lanes = self.plan, self.horizons.index(horizon), slice(cohort.lanes.start, cohort.lanes.stop)
        self.ledger["disagreement"][h, lanes] = cohort.spread(self.network)[1]
        for m, ((point, covariance, law, _), flags) in enumerate(cohort.report(self.network, 1).findings.values()):
            precision, error = invert(covariance)[0], point - self.truth.solution
            cutoff = np.broadcast_to(law.cutoff(plan.level, plan.dim), flags.shape)
            outcome = {
                "covered": quadratic(precision, error) <= cutoff,
                "flag": flags,
                "error": np.vecdot(error, error),
            }
            if self.truth.covariance is not None:
                limit = self.truth.covariance / (horizon * plan.batch_size)
                volume = -np.linalg.slogdet(precision)[1] - np.linalg.slogdet(limit)[1]
                outcome["radius"] = np.sqrt(
                    np.exp(volume / plan.dim) * cutoff / Distribution().cutoff(plan.level, plan.dim)
                )
                outcome["covariance_error"] = np.linalg.matrix_norm(covariance - limit) / np.linalg.matrix_norm(limit)
            for name, values in (outcome | {"estimate": point, "covariance": covariance, "cutoff": cutoff}).items():
                kept = self.ledger[name][h, m, ::-1, lanes]  # a report puts the average first
                kept[...] = values[:, : kept.shape[1]]

    def summary(self) -> dict[str, Any]:
        ledger, rows, known = self.ledger, [], self.truth.covariance is not None
        for place in np.ndindex(ledger["covered"].shape[:3]):
            covered, flags, (h, m, a) = ledger["covered"][place], ledger["flag"][place], place
            share, method = float(covered.mean()), self.plan.methods[m]
            rows.append(
                Row(
                    iterations=self.horizons[h],
                    method=method,
                    agent=AGENTS[a],
                    coverage=share,
                    mc_error=(share * (1 - share) / len(covered)) ** 0.5,
                    flagged=float((flags > 0).mean()),
                    silent_miss=float((~covered & (flags == 0)).mean()),
                    radius=_median(ledger["radius"][place]) if known else None,
                    error=_median(np.sqrt(ledger["error"][place])),
                    covariance_error=_median(ledger["covariance_error"][place])
                    if known and method != "random-scaling"
                    else None,
                    disagreement=_median(ledger["disagreement"][h]),
                    flags={flag.name.lower(): float((flags == flag).mean()) for flag in Flag if flag and flag in flags},
                )
            )
        kept = (
            ledger[name].reshape(len(rows), *ledger[name].shape[3:]) for name in ("estimate", "covariance", "cutoff")
        )
        return {
            "rows": rows,
            "terms": self.plan.model.terms,
            "solution": self.truth.solution,
            "true_covariance": self.truth.covariance,
            "examples": Examples(*kept),
        }


def _median(values: Any) -> float | None:
    middle = np.median(np.where(np.isnan(values), np.inf, values))
    return float(middle) if np.isfinite(middle) else None
