"""Directed and changing graphs, and links that fail: against plain recursions, and against the truth."""

import networkx as nx
import numpy as np
import plain
import pytest
from conftest import ROOT, assert_same_result
from hypothesis import given
from hypothesis import strategies as st

import dsgt_mpi
from dsgt_mpi import InputError, Link
from dsgt_mpi.topology.changing import topology_for
from dsgt_mpi.topology.faults import faults_for
from dsgt_mpi.topology.relay import relay

FADING = f"{ROOT}/examples/own_links.py:Fading"
SETTINGS = [
    *({"links": links} for links in ["drop=0.2", "fail=0.3,burst=10", "offline=0.2", "every=4", "bits=4"]),
    *({"graph": graph} for graph in ["directed-random", "directed-ring", "one-peer-exponential", "random-matching"]),
]
ROUNDS, STEP = 40, 0.02


def iterates(ridge, **options):
    options |= {"recipe": "paper", "methods": "plugin", "step": STEP, "iterations": ROUNDS, "record_every": 1}
    return dsgt_mpi.run(problem=ridge.problem(), **options).trace.iterates


def assert_follows(found, ridge, pull, push):
    expected = plain.tracking(ridge.gradient, np.zeros((ridge.agents, 2)), [STEP] * ROUNDS, pull, push)
    np.testing.assert_allclose(found, list(expected), rtol=0, atol=1e-10)


def hears(graph):
    return nx.to_numpy_array(graph, nodelist=range(len(graph))).T


def test_push_pull_on_a_directed_graph(tmp_path):
    ridge, graph = plain.Ridge(4, ROUNDS + 1), nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2), (3, 2)])
    pull, push = plain.pull_and_push(hears(graph))
    (tmp_path / "arrows").write_text("".join(f"{i} -> {j}\n" for i, j in graph.edges))
    nx.write_edgelist(graph, tmp_path / "edges")
    for given_as in (graph, tmp_path / "arrows", f"directed:{tmp_path}/edges"):
        assert_follows(iterates(ridge, graph=given_as), ridge, lambda k: pull, lambda k: push)


def test_a_list_and_a_function_of_graphs():
    ridge, turns = plain.Ridge(4, ROUNDS + 1), [nx.empty_graph(4) for _ in range(3)]
    for graph, edges in zip(turns, [[(0, 1), (1, 2)], [(3, 2)], []], strict=True):
        graph.add_edges_from(edges)

    def weights(k):
        return plain.metropolis(hears(turns[k % 3]))

    assert_follows(iterates(ridge, graph=turns), ridge, weights, weights)
    assert_follows(iterates(ridge, graph=lambda k: turns[k % 3]), ridge, weights, weights)


def test_one_peer_exponential():
    def weights(k):
        return (np.eye(6) + np.roll(np.eye(6), 2 ** (k % 3), axis=0)) / 2

    ridge = plain.Ridge(6, ROUNDS + 1)
    assert_follows(iterates(ridge, graph="one-peer-exponential", agents=6), ridge, weights, weights)


@given(st.integers(2, 9), st.integers(0, 10**6))
def test_a_random_matching_pairs_the_agents_off(agents, first):
    rounds, (sender, receiver, pull, _) = topology_for("random-matching", agents, 0, 20).messages(first, 1)
    assert (rounds == first).all()
    assert (pull == 0.5).all()
    assert len(set(sender)) == len(sender) == agents // 2 * 2
    assert set(zip(sender, receiver, strict=True)) == set(zip(receiver, sender, strict=True))


@pytest.mark.parametrize("links", ["drop=0.3", "fail=0.3,burst=4", "offline=0.2,every=2", FADING])
def test_as_written_a_missing_messages_weight_stays_home(links):
    ridge, faults, full = plain.Ridge(5, ROUNDS + 1), faults_for(links, 0), np.full((5, 5), 0.2)

    def weights(k):
        receiver, sender = np.indices((5, 5)).reshape(2, -1)
        arrived = faults.fates(np.full(25, k), sender, receiver, range(1)).arrived.reshape(5, 5)
        heard = full * arrived * (k % faults.period == 0)
        return heard + np.diag(1 - heard.sum(axis=1))

    assert_follows(iterates(ridge, graph="complete", agents=5, links=links), ridge, weights, weights)


@pytest.mark.parametrize(("links", "share", "length"), [("drop=0.2", 0.2, 1.25), ("fail=0.3,burst=10", 0.3, 10)])
def test_outages_have_their_share_and_length_and_differ_between_replications(links, share, length):
    rounds = np.arange(20_000)
    there, back = (
        ~faults_for(links, 1).fates(rounds, 0 * rounds + i, 0 * rounds + 1 - i, range(40)).arrived for i in (0, 1)
    )
    assert there.mean() == pytest.approx(share, rel=0.03)
    assert there.sum() / (there[1:] & ~there[:-1]).sum() == pytest.approx(length, rel=0.03)
    assert (there[:, 1:] & there[:, :-1]).mean() == pytest.approx(share**2, rel=0.08)
    assert (there == back).all() == links.startswith("fail")


