import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsgt_mpi import InputError
from dsgt_mpi.comm.network import Network, Traffic
from dsgt_mpi.comm.world import World
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.engine.settings import SimulationOptions
from dsgt_mpi.topology.graphs import NAMED
from dsgt_mpi.topology.weights import weights_for

graphs = st.builds(
    weights_for,
    st.sampled_from(sorted(name for name in NAMED if "directed" not in name)),
    st.integers(1, 40),
    st.integers(0, 99),
)


@given(graphs)
def test_metropolis_weights_and_their_gap(weights):
    a, graph = weights.matrix.toarray(), nx.Graph(weights.edges.tolist())
    assert all(a[i, j] == a[j, i] == 1 / (1 + max(graph.degree[i], graph.degree[j])) for i, j in graph.edges)
    np.testing.assert_allclose(a.sum(axis=0), 1)
    assert weights.gap == pytest.approx(1 - np.linalg.norm(a - 1 / len(a), 2))


@pytest.mark.parametrize("graph", ["random", "ring", "star", "directed-random"])
def test_the_pilot_finds_the_edge_of_stability(graph):
    plan = Plan.agreed(World(), SimulationOptions(graph=graph, agents=9))
    pull, push, unit = plan.weights.matrix.toarray(), plan.weights.push_matrix.toarray(), np.eye(9)

    def radius(step):  # of the recursion for (x, y) under unit curvature
        return np.abs(np.linalg.eigvals(np.block([[pull, -step * unit], [pull - unit, push - step * unit]]))).max()

    step = plan.profile(World()).stable_step
    assert radius(0.99 * step) < 1 + 1e-6 < radius(1.3 * step)


def test_edge_weights_are_the_mixing_weights():
    ring = nx.cycle_graph(6)
    nx.set_edge_attributes(ring, 0.01, "weight")
    assert weights_for(ring, None, 0).gap == pytest.approx(0.02 * (1 - np.cos(np.pi / 3)))
    assert weights_for(nx.Graph(nx.to_numpy_array(ring) > 0), None, 0).digest == weights_for("ring", 6, 0).digest


@given(graphs)
def test_consensus_is_the_exact_sum(weights):
    values, traffic = np.arange(6.0 * weights.agents).reshape(-1, 2, 3), Traffic()
    (total,) = Network(weights, World()).consensus(values, traffic=traffic)
    np.testing.assert_array_equal(total, values.sum(axis=0))
    assert traffic.rounds == 2 * nx.eccentricity(nx.from_scipy_sparse_array(weights.matrix), 0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ring", nx.cycle_graph(9)),
        ("path", nx.path_graph(9)),
        ("star", nx.star_graph(8)),
        ("grid", nx.grid_2d_graph(3, 3)),
        ("complete", nx.complete_graph(9)),
        ("exponential", nx.circulant_graph(9, [1, 2, 4])),
    ],
)
def test_named_graphs(name, expected):
    assert weights_for(name, 9, 0).digest == weights_for(expected, None, 0).digest


@pytest.mark.parametrize("text", ["from,to\nNA,1\n1,2\n0,2", "0 1\n1 2.5", "0 1 0.3"])
def test_a_damaged_or_weighted_edge_is_named(tmp_path, text):
    (tmp_path / "edges.csv").write_text(text)
    with pytest.raises(InputError, match=r"line \d: expected two agent numbers"):
        weights_for(tmp_path / "edges.csv", None, 0)


def test_a_large_ring_has_its_closed_form_gap():
    assert weights_for("ring", 3000, 0).gap == pytest.approx(2 / 3 * (1 - np.cos(2 * np.pi / 3000)), rel=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n",
        "0.0 1.000000000000000000e+00\n1.0 2.0",
        '\ufeffOur network\r\nfrom;to\r\n\r\n0;1\r\n"2";"1"\r\n',
        "0,1 # a link\n1,0\n1\t2",
    ],
)
def test_edge_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "edges.csv").write_bytes(text.encode())
    assert weights_for(tmp_path / "edges.csv", None, 0).digest == weights_for("path", 3, 0).digest


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.Graph([(0, 1), (2, 3)]), "disconnected"),
        (nx.DiGraph([(0, 1)]), "not strongly connected"),
        (nx.karate_club_graph(), "edge weights are mixing weights"),
        (np.eye(3), "disconnected"),
        ([[0.5, 0.5], [0.4, 0.6]], "not doubly stochastic"),
        ([[0, 1], [1, 0]], "never mix"),
        ([[1.5, -0.5], [-0.5, 1.5]], "not negative"),
        ("torus", "not one of random, ring"),
        ("random:q=1", "no parameter 'q'"),
    ],
)
def test_bad_graphs_are_refused(graph, message):
    with pytest.raises(InputError, match=message):
        weights_for(graph, None, 0)
