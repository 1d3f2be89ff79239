"""A site without events has an own effect of minus infinity, and then says nothing about the other terms."""

import numpy as np

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.sites.formulas.agreement import Agreement
from dsgt_mpi.sites.reading.labels import listing

FAMILIES = ("binomial", "poisson", "negative-binomial")


def leave_out_eventless_sites(agreement: Agreement, outcomes: list[Array1]) -> list[str]:
    """Where the model gives each site its own effect, drop such sites' rows and levels. Returns notes."""
    variables, world = agreement.variables, agreement.pool.world
    factors = _naming_sites(agreement) if variables.family in FAMILIES and not variables.options.ridge else []
    if not factors:
        return []
    filled = [(table, own) for table, own in zip(agreement.tables, outcomes, strict=True) if table.rows]
    left_out = []
    for position, (table, outcome) in enumerate(filled):
        if not outcome.any() or (variables.family == "binomial" and np.all(outcome == 1)):
            levels = {factor: next(iter(agreement.found[factor][position].people)) for factor in factors}
            left_out.append((table.name, bool(outcome.any()), levels))
    everyone = [site for rank in world.allgather(left_out) for site in rank]
    if len(everyone) == len(agreement.coding.levels[factors[0]]):
        return []  # the solver says that no estimate exists

    for table, _ in filled:
        if any(table.name == name for name, _, _ in left_out):
            table.keep(np.zeros(table.rows, bool))
    for factor in factors:
        gone = {levels[factor] for _, _, levels in everyone}
        agreement.coding.levels[factor] = [level for level in agreement.coding.levels[factor] if level not in gone]
    notes = []
    for all_events, reason in ((False, "no row has an event"), (True, "every row has the event")):
        if names := [name for name, kind, _ in everyone if kind == all_events]:
            notes.append(f"Left out, since {reason} and the site's own effect would be infinite: {listing(names)}.")
    return notes


def _naming_sites(agreement: Agreement) -> list[str]:
    """The main effects that have one level for each site, such as ``site`` itself or a column of centres."""
    world, found = agreement.pool.world, agreement.found
    factors = [term[0] for term in agreement.variables.model.terms if len(term) == 1 and term[0] in found]
    constant = [all(len(site.people) == 1 for site in found[factor]) for factor in factors]
    ranks = world.allgather((sum(table.rows > 0 for table in agreement.tables), constant))
    sites = sum(filled for filled, _ in ranks)
    return [
        factor
        for at, factor in enumerate(factors)
        if all(flags[at] for _, flags in ranks) and len(agreement.coding.levels[factor]) == sites
    ]
