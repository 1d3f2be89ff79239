"""``fit``: read each site, agree on columns, solve along the graph, and report in the user's units."""

import os
from typing import Any

import numpy as np

from dsgt_mpi.comm import threads
from dsgt_mpi.comm.network import Network
from dsgt_mpi.comm.world import World, connect
from dsgt_mpi.core.declared import takes
from dsgt_mpi.core.errors import NoRegionError, require
from dsgt_mpi.core.linalg import invert, sandwich
from dsgt_mpi.report.result import Layout
from dsgt_mpi.sites.formulas.model import Model
from dsgt_mpi.sites.models import covariance, solver
from dsgt_mpi.sites.models.objective import Objective
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.prepare import prepare
from dsgt_mpi.sites.reading import sources
from dsgt_mpi.sites.result import FitResult
from dsgt_mpi.topology.weights import weights_for


@takes(FitOptions)
def fit(options: FitOptions) -> FitResult:
    """The regression that pooling the sites' rows would give, without moving them. Every rank gets the result.

    Raises:
        InputError: An option, a file or the formula cannot be used, or terms are collinear.
        NoRegionError: No estimate exists, or none was found.
    """
    with connect(options.comm, options.timeout) as world:
        with world.together():
            model, given = Model(options.formula), sources.listed(options.sites)
            options = options.checked()
        world.agree(options.shared())
        graph, seed, check = options.graph, options.seed, options.check
        settings = options.settings() | {"se": options.se or ("cluster" if options.cluster else "hc0")}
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
            settings={key: value for key, value in settings.items() if value not in (None, []) or key == "na"},
            seed=seed,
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
