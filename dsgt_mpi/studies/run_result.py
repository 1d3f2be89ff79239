"""The result of one run: a region for each method and agent."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from dsgt_mpi.core import options
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import NoRegionError, require
from dsgt_mpi.core.linalg import diagonal
from dsgt_mpi.regions.distributions import Distribution
from dsgt_mpi.regions.flags import REASONS, Flag
from dsgt_mpi.regions.region import Region
from dsgt_mpi.report.result import count
from dsgt_mpi.report.tables import Table, coefficients
from dsgt_mpi.studies.recorder import Trace
from dsgt_mpi.studies.study_result import SimulationResult

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from dsgt_mpi.engine.cohort import Finding

Agent = int | Literal["first", "average"]


@dataclass
class Regions:
    """One method's findings. Each list has the agents' average and then every agent, or one entry for all."""

    estimates: Array
    covariances: Array
    flags: list[str]
    law: Distribution

    @classmethod
    def of(cls, by_rank: list["Finding"]) -> "Regions":
        def joined(arrays: list[Any]) -> Array:
            return np.concatenate([arrays[0], *(array[1:] for array in arrays[1:])])[:, 0]

        estimates = [finding.estimate for finding in by_rank]
        name, freedom = estimates[0].distribution.name, estimates[0].distribution.freedom
        return cls(
            joined([estimate.point for estimate in estimates]),
            joined([estimate.covariance for estimate in estimates]),
            [Flag(flag).name.lower() for flag in joined([finding.flags for finding in by_rank])],
            Distribution(name, None if freedom is None else float(np.ravel(freedom)[0])),
        )

    def entry(self, position: int) -> tuple[Array, Array, str | None]:
        """The estimate, its covariance, and why there is no region, if there is none."""
        lists: list[Any] = [self.estimates, self.covariances, self.flags]
        estimate, covariance, flag = (values[position % len(values)] for values in lists)
        return estimate, covariance, REASONS.get(Flag[flag.upper()])


@dataclass(kw_only=True, repr=False, eq=False)
class RunResult(SimulationResult):
    """``estimate``, ``std_error``, ``covariance`` and ``converged`` are those of the first agent and method."""

    kind: ClassVar[str] = "run"
    bulky: ClassVar[tuple[str, ...]] = ("trace",)

    terms: list[str]
    estimate: Array
    std_error: Array
    covariance: Array
    converged: bool
    iterations: int
    rounds: int
    """Of messages between neighbours, consensus included."""
    solution: Array | None
    methods: dict[str, Regions]
    trace: Trace
    bytes_sent: int | None = None
    """Between all agents, consensus included."""
    recursion_bytes: int | None = None
    delivered: float = 1.0
    """The share of the recursion's messages that arrived."""
    dependent: bool = False
    """Whether the samples showed dependence, so that the plug-in covariance is a long-run one."""
    effective_samples: float | None = None
    """How many independent samples, over all agents, would be as informative."""

    @classmethod
    def of(cls, methods: dict[str, Regions], **fields: Any) -> "RunResult":
        estimate, covariance, reason = next(iter(methods.values())).entry(1)
        if fields["settings"]["recipe"] == "paper":  # its verdict warns, and its numbers stay the paper's
            reason = None
        covariance = np.full_like(covariance, np.nan) if reason else covariance
        first = {"estimate": estimate, "std_error": np.sqrt(np.abs(diagonal(covariance))), "covariance": covariance}
        return cls(methods=methods, converged=not reason, **first, **fields)  # type: ignore[arg-type]

    def region(self, method: str | None = None, agent: Agent = 0) -> Region:
        """Raises `NoRegionError`, with the reason, if the run cannot support this region."""
        method = method or next(iter(self.methods))
        require(method in self.methods, f"this run's methods are {', '.join(self.methods)}, not {method!r}")
        named = {"average": 0, "first": 1}
        position = named[agent] if agent in named else 1 + options.whole("agent", agent, 0, self.layout.agents - 1)
        estimate, covariance, reason = self.methods[method].entry(position)
        if reason and self.settings["recipe"] != "paper":
            raise NoRegionError(f"No {method} region after {count(self.iterations, 'iteration')}: {reason}.")
        return Region(self.terms, estimate, covariance, self.settings["level"], self.methods[method].law)

    def _regions(self) -> dict[str, Region | str]:
        """The first agent's region by each method, or why there is none."""
        regions: dict[str, Region | str] = {}
        for method in self.methods:
            try:
                regions[method] = self.region(method)
            except NoRegionError as error:
                regions[method] = str(error)
        return regions

    @property
    def reliable(self) -> bool:
        return self.converged

    @property
    def verdict(self) -> str:
        first = next(iter(self._regions().values()))
        if isinstance(first, str):
            return first
        if self.settings["recipe"] == "paper":
            return self._paper_verdict()
        supported = f"The run supports a {100 * first.level:g}% region."
        if not self.dependent or self.effective_samples is None:
            return supported
        samples = self.iterations * self.settings["batch_size"] * self.layout.agents
        return (
            f"{supported} The samples are dependent, so H⁻¹SH⁻¹ uses their long-run covariance: these {samples:,} "
            f"are worth about {self.effective_samples:,.0f} independent ones."
        )

    def _paper_verdict(self) -> str:
        method, regions = next(iter(self.methods.items()))
        flag = regions.flags[1]
        if flag == "transient":
            return (
                f"Do not trust the {method} region: the agent's average is far from where the run's own gradients "
                "point. Use recipe auto, or a nearer start, a longer step or more iterations."
            )
        if flag != "none":
            return f"Do not trust the {method} region: it is far smaller than H⁻¹SH⁻¹ implies."
        return (
            "The paper's recipe did not diverge, and its average is not plainly far off. It takes the samples to be "
            "independent, and its regions can cover too seldom."
        )

    def sections(self) -> list[Table | str]:
        spent = [count(self.iterations, "iteration"), f"{count(self.rounds, 'round')} of messages"]
        if self.bytes_sent is not None:
            spent.append(count(self.bytes_sent, "byte"))
        if self.settings.get("links"):
            spent.append(f"{100 * self.delivered:.1f}% of the algorithm's messages delivered")
        sections: list[Table | str] = [f"{self._subject()}: {', '.join(spent)}\n{self.layout}"]
        for method, region in self._regions().items():
            if isinstance(region, Region):
                sections.append(self._table(method, region))
            elif region != self.verdict:
                sections.append(region)
        return sections

    def _table(self, method: str, region: Region) -> Table:
        whose = "every agent" if len(self.methods[method].flags) == 1 else "agent 0"
        table = coefficients(f"{method}, {whose}", region)
        if self.solution is None:
            return table
        outcome = "contains" if region.contains(self.solution) else "misses"
        return table._replace(
            header=[*table.header, "true"],
            rows=[[*row, f"{value:.6g}"] for row, value in zip(table.rows, self.solution, strict=True)],
            note=f"The joint region {outcome} the true solution.",
        )

    def to_frame(self) -> "pd.DataFrame":
        """A line for each method, agent and term. Where there is no region, it has the estimate and the flag alone.

        The agent is a number or "average"; or "all", for a method that gives every agent the same region.
        """
        import pandas as pd

        lines = []
        for method, found in self.methods.items():
            agents: list[Any] = ["all"] if len(found.flags) == 1 else ["average", *range(len(found.flags) - 1)]
            for agent, estimate, flag in zip(agents, found.estimates, found.flags, strict=True):
                try:
                    region = self.region(method, 0 if agent == "all" else agent)
                    spread = np.column_stack([region.std_error, region.intervals()])
                except NoRegionError:
                    spread = np.full((len(self.terms), 3), np.nan)
                for term, value, numbers in zip(self.terms, estimate, spread, strict=True):
                    lines.append([method, agent, term, value, *numbers, "" if flag == "none" else flag])
        return pd.DataFrame(
            lines, columns=["method", "agent", "term", "estimate", "std_error", "lower", "upper", "flag"]
        )

    def csv_table(self) -> "pd.DataFrame":
        return self.to_frame()

    def figures(self) -> dict[str, "Figure"]:
        from dsgt_mpi.report import figures

        trace, title, drawn = self.trace, f"{self._subject()}, first agent", {}
        regions = {method: region for method, region in self._regions().items() if isinstance(region, Region)}
        if regions:
            drawn["Regions"] = figures.regions(regions, self.solution, f"{title}, k = {self.iterations:,}")

        target, name = (self.estimate, "final estimate") if self.solution is None else (self.solution, "solution")
        distances = {}
        if trace.estimate is not None:
            label = f"{next(iter(self.methods))} estimate, from the {name}"
            distances[label] = np.linalg.norm(trace.estimate - target, axis=1)
        distances[f"mean iterate, from the {name}"] = np.linalg.norm(trace.mean - target, axis=1)
        distances["disagreement between agents"] = trace.disagreement
        drawn["Convergence"] = figures.convergence(trace.iterations, distances, title)
        return drawn
