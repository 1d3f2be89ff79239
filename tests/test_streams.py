"""Users' samplers and streams: what their samples depend on, and arrays that they reuse."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dsgt_mpi
from dsgt_mpi import Rows
from dsgt_mpi.problems.base import Share


def feed_of(agents=range(3), lanes=range(1), seed=0, block=1, chunk=1, **source):
    problem = dsgt_mpi.Problem(2, gradient=np.subtract, **source)
    return problem.feed(Share(seed, agents, 3, lanes, block, 1, chunk))


def sampler(rng, agent, size):
    return rng.normal(agent, 1, (size, 2)), rng.integers(9, size=size)


def singles(agent, rng):
    while True:
        yield rng.normal(agent, 1, 2), rng.integers(9)


def in_rows(agent, rng):
    while True:
        yield Rows(*sampler(rng, agent, rng.integers(100)))
        yield from itertools.islice(singles(agent, rng), 2)


def spawning(rng, agent, size):
    return sampler(rng.spawn(2)[1], agent, size)


SOURCES = [{"sample": sampler}, {"sample": spawning}, {"stream": singles}, {"stream": in_rows}]


@pytest.fixture(scope="module")
def wholes():
    return [feed_of(lanes=range(21), **source).draw(0, 300) for source in SOURCES]


@given(
    kind=st.integers(0, 3),
    agent=st.integers(0, 2),
    lane=st.integers(0, 20),
    cut=st.integers(1, 299),
    resume=st.booleans(),
)
def test_a_replications_samples_depend_on_nothing_else(wholes, kind, agent, lane, cut, resume):
    lanes = range(lane, min(lane + cut % 4 + 1, 21))
    early, late = (feed_of(range(agent, 3), lanes, block=len(lanes), chunk=cut, **SOURCES[kind]) for _ in range(2))
    before = early.draw(0, cut)
    late.restore(early.state())
    after = (late if resume else early).draw(cut, 300 - cut)
    for whole, *parts in zip(wholes[kind], before, after, strict=True):
        np.testing.assert_array_equal(np.concatenate(parts), whole[:, agent:, ..., lanes])


def test_no_sample_comes_twice(wholes):
    for source, (whole, _) in zip(SOURCES, wholes, strict=True):
        both = np.append(whole, feed_of(seed=1, **source).draw(0, 300)[0])
        assert len(np.unique(both)) == len(both)


def test_a_seed_keeps_its_samples():
    found = [feed_of(range(2, 3), range(11, 12), 7, **source).draw(299, 1)[0].ravel()[0] for source in SOURCES[::2]]
    np.testing.assert_allclose(found, [1.033167229346, 2.610381816121], rtol=1e-10)


def test_agents_share_a_shock_within_a_replication_only():
    (drawn,) = feed_of(lanes=range(2), stream=lambda agent, rng, shared: np.c_[rng.random(9), shared.random(9)]).draw(
        0, 9
    )
    own, shock = drawn[:, :, 0], drawn[:, :, 1]
    assert (len(np.unique(own)), len(np.unique(shock))) == (9 * 3 * 2, 9 * 2)
    assert (shock == shock[:, :1]).all()


def test_a_parameter_with_a_default_keeps_it():
    (drawn,) = feed_of(stream=lambda agent, rows=((1, 2),) * 4: np.array(rows)).draw(0, 4)
    assert drawn.sum() == 3 * 4 * 3


SPACE = np.empty((4096, 2))


def one_row_again_and_again(agent, rng, row=np.empty(2)):  # noqa: B008
    while True:
        yield rng.random(out=row)


def one_block_again_and_again(agent, rng):
    while True:
        yield Rows(rng.random(out=SPACE[:50]))


def rows_of_a_shared_block(agent, rng):
    while True:
        yield from rng.random(out=SPACE[:500])


def test_a_sampler_may_reuse_its_array():
    reusing = feed_of(lanes=range(20), sample=lambda rng, agent, size: rng.random(out=SPACE[:size]))
    fresh = feed_of(lanes=range(20), sample=lambda rng, agent, size: rng.random((size, 2)))
    kept = [reusing.draw(first, 200)[0] for first in (0, 200, 400)]
    np.testing.assert_array_equal(np.concatenate(kept), fresh.draw(0, 600)[0])


def test_a_sampler_that_reuses_its_array_and_has_a_generator_of_its_own_is_accepted():
    own = np.random.default_rng(0)
    (drawn,) = feed_of(sample=lambda rng, agent, size: own.random(out=SPACE[:size])).draw(0, 300)
    assert len(np.unique(drawn)) == drawn.size


@pytest.mark.parametrize(
    "stream",
    [
        one_row_again_and_again,
        one_block_again_and_again,
        lambda agent, rng: rng.random(out=SPACE),
        lambda agent, rng: Rows(rng.random(out=SPACE)),
    ],
)
def test_a_stream_may_reuse_its_array(stream):
    reusing, fresh = (feed_of(lanes=range(2), stream=each) for each in (stream, lambda agent, rng: rng.random((90, 2))))
    kept = [reusing.draw(first, 30)[0] for first in (0, 30, 60)]
    np.testing.assert_array_equal(np.concatenate(kept), fresh.draw(0, 90)[0])


@pytest.mark.parametrize("stream", [rows_of_a_shared_block, lambda agent, rng: zip(rng.random(out=SPACE), strict=True)])
def test_streams_that_overwrite_each_others_unread_rows_are_refused(stream):
    with pytest.raises(dsgt_mpi.InputError, match="give each stream its own"):
        feed_of(stream=stream).draw(0, 30)


@pytest.mark.parametrize("wrap", [np.asarray, iter, list])
def test_the_owner_of_a_stream_may_fill_in_data_between_draws(wrap):
    data = np.zeros((3, 60, 2))
    feed = feed_of(stream=lambda agent: wrap(data[agent]))
    (before,) = feed.draw(0, 30)
    data += 1
    assert (before.max(), feed.draw(30, 30)[0].min()) == (0, 1)


def test_the_owner_of_a_list_may_extend_it_between_draws():
    readings = [np.zeros(2)] * 30
    feed = feed_of(stream=lambda agent: readings)
    feed.draw(0, 30)
    readings += [np.ones(2)] * 30
    assert feed.draw(30, 30)[0].min() == 1


@pytest.mark.parametrize("refill", ["array", "list"])
def test_a_stream_without_a_generator_may_return_the_same_container(refill):
    same = np.empty((60, 2)) if refill == "array" else [None] * 60

    def stream(agent):
        same[:] = np.full((60, 2), agent)
        return same

    feed = feed_of(stream=stream)
    assert [feed.draw(first, 30)[0].mean(axis=(0, 2, 3)).tolist() for first in (0, 30)] == [[0, 1, 2]] * 2


def test_a_stream_that_ignores_its_generator_is_refused_in_a_study():
    with pytest.raises(dsgt_mpi.InputError, match="same samples in every replication"):
        feed_of(lanes=range(2), stream=lambda agent, rng: np.random.default_rng(agent).random((9, 2))).draw(0, 9)


def test_rows_must_have_one_length():
    with pytest.raises(dsgt_mpi.InputError, match="one row for each sample"):
        Rows(np.ones((3, 2)), np.ones(4))


class Counter:
    def __init__(self, agent):
        self.next = 1000 * agent

    def __iter__(self):
        while True:
            self.next += 14
            yield Rows(np.arange(self.next - 14, self.next).reshape(7, 2))

    def state(self):
        return self.next

    def restore(self, state):
        self.next = state


@pytest.mark.parametrize("cut", [7, 10])
def test_a_saved_stream_keeps_the_rows_that_it_has_not_used(cut):
    early, late = feed_of(stream=Counter), feed_of(stream=Counter)
    early.draw(0, cut)
    late.restore(early.state())
    np.testing.assert_array_equal(late.draw(cut, 20)[0], feed_of(stream=Counter).draw(0, cut + 20)[0][cut:])


def test_a_study_of_a_stream_covers():
    problem = dsgt_mpi.Problem(
        2, stream=lambda agent, rng: rng.normal(agent, 1, (300, 2)), gradient=np.subtract, solution=[1.5, 1.5]
    )
    study = dsgt_mpi.coverage(problem=problem, agents=4, iterations=300, replications=400)
    assert study.row("corrected").coverage == pytest.approx(0.95, abs=4 * 0.011)
