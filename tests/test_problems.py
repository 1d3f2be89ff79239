"""The built-in problems against independent truth, and the faults of a user's own."""

import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import dsgt_mpi
from dsgt_mpi.problems import losses
from dsgt_mpi.problems.base import Share, everywhere
from dsgt_mpi.problems.catalogue import model_for


def feed_of(spec, agents, lanes=1):
    return model_for(spec).feed(Share(0, range(agents), agents, range(lanes), lanes, 1, 1))


@pytest.mark.parametrize(
    ("spec", "solution", "variances"),
    [
        ("ridge:high=2", [26.3846153846, 38.6346153846, 51.1346153846], [12.5007278719, 17.4720691718, 25.6237426186]),
        ("ridge", [2.2863448489, 49.8591603829, 98.4028497033], [0.1776852845, 0.1383303913, 0.2006595838]),
    ],
)
def test_the_ridge_truth_has_its_closed_form(spec, solution, variances):
    truth = model_for(spec).truth(20)
    np.testing.assert_allclose([truth.solution, np.diag(truth.covariance)], [solution, variances], rtol=1e-9)


@pytest.mark.parametrize("name", ["ridge", "logistic", "poisson", "huber"])
@pytest.mark.parametrize(("dim", "agents"), [(1, 20), (4, 27), (20, 3)])
def test_the_truth_is_what_many_samples_say(name, dim, agents):
    spec, count = f"{name}:dim={dim}", 600_000 // agents
    (solution, covariance), feed = model_for(spec).truth(agents), feed_of(spec, agents)
    hessian = np.zeros((agents, dim, dim, 1))
    gradients = feed.gradients(feed.draw(0, count), everywhere(solution[:, None], agents), 0, hessian)[..., 0]
    bread, centred = np.linalg.inv(hessian.sum(axis=0)[..., 0] / count), gradients - gradients.mean(axis=0)
    found = bread @ np.einsum("sai,saj->ij", centred, centred) / count @ bread
    spread = np.sqrt(np.diag(covariance))
    assert np.abs(bread @ gradients.mean(axis=0).sum(axis=0) / spread).max() * count**0.5 < 4
    # Poisson gradients have heavy tails, so the bound is from these samples' own Monte-Carlo error.
    error = ((centred @ bread) ** 2).sum(axis=1).std(axis=0) / spread**2 / count**0.5
    np.testing.assert_allclose((found - covariance) / np.outer(spread, spread), 0, atol=0.02 + 4 * error.max())
    if name != "ridge" and dim > 1:  # the agents' own optima are elsewhere
        assert np.linalg.norm(gradients.mean(axis=0) / gradients.std(axis=0), axis=1).max() > 0.1


@pytest.mark.parametrize(("name", "family"), [("logistic", sm.families.Binomial), ("poisson", sm.families.Poisson)])
def test_the_corrected_estimate_is_nearly_the_pooled_fit(name, family):
    result, (w, v) = dsgt_mpi.run(problem=name, graph="ring"), feed_of(name, 20).draw(0, 5000)
    pooled = sm.GLM(v.ravel(), w.reshape(-1, 3), family()).fit()
    np.testing.assert_array_less(np.abs(result.estimate - pooled.params) / result.std_error, 0.15)


@given(st.floats(-30, 30), st.floats(0, 1))
def test_a_loss_has_the_derivatives_of_its_definition(eta, y):
    definitions = {
        losses.gaussian: lambda eta: (eta - y) ** 2 / 2,
        losses.binomial: lambda eta: np.log1p(np.exp(eta)) - y * eta,
        losses.poisson: lambda eta: np.exp(eta) - y * eta,
    }
    for derivatives, loss in definitions.items():
        slope, curvature = derivatives(eta, y)
        assert slope == pytest.approx(loss(eta + 1e-20j).imag * 1e20, rel=1e-9, abs=1e-9)
        difference = (derivatives(eta + 1e-5, y)[0] - derivatives(eta - 1e-5, y)[0]) / 2e-5
        assert curvature == pytest.approx(difference, rel=1e-5, abs=1e-8)


def normal(rng, agent, size):
    return rng.normal(agent, 1, (size, 2))


def test_a_mean_has_its_closed_form():
    data = np.random.default_rng(0).normal(np.arange(4)[:, None, None], [1, 3], (4, 1000, 2))
    problem = dsgt_mpi.Problem(2, stream=lambda agent: data[agent], gradient=np.subtract, terms=["a", "b"])
    result = dsgt_mpi.run(problem=problem, agents=4, iterations=1000)
    assert result.terms == ["a", "b"]
    np.testing.assert_allclose(result.estimate, data.mean(axis=(0, 1)), rtol=1e-8)
    np.testing.assert_allclose(result.std_error**2, data.var(axis=1).mean(axis=0) / 4000, rtol=0.02)


def test_differences_give_the_hessians_result():
    def sample(rng, agent, size):
        return rng.normal([0, 1e3], [1e-3, 1e3], (size, 2)), rng.poisson(2, size)

    def gradient(x, w, y):
        return w * (np.exp((w * x).sum(axis=1)) - y)[:, None]

    def hessian(x, w, y):
        return np.exp((w * x).sum(axis=1))[:, None, None] * w[:, :, None] * w[:, None]

    exact, differenced = (
        dsgt_mpi.run(problem=dsgt_mpi.Problem(2, sample=sample, gradient=gradient, hessian=given), iterations=500)
        for given in (hessian, None)
    )
    np.testing.assert_array_less(np.abs(exact.estimate - differenced.estimate) / exact.std_error, 0.01)
    np.testing.assert_allclose(differenced.std_error, exact.std_error, rtol=2e-3)


