"""The corrected estimate of one run, on a network that another job has already set up."""

from dsgt_mpi.comm.network import Network, Traffic
from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.engine.auto import AutoCohort
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.engine.settings import SimulationOptions


def corrected_estimate(network: Network, given: SimulationOptions, iterations: int, traffic: Traffic) -> Array1:
    """``given.graph`` must be the network's. Adds what the run sends to ``traffic``."""
    plan = Plan.agreed(network.world, given)
    plan.prepare(network.world)
    cohort = AutoCohort(plan, network, range(1), [iterations])
    cohort.advance(network, iterations, iterations)
    report = cohort.report(network, 1)
    traffic.rounds += int(report.rounds[0])
    traffic.bytes_sent += round(report.bytes_sent[0])
    return report.findings["corrected"].estimate.point[0, 0]