def test_noise_has_its_size():
    class Listen(dsgt_mpi.Algorithm):
        def step(self, state, g, alpha, neighbours):
            return {"x": neighbours.mix(0 * g)}

    heard = iterates(plain.Ridge(2, ROUNDS + 1, dim=50), agents=2, links="noise=0.3", algorithm=Listen)
    assert heard.std() == pytest.approx(0.3 / 2, rel=0.04)
    assert abs(heard.mean()) < 4 * 0.15 / heard.size**0.5


@pytest.mark.parametrize("graph", ["random", "directed-random", "random-matching"])
@pytest.mark.parametrize("links", ["drop=0.4,burst=3", "bits=3,offline=0.2", "drop=0.2,noise=0.01,bits=5,every=2"])
def test_the_automatic_recipe_keeps_the_trackers_sum(graph, links):
    """Σ y, with what is still in flight, is Σ g."""
    job = dsgt_mpi.Run(problem="logistic", agents=6, graph=graph, links=links)
    job.advance(1100)
    recursion = job._cohort.recursion
    y, g, owed = recursion.variables["y"], recursion.variables["g_old"], recursion.delivery.links.owed
    assert np.abs(owed).any() == ("drop" in links)
    np.testing.assert_allclose(y.sum(axis=0) + owed.sum(axis=(0, 1, 2)), g.sum(axis=0), rtol=0, atol=1e-11)


def test_losing_messages_breaks_the_papers_recipe_and_the_verdict_sees_it():
    options = {"problem": "ridge:high=2,heterogeneity=1", "iterations": 2000, "replications": 32, "methods": "plugin"}
    row = dsgt_mpi.coverage(recipe="paper", links="drop=0.2", **options).row()
    assert (row.coverage, row.silent_miss) == (0, 0)


@pytest.mark.parametrize("setting", [*SETTINGS, {"links": "noise=0.01"}], ids=str)
def test_regions_cover_over_real_networks(setting):
    study = dsgt_mpi.coverage(problem="logistic", agents=8, iterations=2000, replications=192, **setting)
    error = 3.5 * (0.95 * 0.05 / 192) ** 0.5
    assert study.row("corrected").coverage >= 0.95 - error
    assert study.row("plugin").silent_miss <= 0.07 + error
    assert study.row("plugin").coverage >= 0.92 - error or "noise" in str(setting)


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["ridge", "logistic"])
@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_the_table_of_the_docs(problem, setting):
    last = 20_000 if setting.get("graph") == "directed-ring" else 10_000
    study = dsgt_mpi.coverage(problem=problem, iterations=[2000, last], replications=2000, **setting)
    assert 0.933 <= study.row("corrected", 2000).coverage <= 0.967
    assert study.row("plugin").coverage >= 0.92
    assert max(row.silent_miss for row in study.rows) <= 0.10


@pytest.mark.parametrize(
    "options",
    [
        {"graph": "directed-random", "links": "drop=0.2,burst=3,bits=4,noise=0.001"},
        {"graph": "random-matching", "links": "offline=0.1,every=2,drop=0.1"},
        {
            "graph": "one-peer-exponential",
            "links": FADING,
            "recipe": "paper",
            "problem": "ridge:high=2",
            "step_a": 0.02,
        },
        {"graph": "directed-ring"},
    ],
    ids=lambda options: options["graph"],
)
def test_every_layout_gives_one_result(dsgt, tmp_path, options):
    options = {"problem": "logistic", "agents": 5, "iterations": 700, "replications": 80} | options
    job = dsgt(
        "coverage", *(f"--{name.replace('_', '-')}={value}" for name, value in options.items()), "--json=out", ranks=3
    )
    assert job.returncode == 0, job.stderr
    assert_same_result(dsgt_mpi.load(tmp_path / "out").to_dict(), dsgt_mpi.coverage(**options).to_dict())


SPY = """
import dsgt_mpi
from dsgt_mpi.comm.mpi import MpiWorld

def spy(name):
    real = getattr(MpiWorld, name)
    def noting(world, own, sends, ghosts, receives):
        assert set(sends) <= {(world.rank + 1) % 3} and set(receives) <= {(world.rank - 1) % 3}
        assert world.graph.Get_dist_neighbors()[:2] == ([(world.rank - 1) % 3], [(world.rank + 1) % 3])
        used.add(name)
        return real(world, own, sends, ghosts, receives)
    setattr(MpiWorld, name, noting)

used = set()
spy("exchange"), spy("channel")
assert dsgt_mpi.run(graph="directed-ring", iterations=500).converged
print(len(used))
"""


def test_under_mpi_no_data_travels_against_an_arrow(python):
    job = python("-c", SPY, ranks=3)
    assert (job.returncode, job.stdout.count("2")) == (0, 3), job.stderr


class Cut(Link):
    noticed = True

    def __init__(self, *links, first_round=0):
        self.links, self.first_round = [min(link) * 100 + max(link) for link in links], first_round

    def delivers(self, messages):
        link = np.minimum(messages.sender, messages.receiver) * 100 + np.maximum(messages.sender, messages.receiver)
        return ~(np.isin(link, self.links) & (messages.round >= self.first_round))


