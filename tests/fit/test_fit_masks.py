"""Masked sums, and the guard's test of leverage, with threads that stand for ranks."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsgt_mpi.comm.world import World
from dsgt_mpi.sites.disclosure import labels, leverage
from dsgt_mpi.sites.disclosure.people import People
from dsgt_mpi.sites.masks import Masks
from dsgt_mpi.sites.models.design import Design
from dsgt_mpi.sites.pool import Pool, Traffic


def on_ranks(work, inputs):
    """Each rank's result of ``work(pool, its input)``, and all that it sent."""
    barrier, board, sent = threading.Barrier(len(inputs), timeout=20), {}, [[] for _ in inputs]

    def run(rank):
        def allgather(value):
            board[rank] = value
            barrier.wait()
            values = [board[other] for other in range(len(inputs))]
            barrier.wait()
            return values

        def add(digits):
            sent[rank].append(digits)
            return sum(allgather(digits))

        world = World()
        world.rank, world.size, world.allgather = rank, len(inputs), allgather
        trees = SimpleNamespace(inward=[], outward=[])
        network = SimpleNamespace(world=world, agents=len(inputs), weights=SimpleNamespace(trees=trees))
        return work(Pool(network, map, Traffic(), Masks(world, add).total), inputs[rank])

    with ThreadPoolExecutor(len(inputs)) as threads:
        return list(threads.map(run, range(len(inputs)))), sent


def total(pool, values):
    return pool.total(values)[0]


@given(st.lists(st.lists(st.floats(-1e300, 1e300), min_size=4, max_size=4), min_size=2, max_size=5))
def test_totals_of_any_size_keep_their_digits(values):
    totals, _ = on_ranks(total, values)
    exact = [float(sum(map(Fraction, column))) for column in zip(*values, strict=True)]
    cancelled = np.where(totals[0] == 0, 2.0**-113, 0)  # parts below the usual window may cancel within it
    assert all(np.array_equal(own, totals[0]) for own in totals)
    np.testing.assert_array_less(np.abs(totals[0] - exact), 1e-15 * np.abs(exact) + cancelled + 1e-320)


def test_infinities_and_nan_add_up_as_doubles_do():
    values = [[math.inf, math.inf, math.nan, -math.inf, 1e308, 0], [1, -math.inf, 1, 2, 1e308, 0]]
    totals, _ = on_ranks(total, values)
    np.testing.assert_array_equal(totals[0], [math.inf, math.nan, math.nan, -math.inf, math.inf, 0])


@pytest.mark.parametrize("ranks", [2, 20])
def test_what_a_rank_sends_is_uniform_and_never_the_same_twice(ranks):
    totals, sent = on_ranks(lambda pool, own: [total(pool, own), total(pool, own)], [np.ones(2000)] * ranks)
    np.testing.assert_array_equal(totals[0], np.full((2, 2000), ranks))
    for first, second in sent:
        shares = first / 2.0 ** (53 - math.ceil(math.log2(ranks)))
        assert np.abs(shares.mean(axis=1) - 0.5).max() < 7 * (12 * 2000) ** -0.5
        assert not np.any(first == second)


@given(
    st.lists(st.sets(st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=40)), min_size=2, max_size=4)
)
def test_labels_are_counted_and_pooled_without_being_sent(own):
    def work(pool, mine):
        return dict(zip(mine, labels.head_counts(dict.fromkeys(mine, 1), pool), strict=True)), labels.union(mine, pool)

    for counts, union in on_ranks(work, own)[0]:
        assert union == set().union(*own)
        assert counts == {label: sum(label in rank for rank in own) for label in counts}


@given(seed=st.integers(0, 10**6), outside=st.sampled_from([(1, 0), (1, 1), (0, 2), (8, 9)]), inside=st.integers(0, 20))
def test_a_cell_of_one_or_two_is_found_however_the_columns_are_mixed(seed, outside, inside):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(3, 3)) * 10.0 ** rng.integers(-3, 4, 3)
    sites = [
        np.c_[(np.arange(200) < count) * rng.uniform(1, 4, 200), rng.normal(size=(200, 2))] @ mixing
        for count in (inside, *outside)
    ]

    def work(pool, matrix):
        rows = leverage.Rows.of(Design.of(matrix), None, np.ones(200), People(np.ones(200), None))
        return leverage.isolating_columns([rows], pool, few=2).any()

    assert any(on_ranks(work, sites)[0]) == (sum(outside) <= 2)


@pytest.mark.parametrize(("sizes", "columns"), [((500, 10, 10), 5), ((30, 30, 30, 30), 31), ((300, 4, 4, 4, 4), 4)])
@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_crowded_design_passes_unless_one_row_is_singled_out(sizes, columns, isolated, seed):
    rng = np.random.default_rng(seed)
    sites = [rng.normal(size=(rows, columns)) for rows in sizes]
    if isolated:  # outside the first site, two columns differ in one row only
        for matrix in sites[1:]:
            matrix[:, 0] = matrix[:, 1]
        sites[1][0, 0] += 1

    def work(pool, matrix):
        ones = np.ones(len(matrix))
        rows = leverage.Rows.of(Design.of(matrix), None, ones, People(ones, None))
        return leverage.isolating_columns([rows], pool, few=2, measurements=True).any()

    assert any(on_ranks(work, sites)[0]) == isolated
