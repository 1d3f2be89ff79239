"""``fit``: read each site, agree on columns, solve along the graph, and report in the user's units."""

import os
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from dsgt_mpi.comm import threads
from dsgt_mpi.comm.network import Network
from dsgt_mpi.comm.world import World, connect
from dsgt_mpi.core.declared import takes
from dsgt_mpi.core.errors import NoRegionError, require
from dsgt_mpi.regions.small_sample import FitRegion
from dsgt_mpi.report.result import Layout
from dsgt_mpi.sites import by_site, error_choice, estimation
from dsgt_mpi.sites.estimation import Estimates
from dsgt_mpi.sites.formulas.model import Model
from dsgt_mpi.sites.margins import Margins
from dsgt_mpi.sites.models.glm import GeneralisedLinear
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.prepare import Prepared, prepare
from dsgt_mpi.sites.reading import sources
from dsgt_mpi.sites.result import FitResult
from dsgt_mpi.topology.weights import weights_for


@takes(FitOptions)
def fit(options: FitOptions) -> FitResult:
    """The regression that pooling the sites' rows would give, without moving them. Every rank gets the result.

    For example, ``fit("disease ~ age + arm", "sites/*.csv", family="binomial").to_frame()``.

    Raises:
        InputError: An option, a file or the formula cannot be used, or terms are collinear.
        NoRegionError: No estimate exists, or none was found.
    """
    with connect(options.comm, options.timeout) as world:
        with world.together():
            model, given = Model(options.formula), sources.listed(options.sites)
            options = options.checked()
        world.agree(options.shared())
        count, hosted = sources.hosted(given, world)
        network = _network(options.graph, count, options.seed, world)

        with threads.mapping(world) as spread:
            pool = Pool(network, spread)
            prepared = prepare(model, hosted, pool, options)
            labels = sources.site_labels(hosted, world)
            found = _analyse(model, prepared, [labels[site] for site in network.hosted], pool, options)

        files = all(sources.is_path(source.content) for source in given)
        names = [site.name for site in (given if files else prepared.described)]
        graph = os.fspath(options.graph) if sources.is_path(options.graph) else None
        settings = replace(options, sites=names, graph=graph, min_cell=prepared.guard.min_cell).settings()
        return FitResult(
            settings={key: value for key, value in settings.items() if value is not None},
            seed=options.seed,
            layout=Layout.of(network),
            terms=prepared.terms,
            groups=prepared.groups,
            coding=prepared.coding,
            sites=prepared.described,
            rows_used=prepared.rows,
            missing=prepared.missing,
            description=prepared.description,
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


def _analyse(model: Model, prepared: Prepared, labels: list[str], pool: Pool, options: FitOptions) -> dict[str, Any]:
    """The fields of the result that come from the rows' values."""
    sites = estimation.rows_of(prepared.sites, pool, options, model.counts_trials)
    if options.check:
        if not options.alone:
            estimation.objective_of(sites, pool, prepared.terms, options)
        return {"notes": prepared.notes}

    # These come first, since the estimation may overwrite the designs.
    site_level = error_choice.site_level_terms(prepared, pool)
    method, notes = error_choice.choose(options, prepared, site_level, model.names_sites)
    notes += error_choice.about_weights(options, sites, pool)
    comparisons = []
    if options.by_site:
        labelled = dict(zip(labels, sites, strict=True))
        comparisons = by_site.compare(prepared, labelled, pool, options, method, site_level)

    try:
        found = estimation.estimate(sites, pool, prepared.terms, options, method)
    except NoRegionError as error:
        if options.offset and "log" not in options.offset and options.family != "gaussian":
            advice = f'The offset is on the log scale; for an exposure, pass --offset "log({options.offset})"'
            raise NoRegionError(f"{error}\n{advice}") from None
        raise
    objective, (point, hessian, *_) = found.objective, found.solution
    fields = _fields(found) | {"errors": method.kind, "notes": prepared.notes + notes, "by_site": comparisons}
    if not options.ridge:
        fields["proportional_hazards"] = objective.hazard_tests(point, hessian, prepared.groups)
    if options.margins and isinstance(objective, GeneralisedLinear):
        region = FitRegion(prepared.terms, found.estimate, found.errors.covariance, freedom=found.errors.freedom)
        margins = Margins(prepared, objective, region)
        fields["margins"] = [effect for column in options.margins for effect in margins.of(column)]
    return fields


def _fields(found: Estimates) -> dict[str, Any]:
    goodness, freedom = found.goodness, found.errors.freedom
    fields = asdict(goodness) | {
        "estimate": found.estimate,
        "std_error": found.std_error,
        "covariance": found.errors.covariance,
        "clusters": found.errors.clusters,
        "observations": found.objective.observations,
        "converged": True,
        "passes": found.solution.passes,
        "optimisation_error": found.optimisation_error,
    }
    if goodness.log_likelihood is not None and not found.objective.columns.ridge.any():
        fields["aic"] = 2 * (goodness.parameters - goodness.log_likelihood)
    if freedom is not None:
        fields["freedom"] = freedom.by_term
        if freedom.model is not None and freedom.concentration is not None:
            fields["freedom_matrices"] = np.stack([freedom.model, freedom.concentration])
    return fields