def stream_with(agent, number, item):
    return lambda own: (item if (own, k) == (agent, number) else np.array([k % 7, k % 3]) for k in itertools.count(1))


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (
            {"sample": normal, "gradient": lambda x, z: (x - z).sum(axis=1)},
            r"agent 0, iteration 1: gradient returned shape",
        ),
        ({"sample": normal, "gradient": lambda x, z: None}, "gradient returned None"),
        ({"sample": normal, "hessian": lambda x, z: np.eye(2)}, r"hessian returned shape \(2, 2\)"),
        (
            {"sample": lambda rng, agent, size: np.zeros((size + (agent == 2), 2))},
            "agent 2, iteration 1: sample returned",
        ),
        ({"stream": stream_with(3, 7, np.array([0, np.nan]))}, "agent 3, iteration 7: gradient gave NaN"),
        ({"stream": stream_with(1, 333, np.array([0, np.nan]))}, "agent 1, iteration 333: gradient gave NaN"),
        ({"stream": stream_with(2, 90, np.zeros(3))}, "agent 2, iteration 90: a sample has shapes"),
        (
            {"stream": lambda agent: np.eye(500 if agent != 2 else 41, 2)},
            "agent 2, iteration 42: the stream ended after 41",
        ),
        ({"stream": lambda agent: 5}, "not iterable"),
    ],
)
def test_a_fault_is_named_with_its_agent_and_iteration(functions, message):
    with pytest.raises(dsgt_mpi.InputError, match=message):
        dsgt_mpi.run(problem=dsgt_mpi.Problem(2, **{"gradient": np.subtract} | functions), agents=4, iterations=400)


def test_a_study_needs_a_sampler_and_a_solution():
    with pytest.raises(dsgt_mpi.InputError, match="needs the problem's solution"):
        dsgt_mpi.coverage(problem=dsgt_mpi.Problem(2, sample=normal, gradient=np.subtract))
    with pytest.raises(dsgt_mpi.InputError, match="a study draws many runs"):
        dsgt_mpi.coverage(problem=dsgt_mpi.Problem(2, stream=list, gradient=np.subtract, solution=[0, 0]))


def test_the_truth_may_depend_on_the_number_of_agents():
    truth = {"solution": lambda n: np.full(2, (n - 1) / 2), "covariance": lambda n: np.eye(2) / n}
    problem = dsgt_mpi.Problem(2, sample=normal, gradient=np.subtract, **truth)
    frame = dsgt_mpi.sweep(
        methods="corrected", problem=problem, agents=[2, 9], graph=["ring", "star"], iterations=300, replications=300
    ).to_frame()
    assert frame.groupby(["graph", "agents"]).size().tolist() == [2] * 4
    np.testing.assert_allclose(frame.coverage, 0.95, atol=0.044)
    np.testing.assert_allclose(frame.radius, 1, atol=0.03)


def test_a_run_that_failed_does_not_go_on():
    job = dsgt_mpi.Run(problem=dsgt_mpi.Problem(2, stream=stream_with(1, 90, np.zeros(3)), gradient=np.subtract))
    job.advance(50)
    for cause in ("iteration 90", "start a new one"):
        with pytest.raises(dsgt_mpi.InputError, match=cause):
            job.advance(50)


@pytest.mark.parametrize("matrix", [1.1 * np.eye(2), np.eye(2) / 2, 2 * np.eye(2), [[1, 0.3], [0.3, 1]]], ids=str)
def test_a_wrong_hessian_is_refused(matrix):
    problem = dsgt_mpi.Problem(
        2, sample=normal, gradient=np.subtract, hessian=lambda x, z: np.tile(matrix, (len(x), 1, 1))
    )
    with pytest.raises(dsgt_mpi.InputError, match="hessian is not the derivative"):
        dsgt_mpi.run(problem=problem, iterations=500)


@pytest.mark.parametrize("seed", range(10))
def test_a_hessian_that_is_right_on_average_is_accepted(seed):
    def sample(rng, agent, size):
        return rng.standard_normal((size, 2)), rng.exponential(1, (size, 1))

    problem = dsgt_mpi.Problem(
        2,
        sample=sample,
        gradient=lambda x, w, wait: w * (1 - wait * np.exp(-(w * x).sum(axis=1, keepdims=True))),
        hessian=lambda x, w, wait: w[:, :, None] * w[:, None],
    )
    result = dsgt_mpi.run(problem=problem, iterations=500, seed=seed)
    np.testing.assert_allclose(result.std_error, 0.01, rtol=0.1)


def test_a_sampler_that_repeats_itself_is_refused():
    problem = dsgt_mpi.Problem(
        2, sample=lambda rng, *rest: normal(np.random.default_rng(0), *rest), gradient=np.subtract
    )
    with pytest.raises(dsgt_mpi.InputError, match="same samples in every call"):
        dsgt_mpi.run(problem=problem)


def test_ranks_with_different_solutions_are_refused(dsgt, tmp_path):
    (tmp_path / "own.py").write_text(
        "import os, dsgt_mpi\nproblem = dsgt_mpi.Problem(1, sample=print, gradient=print, solution=os.getpid())"
    )
    job = dsgt("coverage", "--problem", "own.py:problem", ranks=2)
    assert (job.returncode, job.stderr.count("disagree on the solution")) == (2, 1)
