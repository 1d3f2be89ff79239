"""The built-in problems' samples: their bits, their distributions, and what they depend on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from dsgt_mpi.problems import responses
from dsgt_mpi.problems.base import Share, everywhere
from dsgt_mpi.problems.catalogue import model_for
from dsgt_mpi.problems.seeds import Purpose, seed_words

NAMES = ["ridge", "logistic", "poisson", "huber", "quantile"]


def feed_of(spec, agents, lanes=range(1), seed=0, hosted=None):
    return model_for(spec).feed(Share(seed, hosted or range(agents), agents, lanes, len(lanes), 1, 1))


def numpy_twin(feed, agent, lane):
    bits = np.random.SFC64()
    bits.state = bits.state | {"state": {"state": feed.streams[agent, :, lane].copy()}}
    return np.random.Generator(bits)


@pytest.mark.parametrize(("agents", "lanes"), [(1, 1), (20, 1), (3, 11), (1, 70)])
def test_every_stream_gives_numpys_normal_numbers(agents, lanes):
    feed = feed_of("quantile:heterogeneity=0", agents, range(lanes))
    twins = {at: numpy_twin(feed, *at) for at in np.ndindex(agents, lanes)}
    w, y = feed.draw(0, 5000)  # enough to reach the ziggurat's tail
    error = y - np.einsum("sajl,j->sal", w, feed.population.coefficients[0])
    for (agent, lane), rng in twins.items():
        drawn = np.column_stack([w[:, agent, :, lane] - 0.3, error[:, agent, lane]])
        np.testing.assert_allclose(drawn, rng.standard_normal((5000, 4)), rtol=0, atol=1e-11)
        np.testing.assert_array_equal(feed.streams[agent, :, lane], rng.bit_generator.state["state"]["state"])


def test_every_stream_gives_numpys_uniform_numbers():
    feed = feed_of("ridge:high=1", 2, range(9))
    rng, (w, v) = numpy_twin(feed, 1, 7), feed.draw(0, 200)
    for features, response in zip(w[:, 1, :, 7], v[:, 1, 7], strict=True):
        np.testing.assert_array_equal(features, rng.random(3))
        assert response == pytest.approx(features @ [1, 50, 100] + rng.standard_normal(), abs=1e-10)


@pytest.mark.parametrize("spec", ["logistic", "poisson", "poisson:heterogeneity=5"])
def test_a_response_is_the_quantile_of_its_uniform_number(spec):
    feed = feed_of(spec, 20)
    twins, (w, y) = [numpy_twin(feed, agent, 0) for agent in range(20)], feed.draw(0, 500)
    uniform = np.array([[(rng.random(), rng.standard_normal(3))[0] for rng in twins] for _ in range(500)])
    eta = np.einsum("saj,aj->sa", w[..., 0], feed.population.coefficients)
    expected = uniform < special.expit(eta) if spec == "logistic" else stats.poisson.ppf(uniform, np.exp(eta))
    np.testing.assert_array_equal(y[..., 0], expected)
    assert "heterogeneity" not in spec or y.max() > responses.LARGE_RATE


@given(
    st.sampled_from(NAMES),
    st.sampled_from([0, 0.7]),
    st.integers(0, 4),
    st.integers(0, 139),
    st.sampled_from([1, 2, 9, 64]),
    st.integers(0, 30),
)
def test_a_replications_samples_depend_on_nothing_else(name, memory, agent, first_lane, lanes, cut):
    spec, some = f"{name}:memory={memory}", range(first_lane, min(first_lane + lanes, 140))
    whole = feed_of(spec, 5, range(140)).draw(0, 30)
    early, late = (feed_of(spec, 5, some, hosted=range(agent, 5)) for _ in range(2))
    before = early.draw(0, cut)
    late.restore(early.state())
    for everything, *parts in zip(whole, before, late.draw(cut, 30 - cut), strict=True):
        np.testing.assert_array_equal(np.concatenate(parts), everything[:, agent:, ..., some])


def test_neighbouring_streams_are_unrelated():
    first = np.array([feed_of("ridge:high=1", 100, range(300), seed).draw(0, 1)[0][0] for seed in range(4)])
    assert stats.kstest(first.ravel(), "uniform").pvalue > 1e-4
    for axis in range(first.ndim):
        along = np.moveaxis(first, axis, 0)
        assert abs(np.corrcoef(along[1:].ravel(), along[:-1].ravel())[0, 1]) < 4 / np.sqrt(along[1:].size)
    words = [seed_words(0, purpose, range(50), range(50), page) for purpose in Purpose for page in range(5)]
    assert len(np.unique(words)) == np.size(words)


def mean_gradients(feed, samples, point):
    agents, lanes = len(feed.share.agents), len(feed.share.lanes)
    points = everywhere(np.outer(point, np.ones(lanes)), agents)
    return feed.gradients(samples, points, 0).mean(axis=0).sum(axis=0)


@pytest.mark.parametrize(
    "spec",
    [
        *(f"{name}:memory=0.8" for name in NAMES),
        "ridge:memory=-0.6,heterogeneity=3,dim=2",
        "logistic:memory=0.5,heterogeneity=8,dim=1",
        "huber:memory=0.9,heterogeneity=10,solution=fixed",
        "quantile:tau=0.9,dim=4",
        "quantile:tau=0.2,memory=0.9,heterogeneity=0",
    ],
)
def test_the_long_run_truth_is_what_many_runs_say(spec):
    runs, count, agents = 6400, 500, 2
    solution, covariance = model_for(spec).truth(agents)
    spread, dim = np.sqrt(np.diag(covariance)), len(solution)
    means, hessian = [], np.zeros((dim, dim))
    for first in range(0, runs, 64):
        feed = feed_of(spec, agents, range(first, first + 64))
        samples = feed.draw(0, count)
        means.append(mean_gradients(feed, samples, solution))
        for j, step in enumerate(0.05 * np.eye(dim)):
            change = mean_gradients(feed, samples, solution + step) - mean_gradients(feed, samples, solution - step)
            hessian[:, j] += change.sum(axis=1) / 0.1 / runs
    errors = np.linalg.solve(hessian, np.concatenate(means, axis=1)) * np.sqrt(count)
    assert np.abs(errors.mean(axis=1) / spread).max() < 4 / np.sqrt(runs)
    # Four Monte-Carlo errors, and 2% for the runs' finite length
    np.testing.assert_allclose((np.cov(errors) - covariance) / np.outer(spread, spread), 0, atol=0.09)


def test_a_series_starts_in_its_stationary_law():
    w = feed_of("huber:memory=0.9,heterogeneity=0", 10, range(1000)).draw(0, 3)[0].reshape(3, -1)
    np.testing.assert_allclose(np.cov(w), 0.9 ** np.abs(np.subtract.outer(range(3), range(3))), atol=0.035)


@pytest.mark.parametrize("name", NAMES)
def test_a_fixed_solution_is_the_same_for_any_agents_memory_and_heterogeneity(name):
    alike = model_for(f"{name}:heterogeneity=0").truth(20).solution
    for agents, more in [(2, "heterogeneity=1"), (7, "heterogeneity=5"), (33, "heterogeneity=0.5,memory=0.5")]:
        np.testing.assert_allclose(model_for(f"{name}:solution=fixed,{more}").truth(agents).solution, alike, atol=1e-6)


def test_uniform_features_with_memory_are_the_normal_distribution_function_of_their_series():
    feed = feed_of("ridge:high=1,memory=0.5", 20, range(2000))
    w, _ = feed.draw(0, 2)
    np.testing.assert_allclose(w[-1], special.ndtr(feed.latent[:, :3]), rtol=1e-12)


@pytest.mark.parametrize(
    ("spec", "last_feature", "mean_response"),
    [
        ("ridge", 5.312126907, 1551.44684190172),
        ("logistic", -0.19578546409, 0.51888888889),
        ("poisson", -1.12920497534, 1.32888888889),
        ("huber", -0.08808198062, 0.40618648105),
        ("quantile", 0.53438841326, 0.66317468489),
        ("ridge:memory=0.5", 7.78659344461, 1519.13793695661),
    ],
)
def test_a_seed_keeps_its_samples(spec, last_feature, mean_response):
    w, y = feed_of(spec, 3, range(11, 12), seed=7).draw(0, 300)
    np.testing.assert_allclose([w[-1, 2, 0, 0], y.mean()], [last_feature, mean_response], rtol=1e-9)


@pytest.mark.parametrize(("memory", "tolerance"), [(0.5, 1e-9), (0.9, 1e-4), (0.99, 3e-3)])
def test_the_medians_long_run_truth_has_its_closed_form(memory, tolerance):
    """The signs of two normal errors have the correlation (2 / π) arcsin r, and a feature is N(0.3, 1)."""
    r = memory ** np.abs(np.arange(-5000, 5001))
    scatter, hessian = (np.arcsin(r) / (2 * np.pi) * (0.09 + r)).sum(), 1.09 / np.sqrt(2 * np.pi)
    truth = model_for(f"quantile:dim=1,heterogeneity=0,memory={memory}").truth(4)
    assert truth.covariance.item() == pytest.approx(scatter / hessian**2 / 4, rel=tolerance)
