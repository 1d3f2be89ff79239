"""The ends of large spectra, against closed forms and the dense solver."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from dsgt_mpi.topology import spectrum


def metropolis(graph):
    i, j = nx.to_scipy_sparse_array(graph).nonzero()
    degree = np.bincount(i)
    links = sparse.csr_array((1 / (1 + np.maximum(degree[i], degree[j])), (i, j)))
    return sparse.csr_array(links + sparse.diags_array(1 - links.sum(axis=1)))


def with_tail(agents, tail):
    graph = nx.random_regular_graph(4, agents, seed=1)
    nx.add_path(graph, range(agents - 1, agents + tail))
    return graph


def directed(agents, shortcuts):
    """A directed ring with shortcuts among its first half; columns sum to 1."""
    extra = np.random.default_rng(0).integers(agents // 2, size=(2, shortcuts))
    own = np.arange(agents)
    i, j = np.r_[own, (own + 1) % agents, extra[0]], np.r_[own, own, extra[1]]
    links = sparse.csr_array((np.ones(len(i)), (i, j)))
    return sparse.csr_array(links / links.sum(axis=0))


def gap(modes):
    return 1 - np.abs(modes).max()


GRAPHS = {
    "expander": lambda: with_tail(600, 0),
    "short tail": lambda: with_tail(600, 40),
    "long tail": lambda: with_tail(400, 300),
    "star": lambda: nx.star_graph(500),
    "complete": lambda: nx.complete_graph(200),
    "grid": lambda: nx.grid_2d_graph(20, 30),
    "ladder": lambda: nx.ladder_graph(300),
    "barbell": lambda: nx.barbell_graph(150, 100),
    "tree": lambda: nx.balanced_tree(2, 8),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_ends_match_the_dense_spectrum(monkeypatch, name):
    monkeypatch.setattr(spectrum, "DENSE_AGENTS", 10)
    matrix = metropolis(GRAPHS[name]())
    exact = np.linalg.eigvalsh(matrix.toarray())
    low, high = spectrum.disagreement_modes(matrix).real
    assert low == pytest.approx(exact[0], abs=2e-3)
    assert 1 - high == pytest.approx(1 - exact[-2], rel=1e-4)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shortcuts", [0, 30, 1000])
def test_a_directed_graphs_gap_matches_the_dense_spectrum(monkeypatch, shortcuts, transposed):
    matrix = directed(400, shortcuts)
    exact = spectrum.disagreement_modes(matrix)
    monkeypatch.setattr(spectrum, "DENSE_AGENTS", 10)
    found = spectrum.disagreement_modes(sparse.csr_array(matrix.T) if transposed else matrix)
    assert gap(found) == pytest.approx(gap(exact), rel=0.1)


def test_large_rings_have_their_closed_forms():
    angle = 2 * np.pi / 20_000
    ring = spectrum.disagreement_modes(metropolis(nx.cycle_graph(20_000)))
    assert gap(ring) == pytest.approx(2 / 3 * (1 - np.cos(angle)), rel=1e-4)
    assert gap(spectrum.disagreement_modes(directed(20_000, 0))) == pytest.approx(1 - np.cos(angle / 2), rel=1e-2)


def test_a_tail_on_a_large_expander_sets_the_gap_and_keeps_the_factors_sparse():
    matrix = metropolis(with_tail(16_000, 40))
    factors = spectrum._rough_inverse(sparse.csr_array(sparse.eye_array(16_040) - matrix)).__self__
    assert factors.nnz < 5 * matrix.nnz
    held = np.linalg.eigvalsh(matrix[-40:, -40:].toarray())  # the tail's modes, with the rest held still
    assert 0.8 * gap(held) < gap(spectrum.disagreement_modes(matrix)) < gap(held)
