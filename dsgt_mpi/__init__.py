"""Distributed stochastic gradient tracking on MPI, with a confidence region for every agent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dsgt_mpi.core.errors import DivergenceError, DsgtError, InputError, NoRegionError, StoppedError

if TYPE_CHECKING:
    from dsgt_mpi.algorithms.base import Algorithm
    from dsgt_mpi.estimators.base import Estimator
    from dsgt_mpi.problems.custom import Problem
    from dsgt_mpi.problems.streams import Rows
    from dsgt_mpi.regions.region import Region
    from dsgt_mpi.report.result import load
    from dsgt_mpi.sites.fit import fit
    from dsgt_mpi.sites.result import FitResult
    from dsgt_mpi.studies.coverage import coverage
    from dsgt_mpi.studies.coverage_result import CoverageResult
    from dsgt_mpi.studies.paper import PaperResult, paper
    from dsgt_mpi.studies.run import Run, run
    from dsgt_mpi.studies.run_result import RunResult
    from dsgt_mpi.studies.sweep import sweep
    from dsgt_mpi.studies.sweep_result import SweepResult
    from dsgt_mpi.topology.links import Link

__version__ = "0.2.0"
__all__ = [
    "Algorithm",
    "CoverageResult",
    "DivergenceError",
    "DsgtError",
    "Estimator",
    "FitResult",
    "InputError",
    "Link",
    "NoRegionError",
    "PaperResult",
    "Problem",
    "Region",
    "Rows",
    "Run",
    "RunResult",
    "StoppedError",
    "SweepResult",
    "coverage",
    "fit",
    "load",
    "paper",
    "run",
    "sweep",
]

# Each name is imported on first use, so that a rank pays only for the libraries that its job needs.
_MODULES = {
    "algorithms.base": ["Algorithm"],
    "estimators.base": ["Estimator"],
    "topology.links": ["Link"],
    "problems.streams": ["Rows"],
    "regions.region": ["Region"],
    "problems.custom": ["Problem"],
    "report.result": ["load"],
    "sites.fit": ["fit"],
    "sites.result": ["FitResult"],
    "studies.coverage": ["coverage"],
    "studies.coverage_result": ["CoverageResult"],
    "studies.paper": ["PaperResult", "paper"],
    "studies.run": ["Run", "run"],
    "studies.run_result": ["RunResult"],
    "studies.sweep": ["sweep"],
    "studies.sweep_result": ["SweepResult"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
