"""``fit``: read each site, agree on columns, solve along the graph, and report in the user's units."""

import os
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import webencodings

from dsgt_mpi.comm import threads
from dsgt_mpi.comm.network import Network
from dsgt_mpi.comm.world import DEFAULT_TIMEOUT, World, connect
from dsgt_mpi.core import options
from dsgt_mpi.core.errors import NoRegionError, require
from dsgt_mpi.core.linalg import invert, sandwich
from dsgt_mpi.report.result import Layout
from dsgt_mpi.sites.formulas.model import Model
from dsgt_mpi.sites.models import covariance, solver
from dsgt_mpi.sites.models.families import FAMILIES
from dsgt_mpi.sites.models.objective import Objective
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.prepare import prepare
from dsgt_mpi.sites.reading import sources
from dsgt_mpi.sites.result import FitResult
from dsgt_mpi.topology.weights import weights_for


def fit(
    formula: str,
    sites: Any,
    *,
    family: str = "gaussian",
    offset: str | None = None,
    weights: str | None = None,
    ridge: float = 0.0,
    se: str | None = None,
    cluster: str | None = None,
    na: str | float | Iterable[str | float] | None = None,
    encoding: str = "utf-8",
    min_cell: int = 3,
    graph: Any = "random",
    max_passes: int = 100,
    online: bool = False,
    check: bool = False,
    seed: int = 0,
    level: float = 0.95,
    timeout: float = DEFAULT_TIMEOUT,
    comm: Any = None,
) -> FitResult:
    """The regression that pooling the sites' rows would give, without moving them. Every rank gets the result.

    Args:
        formula: Such as ``"disease ~ age + C(cp)"``.
        sites: Files, which the ranks share out; a pattern such as ``"site-{rank}.csv"``; or this rank's own tables.
            A table is a pandas or Polars frame or a dict of arrays. Give one, a list, or a dict by site name.
        family: ``gaussian``, ``binomial`` or ``poisson``.
        offset: A column that is added to the linear predictor.
        weights: A column that multiplies each row's loss.
        ridge: Adds ridge/2 times the squared coefficients, all but the intercept, to the weighted mean loss.
        se: ``hc0`` (the default), ``stratified``, ``model`` or ``cluster``.
        cluster: The column whose values are the clusters, within each site.
        na: What means missing, besides an empty cell, ``NA`` and ``NaN``.
        encoding: Of text files that have no byte-order mark.
        min_cell: The fewest rows that a sum for another rank may rest on. 1 turns the guard off.
        graph: The links between sites: a name, an edge-list file, a NetworkX graph or a weight matrix.
        max_passes: Over the rows, before the solver gives up.
        online: Estimate by one shuffled pass of gradient tracking.
        check: Only validate and describe the sites.
        seed: Of a random graph.
        level: Of the intervals.
        timeout: The longest wait for another rank, in seconds.
        comm: An mpi4py communicator; by default, the launcher's.

    Raises:
        InputError: An option, a file or the formula cannot be used, or terms are collinear.
        NoRegionError: No estimate exists, or none was found.
    """
    with connect(comm, timeout) as world:
        with world.together():
            model, given = Model(formula), sources.listed(sites)
            for name, column in {"offset": offset, "weights": weights, "cluster": cluster}.items():
                require(column is None or (isinstance(column, str) and column), f"{name} must be a column's name")
            se = options.one_of("se", se or ("cluster" if cluster else "hc0"), covariance.KINDS)
            require((se == "cluster") == bool(cluster), "clustered standard errors and a cluster column go together")
            require(isinstance(ridge, Real) and 0 <= ridge < np.inf, f"ridge must be a number from 0, not {ridge!r}")
            require(webencodings.lookup(str(encoding)), f"unknown encoding {encoding!r}; try windows-1252 or utf-16")
            settings: dict[str, Any] = {
                "formula": formula,
                "family": options.one_of("family", family, FAMILIES),
                "offset": offset,
                "weights": weights,
                "ridge": float(ridge),
                "se": se,
                "cluster": cluster,
                "na": []
                if na is None
                else [str(token) for token in ([na] if isinstance(na, str) or not isinstance(na, Iterable) else na)],
                "encoding": encoding,
                "min_cell": options.whole("min_cell", min_cell, 0),
                "max_passes": options.whole("max_passes", max_passes, 1),
                "online": bool(online),
                "check": bool(check),
                "seed": options.whole("seed", seed, 0),
                "level": options.between("level", level, 0, 1),
            }
        world.agree(settings)
        count, hosted = sources.hosted(given, world)
        network = _network(graph, count, seed, world)

        with threads.mapping(world) as spread:
            pool = Pool(network, spread)
            objective, coding, described = prepare(model, hosted, pool, settings)
            found = {} if check else _estimate(objective, settings)
        files = all(sources.is_path(source.content) for source in given)
        settings["sites"] = [site.name for site in (given if files else described)]
        settings["graph"] = os.fspath(graph) if sources.is_path(graph) else None
        return FitResult(
            settings={key: value for key, value in settings.items() if value is not None},
            seed=settings["seed"],
            layout=Layout.of(network),
            terms=objective.terms,
            coding=coding,
            sites=described,
            rows_used=objective.rows,
            rounds=pool.traffic.rounds,
            bytes_sent=pool.traffic.bytes_sent,
            **found,
        )


def _network(graph: Any, sites: int, seed: int, world: World) -> Network:
    require(sites >= world.size, f"there are fewer sites ({sites}) than ranks ({world.size}); start one rank a site")
    with world.together():
        mixing = weights_for(graph, sites, seed)
    world.agree({"graph": mixing.digest})
    return Network(mixing, world)


def _estimate(objective: Objective, settings: dict[str, Any]) -> dict[str, Any]:
    """The fields of the result that a solver gives."""
    solution = solver.solve(objective, settings)
    point, (gradient, hessian, scatter) = solution.point[0], (total[0] for total in solution.totals)
    whitened, clusters = covariance.estimate(settings["se"], objective, point, hessian, scatter)
    transform = objective.transform
    spread = sandwich(transform, whitened)
    std_error = np.sqrt(np.abs(np.diag(spread)))
    remaining = np.abs(transform @ (invert(hessian)[0] @ gradient))
    error = float((remaining / np.where(std_error > 0, std_error, np.inf)).max())
    if settings["online"] and error > solver.ONLINE_TOLERANCE and settings["se"] != "hc0":  # the solver judged by HC0
        raise NoRegionError(solver.TOO_FAR)
    return {
        "estimate": transform @ point,
        "std_error": std_error,
        "covariance": spread,
        "converged": True,
        "passes": solution.passes,
        "optimisation_error": error,
        "clusters": clusters,
    }