def test_nothing_crosses_a_link_that_is_cut():
    """On a ring of 12 without its link 0–11, agent 11's data reach agent 0 only after going all the way round."""
    ridge, other = plain.Ridge(12, ROUNDS + 1), plain.Ridge(12, ROUNDS + 1)
    other.v[:, 11] += 1e6
    first, second = (iterates(each, graph="ring", agents=12, links=Cut((0, 11)))[:, 0] for each in (ridge, other))
    assert (first[:11] == second[:11]).all()
    assert (first[11:] != second[11:]).all()


def test_sums_go_around_a_link_that_is_cut():
    weights, faults = topology_for("ring", 6, 0, 20), faults_for(Cut((0, 1), first_round=100), 0)
    before, after = (relay(weights, faults, k, range(2)).trees for k in (0, 100))
    assert (0, 1) in before.outward[0]
    assert not {(0, 1), (1, 0)} & {link for level in after.inward + after.outward for link in level}
    cut, whole = (dsgt_mpi.run(graph="ring", agents=6, iterations=500, links=links) for links in (faults.models, None))
    np.testing.assert_allclose(cut.estimate, whole.estimate, rtol=1e-10)
    assert cut.rounds > whole.rounds + 1000


def test_a_sum_waits_for_its_links():
    """Each of the two messages between two agents needs 1 / (1 − drop) attempts."""
    found = relay(topology_for("ring", 2, 0, 20), faults_for("drop=0.6", 0), 50, range(4000))
    assert found.rounds.mean() == pytest.approx(2 / 0.4, abs=4 * 2.74 / 4000**0.5)
    np.testing.assert_array_equal(found.rounds, found.messages)
    assert relay(topology_for("ring", 2, 0, 20), faults_for("every=4", 0), 50, range(1)).rounds == 7


def test_bytes_and_deliveries_are_counted():
    options = {"problem": "ridge:dim=20,high=2", "graph": "complete", "agents": 4, "iterations": 1200}
    perfect, coarse, lossy, rare = (
        dsgt_mpi.run(links=links, **options) for links in (None, "bits=4", "drop=0.2", "every=4")
    )
    assert perfect.recursion_bytes == 1000 * 12 * 2 * 20 * 8
    assert coarse.recursion_bytes == 1000 * 12 * 2 * 14
    assert (perfect.delivered, rare.delivered) == (1, 0.25)
    assert lossy.delivered == pytest.approx(0.8, abs=4 * (0.16 / 12_000) ** 0.5)
    assert lossy.bytes_sent - lossy.recursion_bytes > perfect.bytes_sent - perfect.recursion_bytes > 0


def test_a_users_compression_is_made_robust():
    class Largest(Link):
        damping = 0.5

        def compress(self, values, uniform):
            return values * (np.abs(values) == np.abs(values).max(axis=1, keepdims=True))

        def size(self, dim):
            return 9

    result = dsgt_mpi.run(problem="logistic", agents=4, graph="complete", links=Largest, methods="corrected,plugin")
    assert result.recursion_bytes % (12 * 2 * 9) == 0
    assert (np.abs(result.methods["plugin"].estimates - result.estimate) < 2 * result.std_error).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"links": "drop=1"}, "no message is ever delivered"),
        ({"links": "drop=0.999999"}, "about once in"),
        ({"links": "drop=20"}, "share from 0"),
        ({"links": "drop"}, "needs a number"),
        ({"links": "lose=0.1"}, "unknown kind of link"),
        ({"links": "burst=3"}, "burst needs"),
        ({"links": "bits=2.5"}, "whole number"),
        ({"links": type("Mine", (Link,), {"delivers": lambda self, messages: 0.5})}, "must return true or false"),
        (
            {
                "links": type(
                    "Mine", (Link,), {"delivers": lambda _, m: np.random.default_rng().random(m.round.shape) < 0.5}
                )
            },
            "two fates",
        ),
        ({"links": Cut((0, 1), (2, 3), first_round=70), "graph": "ring", "agents": 4}, "the network cannot deliver"),
        (
            {"graph": nx.DiGraph([(0, 1), (1, 2), (2, 1)])},
            "not strongly connected: no path leads from agent 1 to agent 0",
        ),
        ({"graph": [nx.Graph([(0, 1)]), nx.Graph([(2, 3)])]}, "together are not connected"),
        ({"graph": lambda k: nx.empty_graph(3)}, "together are not connected"),
        ({"graph": lambda k: nx.path_graph(3) if k < 50 else nx.empty_graph(3)}, "the network cannot deliver"),
        ({"graph": lambda k: nx.gnp_random_graph(9, 0.5)}, "two different graphs"),
        ({"graph": "random-matching", "agents": 5000}, "from 1 to 1,000"),
    ],
)
def test_a_network_that_cannot_work_is_named(options, message):
    with pytest.raises(InputError, match=message):
        dsgt_mpi.run(iterations=200, **options)
